import json

import pytest

from modelnb.model import Reply, ToolCall, draft
from scripted import Call, Raw, ScriptedModel, event


def piece(name=None, arguments=None, **more):
    return {"function": {"name": name, "arguments": arguments}, **more}


def streamed(*pieces):
    return Raw("".join(event({"tool_calls": [each]}) for each in pieces) + event({}, "tool_calls"))


def test_a_streamed_call_is_assembled(connect, ask):
    arguments = {"code": "print('a line that takes several chunks')"}
    with ScriptedModel([lambda body: Call(body["tools"][0]["name"], arguments, "First")]) as server:
        reply = ask(connect(server.url), tools=({"name": "python"},))[-1]
    assert reply == Reply("First", "tool_calls", (ToolCall("call_1", "python", json.dumps(arguments)),))


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("a", "{", index=0), piece("b", "{}", index=1), piece(None, "}", index=0)],
        [piece("a", "{}", index=0, id="x"), piece("b", "{", index=0, id="y"), piece(None, "}", index=0)],
        [piece("a", "{}"), piece("b", {}), None, {"function": 3, "index": 7}],
    ],
    ids=["interleaved", "one index", "no index"],
)
def test_two_calls(pieces, connect, ask):
    with ScriptedModel([streamed(*pieces)]) as server:
        calls = ask(connect(server.url))[-1].calls
    assert [(call.name, call.arguments) for call in calls] == [("a", "{}"), ("b", "{}")]
    assert len({call.id for call in calls}) == 2


def test_calls_are_bounded(connect, ask, monkeypatch):
    monkeypatch.setattr(draft, "MOST_CHARACTERS", 50)
    many = streamed(*(piece("a", index=number) for number in range(100)))
    with ScriptedModel([many, Call("a", {"code": "x" * 100})]) as server:
        model = connect(server.url)
        numerous, long = ask(model)[-1], ask(model)[-1]
    assert numerous.finish_reason == long.finish_reason == "length"
    assert (len(numerous.calls), len(long.calls[0].arguments)) == (draft.MOST_CALLS, 50)
