import json

from modelnb.agent.replies import parse
from modelnb.cli import main
from modelnb.model import Endpoint, Message, Options, ToolCall
from modelnb.model.request import body_of
from modelnb.report.training import conversations
from modelnb.trace import storage
from support import answer, ask, cells, editing, fence, python

LOCAL = Endpoint("local", "", preset="local")
ASKED = [Message("user", "example"), Message("assistant", "Plan: same"), Message("user", "question")]


def call(messages, reply, calls=(), **options):
    options = Options(**options)
    details = {"purpose": options.purpose, "prefill": options.prefill, "calls": [vars(each) for each in calls]}
    return {"kind": "call", "outcome": "ok", "request": body_of(LOCAL, messages, options), "reply": reply, **details}


def after(messages, said):
    return [*messages, Message("assistant", said), Message("user", "output")]


def weights(*events):
    return [
        [(message["content"], message["weight"]) for message in example["messages"] if message["role"] == "assistant"]
        for example in conversations(events, lambda reply: parse(reply).said)
    ]


def test_examples_prefills_and_guessed_outputs_carry_no_loss():
    last = call(after(ASKED, "Plan: same"), answer("42") + "\nOutput: 42", prefill="```answer\n")
    assert weights(call(ASKED, "Plan: same", prefill="Plan:"), last) == [
        [("Plan: same", 0), ("Plan:", 0), (" same", 1), ("```answer\n", 0), ("42\n```", 1)]
    ]


def test_edits_reviews_and_rejected_candidates_carry_no_loss():
    second = after(ASKED[2:], "the user's plan")
    events = [call(ASKED[2:], "a plan", purpose="plan"), call(second, "taken"), call(second, "no", purpose="candidate")]
    events += [call(after(second, "taken"), "done"), call([Message("user", "check")], "good", purpose="review")]
    assert weights(*events) == [[("the user's plan", 0), ("taken", 1), ("done", 1)]]


def test_a_summary_begins_another_conversation():
    summarised = after([Message("user", "summary")], "two")
    events = [call(ASKED[2:], "one"), call(after(ASKED[2:], "one"), "two"), call(summarised, "three")]
    assert weights(*events) == [[("one", 1), ("two", 1)], [("two", 0), ("three", 1)]]


def test_tool_calls_carry_loss():
    calls = (ToolCall("1", "python", '{"code": "1"}'),)
    later = [*ASKED[2:], Message("assistant", "", calls=calls), Message("tool", "1", call_id="1")]
    assert weights(call(ASKED[2:], "", calls), call(later, "done")) == [[(None, 1), ("done", 1)]]


def test_only_what_replays_now_is_exported(project, sales, capsys):
    replies = [fence("sql", "select 1 as one"), python("total = df.amount.sum()\ntotal"), answer("It is {{ total }}.")]
    _, notebook, _ = ask(replies, data=[sales], proof="always")

    def export(code):
        assert main(["export", "report.ipynb", "--training"]) == code
        return capsys.readouterr()

    assert [each["content"] for each in json.loads(export(0).out)["messages"] if each.get("weight")] == replies
    with (project / sales).open("a") as file:
        file.write("APAC,Toys,1\n")
    refused = export(1)
    assert "differs" in refused.err and not refused.out
    with editing("report.ipynb") as edited:
        cells(edited, "step")[1].source = "total = 7"
    assert "not those in its trace" in export(2).err
    storage.path_of(notebook.metadata.modelnb.turns[0]["trace"]).unlink()
    assert "Turn 1 has no trace here" in export(2).err
