"""The audit in a turn. test_doors.py has a mended and an intended finding for every door."""

import json
from pathlib import Path

import pytest

import modelnb
from agent_turns import kill_process
from doors import replacing
from scripted import ScriptedModel
from support import answer, ask, cells, command, fence, flags, python, read, roles

JOINED = python("joined = df.merge(df_shops, on='shop')\ntotal = joined.amount.sum()")
TOTAL = answer("It is {{ total }}.")
DATA = ["orders.csv", "shops.csv"]


@pytest.fixture(autouse=True)
def tables(project):
    Path("orders.csv").write_text("id,shop,amount\n" + "".join(f"{n},{7300 + n % 4},{101 * n}\n" for n in range(12)))
    Path("shops.csv").write_text("shop,city\n7300,Oslo\n7301,Rome\n7302,Lima\n7303,Pune\n7303,Agra\n")


def test_what_stays_goes_to_stderr_and_a_key_of_its_own():
    replies = [JOINED, TOTAL, "A shop in two cities counts for both."]
    with ScriptedModel(replies * 2) as model:
        arguments = ["ask", "Total?", "--data", DATA[0], "--data", DATA[1], *flags(model)]
        plain, as_json = command(*arguments, "-o", "a.ipynb"), command(*arguments, "-o", "b.ipynb", "--json")
    assert (plain.returncode, plain.stdout) == (0, "It is 8787.\n")
    assert "`total` is 6666, not 8787" in plain.stderr
    (finding,) = json.loads(as_json.stdout)["findings"]
    assert (finding["kind"], finding["intended"]) == ("join-repeats", replies[-1])
    command("record", "a.ipynb", "--in-place")
    assert "a finding of the audit moves its answer" in command("export", "b.ipynb", "--training").stderr
    assert "6666 (not 8787)" in cells(read("a.ipynb"), "findings")[0].source
    assert [(move["old"], move["new"]) for move in finding["moves"]] == [(8787, 6666)]


def test_a_finding_that_moves_nothing_costs_no_call_and_is_not_shown():
    result, notebook, _ = ask([JOINED, answer("Up to {{ joined.amount.max() }}.")], data=DATA)
    assert (result.usage.calls, result.findings, cells(notebook, "findings")) == (2, [], [])
    proof = json.loads(command("trace", "--json").stdout)["events"][-1]
    assert (proof["kind"], proof["audited"], proof["findings"]) == ("proof", True, 0)


def test_a_finding_goes_to_the_author_once_for_each_answer_and_is_quiet_once_accepted():
    result, notebook, _ = ask([JOINED, TOTAL, TOTAL], data=DATA)
    (finding,) = result.findings
    assert (result.verdict, finding.intended, roles(notebook)[-3:]) == (
        "reproduced",
        "",
        ["attempt", "findings", "answer"],
    )
    result, notebook, _ = ask([answer("The mean is {{ joined.amount.mean():.1f }}."), "Both count."], "And the mean?")
    assert ["Both count." in cell.source for cell in cells(notebook, "findings")] == [False, True]
    assert ([each.id for each in result.findings], len(cells(notebook, "findings"))) == ([finding.id], 2)
    modelnb.audit("report.ipynb", accept=[finding.id])
    result, notebook, _ = ask([answer("There are {{ len(joined) }}.")], "How many?")
    assert (result.findings, len(cells(notebook, "findings"))) == ([], 2)


@pytest.mark.parametrize("change", ["data", "code"])
def test_a_follow_up_audits_an_earlier_answer_that_a_change_has_reached(change):
    once = ".drop_duplicates('shop')" if change == "code" else ""
    faulty = Path("shops.csv").read_text()
    if change == "data":
        Path("shops.csv").write_text(faulty.removesuffix("7303,Agra\n"))
    step = python(f"joined = df.merge(df_shops{once}, on='shop')\ntotal = joined.amount.sum()")
    assert ask([step, TOTAL], data=DATA)[0].findings == []
    Path("shops.csv").write_text(faulty)
    Path("report.ipynb").write_text(Path("report.ipynb").read_text().replace(".drop_duplicates('shop')", ""))
    result, notebook, _ = ask([answer("There are {{ len(df) }}.")], "How many?")
    assert (result.verdict, [each.kind for each in result.findings]) == ("reproduced", ["join-repeats"])
    assert "6666 (not 8787)" in cells(notebook, "findings")[0].source
    # Nothing has changed since, so it is not audited again.
    result, notebook, _ = ask([answer("The last is {{ df.id.max() }}.")], "And the last?")
    assert (result.findings, len(cells(notebook, "findings"))) == ([], 1)


def test_a_later_turn_that_mends_the_step_removes_the_finding():
    ask([JOINED, TOTAL, fence("intended", "1: Both count.")], data=DATA)
    mended = "joined = df.merge(df_shops.drop_duplicates('shop'), on='shop')\ntotal = joined.amount.sum()"
    replies = [replacing(-2, "python", mended), answer("Now it is {{ total }}.")]
    result, notebook, _ = ask(replies, "Count each order once.")
    assert (result.answer, result.findings, cells(notebook, "findings")) == ("Now it is 6666.", [], [])


@pytest.mark.parametrize("after", [[], [python("1 / 0")]])
def test_the_answer_stands_with_its_finding_if_the_author_stops(after):
    with ScriptedModel([JOINED, TOTAL, *after, *[""] * 3]) as model:
        result = modelnb.ask("Total?", data=DATA, output="report.ipynb", model="scripted", base_url=model.url)
    assert (result.answer, result.verdict, len(result.findings)) == ("It is 8787.", "reproduced", 1)
    assert roles(read("report.ipynb"))[-2:] == ["findings", "answer"]


def test_under_schema_the_author_gets_no_value():
    result, _, told = ask([JOINED, TOTAL, fence("intended", "Both count.")], data=DATA, privacy="schema")
    assert "A join repeats rows. Columns: shop. It changes `total`." in told[-1]
    (finding,) = result.findings
    _, _, later = ask([answer("There are {{ len(df) }}.")], "How many?", privacy="schema")
    assert [word for word in ("7303", "8787", "6666", finding.id) if word in "".join(told + later)] == []


def test_under_schema_a_coding_agent_gets_no_value():
    with modelnb.turn("report.ipynb") as turn:
        turn.open("Total?", data=DATA, privacy="schema")
        turn.step("total = df.merge(df_shops, on='shop').amount.sum()")
        sent_back, last = turn.answer("It is {{ total }}."), turn.answer("Both count.", kind="intended")
    assert (sent_back.status, last.status, len(last.findings)) == ("sent-back", "answered", 1)
    (stored,) = cells(read("report.ipynb"), "findings")[0].metadata.modelnb.findings
    assert [word for word in ("7303", "8787", "6666", stored.id) if word in repr([sent_back, last])] == []


def test_an_agent_that_leaves_does_not_take_the_finding_with_it():
    with modelnb.turn("report.ipynb") as turn:
        turn.open("Total?", data=DATA)
        turn.step("total = df.merge(df_shops, on='shop').amount.sum()")
        assert turn.answer("Why not.", kind="intended").reason.endswith("The audit has sent you no finding.")
        assert turn.answer("It is {{ total }}.").status == "sent-back"
    notebook = read("report.ipynb")
    assert (roles(notebook)[-2:], notebook.metadata.modelnb.verdict.verdict) == (["findings", "answer"], "reproduced")


def test_a_new_process_and_a_kept_run_know_the_finding(monkeypatch):
    monkeypatch.setenv("MODELNB_KEEP_AFTER", "0")
    monkeypatch.setenv("MODELNB_KEEP_KERNELS", "1")
    with modelnb.turn("report.ipynb") as turn:
        turn.open("Total?", data=DATA, proof="always")
        turn.step("joined = df.merge(df_shops, on='shop')")
        assert turn.answer("It is {{ joined.amount.sum() }}.").status == "sent-back"
        kill_process()
        assert turn.answer("7: Both count.", kind="intended").status == "sent-back"
        turn.answer("1: Both count.", kind="intended")
        (first,) = turn.answer("It is {{ joined.amount.sum() }}.").findings
        turn.open("And the mean?", proof="always")
        assert turn.answer("It is {{ joined.amount.mean():.1f }}.").status == "sent-back"
        later = turn.answer("Both count.", kind="intended")
    assert [(each.id, each.intended, len(each.moves)) for each in later.findings] == [(first.id, "Both count.", 1)]
    assert "It went on from the last clean run" in later.reason


def test_the_setting_turns_it_off(monkeypatch):
    monkeypatch.setenv("MODELNB_AUDIT", "false")
    result, _, _ = ask([JOINED, TOTAL], data=DATA)
    assert (result.verdict, result.findings) == ("reproduced", [])
