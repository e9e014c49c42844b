import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jupyter_client.session import Session

from modelnb.subkernel.wire import BadMessage, Codec, new_message


def test_jupyter_client_agrees_in_both_directions():
    session, codec = Session(key=b"key"), Codec(b"key")
    frames = session.serialize(session.msg("stream", {"text": "é"}), ident=b"me")
    message = codec.decode([*frames, b"buffer"])
    assert (message.content, message.identities, message.buffers) == ({"text": "é"}, [b"me"], [b"buffer"])
    _, frames = session.feed_identities(codec.encode(new_message("status", {"a": "\ud800"})))
    assert session.deserialize(frames)["msg_type"] == "status"


@pytest.mark.parametrize("part", [1, 2, 3, 4, 5])
def test_a_changed_part_breaks_the_signature(part):
    frames = Codec(b"key").encode(new_message("status", {"a": 1}))
    frames[part] += b" "
    with pytest.raises(BadMessage):
        Codec(b"key").decode(frames)


PARTS = [b"<IDS|MSG>", b"{}", b"[]", b"", b'{"msg_id":"a","msg_type":"b"}', b'{"msg_id":1}', b"[" * 5000]


@given(st.lists(st.sampled_from(PARTS) | st.binary(max_size=8), max_size=9))
def test_any_frames_give_a_usable_message_or_are_refused(frames):
    with contextlib.suppress(BadMessage):
        message = Codec(b"").decode([b"<IDS|MSG>", b"", *frames])
        assert isinstance(message.type + message.id + message.parent_id, str) and isinstance(message.content, dict)
