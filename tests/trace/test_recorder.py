import os
import stat

import pytest

from modelnb.config import state_folder
from modelnb.events import Notice
from modelnb.model import Endpoint
from modelnb.sandbox.private import protected
from modelnb.trace import read, recorder, storage
from scripted import Cut, Hang, ScriptedModel

KEY = "made-up-key-for-this-test"


def calls(trace):
    return [event for event in read(trace.id) if event["kind"] == "call"]


def test_events_are_private_and_readable_at_once(start):
    trace = start()
    trace.add("step", "ok", 0.5, code="1")
    trace.close("answered")
    trace.add("proof", "reproduced")
    events = read(trace.id)
    assert [event["outcome"] for event in events] == ["started", "ok", "answered", "reproduced"]
    assert (events[1]["seconds"], events[1]["code"]) == (0.5, "1")
    path = storage.path_of(trace.id)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    assert state_folder().resolve() in protected()


def test_each_try_has_its_exact_request(start, ask):
    trace = start()
    with ScriptedModel([Cut("ha"), "whole", Hang("begun")]) as server:
        ask(server, trace, "the prefix")
        ask(server, trace, "the prefix", "more", most=1)
    found = calls(trace)
    assert [call["request"] for call in found] == server.requests
    assert [(call["outcome"], call["reply"], call["prompt_tokens"], call["left_machine"]) for call in found] == [
        ("failed", "ha", 0, False),
        ("ok", "whole", 10, False),
        ("cancelled", "begun", 0, False),
    ]
    assert storage.path_of(trace.id).read_text().count("the prefix") == 1


def test_a_remote_call_leaves_the_machine_unless_cached(start, ask, monkeypatch, tmp_path):
    assert not Endpoint("m", "m", "https://models.example/v1").on_this_machine
    monkeypatch.setattr(Endpoint, "on_this_machine", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    trace = start()
    with ScriptedModel(["a"]) as server:
        for _ in range(2):
            ask(server, trace, reply_cache=True)
    assert [(call["outcome"], call["left_machine"]) for call in calls(trace)] == [("ok", True), ("cached", False)]


def test_no_key_is_written(start, ask):
    trace = start()
    with ScriptedModel([KEY]) as server:
        ask(server, trace, f"my key is {KEY}", api_key=KEY, base_url=f"{server.url}?token=in-the-query")
    text = storage.path_of(trace.id).read_text()
    assert "my key is ***" in text and KEY not in text and "in-the-query" not in text


def test_a_trace_that_cannot_be_written_is_a_notice(start, ask, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    with ScriptedModel(["fine"]) as server:
        notice, *_, reply = ask(server, start())
    assert isinstance(notice, Notice) and "XDG_STATE_HOME" in notice.text and reply.text == "fine"


def test_it_can_be_turned_off(start):
    start(trace=False).close("answered")
    assert not state_folder().exists()


def test_sizes_are_bounded(start, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_BYTES", 1000)
    monkeypatch.setattr(storage, "MOST_BYTES", 3000)
    traces = []
    for number in range(5):
        traces.append(trace := start())
        for _ in range(5):
            trace.add("step", "ok", code="x" * 600)
        os.utime(storage.path_of(trace.id), (number, number))
    assert [event["kind"] for event in read(trace.id)] == ["start", "step", "cut"]
    assert [bool(read(each.id)) for each in traces] == [False, False, True, True, True]


@pytest.mark.parametrize("id", [None, 3, "../outside", "0" * 32])
def test_an_id_is_untrusted(id, start):
    storage.path_of(start().id).rename(state_folder() / "outside.jsonl")
    assert read(id) == []


def test_a_torn_line_ends_the_trace(start):
    with storage.path_of(id := start().id).open("a") as file:
        file.write('{"kind": "st')
    assert len(read(id)) == 1
