import os
import stat

import pytest

from modelnb.cli import main
from modelnb.config import cache_folder
from modelnb.model import Message, Options, Reply, Token, Usage
from modelnb.model.request import body_of
from scripted import Call, Empty, ScriptedModel, Truncated


@pytest.fixture(autouse=True)
def empty_cache(isolated_user, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def entries():
    return list((cache_folder() / "replies").glob("*"))


def test_a_hit_is_free_and_private(connect, ask, capsys):
    with ScriptedModel([Call("python", {"code": "1"}, "one two")]) as server:
        first = ask(connect(server.url, reply_cache=True))[-1]
    model = connect(server.url, reply_cache=True)
    assert ask(model) == [Token("one two"), Reply("one two", "tool_calls", first.calls, cached=True)]
    assert model.usage == Usage()
    assert [stat.S_IMODE(path.stat().st_mode) for path in entries()] == [0o600]
    assert main(["cache", "prune", "--all"]) == 0
    assert "Cached replies" in capsys.readouterr().out and not entries()


def test_the_key_is_the_whole_request_and_the_endpoint(connect, ask):
    with ScriptedModel("abcdef") as server:
        model = connect(server.url, reply_cache=True)
        replies = [ask(model), ask(model, "other"), ask(model, variant=1), ask(model, tools=({"type": "function"},))]
        replies += [ask(connect(server.url, "other", True)), ask(connect(f"{server.url}/other", reply_cache=True))]
        replies += [ask(model, purpose="review")]
    assert "".join(items[-1].text for items in replies) == "abcdefa"


def test_a_fresh_reply_replaces_the_cached_one(connect, ask):
    with ScriptedModel(["old", "new"]) as server:
        model = connect(server.url, reply_cache=True)
        assert [ask(model, fresh=fresh)[-1].text for fresh in (False, True, False)] == ["old", "new", "new"]


@pytest.mark.parametrize(("reply", "enabled"), [(Truncated("half"), True), (Empty(), True), (" ", True), ("a", False)])
def test_what_is_not_kept(reply, enabled, connect, ask):
    with ScriptedModel([reply]) as server:
        ask(connect(server.url, reply_cache=enabled))
    assert not entries()


@pytest.mark.parametrize("damage", ["{", '{"text": "a", "finish_reason": "stop", "calls": [1]}'])
def test_a_damaged_entry_is_a_miss(damage, connect, ask):
    with ScriptedModel("ab") as server:
        ask(model := connect(server.url, reply_cache=True))
        entries()[0].write_text(damage)
        assert ask(model)[-1].text == "b"


def test_it_is_pruned_now_and_then(connect, ask):
    with ScriptedModel("abc") as server:
        model = connect(server.url, reply_cache=True, cache_size=100)
        ask(model, "1"), ask(model, "2")
        assert len(entries()) == 2
        os.utime(cache_folder() / "replies.pruned", (0, 0))
        ask(model, "3")
    assert len(entries()) == 1


def test_a_hit_does_not_start_the_embedded_model(connect, ask, tmp_path):
    (weights := tmp_path / "fake.gguf").write_text("no server could load this")
    model = connect(model=f"local/{weights}", reply_cache=True)
    body = body_of(model.endpoint, [Message("user", "hi")], Options("Plan:"))
    model._cache.put(body, 0, Reply("Plan: go", "stop"), "Plan:")
    assert ask(model, prefill="Plan:")[-1] == Reply("Plan: go", "stop", cached=True)
    weights.write_text("other weights")
    assert model._cache.get(body, 0) is None
