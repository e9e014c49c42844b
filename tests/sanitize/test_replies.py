from hypothesis import given
from hypothesis import strategies as st

from modelnb.sanitize import clean_reply
from sanitize.hostile import junk

HOSTILE = {"text/html": "<b data-commandlinker-command=a>x</b>"}
CLEAN = {"text/html": "<b>x</b>"}


def test_an_honest_reply_is_the_same_object():
    content = {
        "status": "ok",
        "payload": [
            {"source": "page", "data": {"text/plain": "help"}, "start": 0},
            {"source": "set_next_input", "text": "a = 1", "replace": False},
            {"source": "ask_exit", "keepkernel": False},
        ],
        "user_expressions": {"a": {"status": "ok", "data": {"text/plain": "1"}, "metadata": {}}},
    }
    assert clean_reply("execute_reply", content) is content


def test_all_that_a_reply_shows_is_cleaned():
    def reply(data):
        return {"payload": [{"source": "page", "data": data}], "user_expressions": {"a": {"data": data}}}

    assert clean_reply("execute_reply", reply(HOSTILE)) == reply(CLEAN)
    assert clean_reply("inspect_reply", {"data": HOSTILE}) == {"data": CLEAN}
    assert clean_reply("execute_reply", reply(HOSTILE), ["all"]) == reply(HOSTILE)


def test_payloads_run_nothing():
    payloads = [{"source": "set_next_input", "text": "a", "execute": True}, {"source": "edit_magic"}]
    assert clean_reply("execute_reply", {"payload": payloads}) == {
        "payload": [{"source": "set_next_input", "text": "a", "replace": False}]
    }


@given(st.dictionaries(st.sampled_from(["data", "payload", "user_expressions"]), junk))
def test_any_reply_is_cleaned_in_one_go(content):
    cleaned = clean_reply("execute_reply", content)
    assert clean_reply("execute_reply", cleaned) is cleaned
