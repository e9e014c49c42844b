import json

import pytest

from kernels import kernel, shared_kernel
from modelnb.notebook.questions import TURN_TYPE
from modelnb.subkernel.wire import MAX_MESSAGE_BYTES

DELIMITER = b"<IDS|MSG>"
# For cells that send messages of their own.
SENDING = """
k = get_ipython().kernel
def publish(type, content, **options):
    k.session.send(k.iopub_socket, type, content, options.pop("parent", k.get_parent()), **options)
def reply(type, content, parent):
    k.session.send(k.shell_stream.socket, type, content, parent, k._parent_ident["shell"])
"""


@pytest.fixture(scope="module")
def started(tmp_path_factory, shared_cache):
    with shared_kernel(tmp_path_factory, shared_cache) as started:
        assert started.run(SENDING).status == "ok"
        yield started


@pytest.fixture
def shared(started):
    """After each test the same subkernel lives, and no request is left open to block a cell of ours."""
    started.run("ran = 0")
    yield started
    assert started.run("%modelnb status").status == "ok"
    assert started.run("'publish' in dir()").text == "True"


def frames(started, header=None, parent=b"{}", content=b'{"code": "ran += 1"}'):
    session = started.client.session
    header = session.pack({**session.msg_header("execute_request"), **(header or {})})
    return signed(started, header, parent, b"{}", content)


def signed(started, *parts):
    return [DELIMITER, started.client.session.sign(parts), *parts]


@pytest.mark.parametrize("channel", ["shell", "control", "stdin"])
def test_a_client_s_bad_frames_are_dropped(shared, channel):
    good = frames(shared)
    for bad in (
        [b"noise"],
        [DELIMITER],
        [DELIMITER, b"", *good[2:]],
        [DELIMITER, b"0" * 64, *good[2:]],
        [*good[:5], b'{"code": "ran += 2"}'],
        signed(shared),
        signed(shared, *good[2:5]),
        signed(shared, b"\xff", *good[3:]),
        signed(shared, b"{}", *good[3:]),
        frames(shared, {"msg_id": 5}),
        frames(shared, {"msg_type": ["execute_request"]}),
        frames(shared, {"subshell_id": ["a"]}),
        frames(shared, parent=b"[]"),
        frames(shared, content=b'"ran += 1"'),
        frames(shared, content=b"[" * 100_000),
    ):
        getattr(shared.client, f"{channel}_channel").socket.send_multipart(bad)
    assert shared.control("kernel_info_request")["status"] == "ok"
    assert shared.run("ran").text == "0"


def test_a_message_that_is_sent_again_runs_once(shared):
    message = frames(shared)
    for _ in range(2):
        shared.client.shell_channel.socket.send_multipart(message)
        assert shared.run("ran").text == "1"


@pytest.mark.parametrize("header", [{"version": 5}, {"version": "x"}, {"date": "2020-13-45T99:00:00Z"}])
def test_an_odd_header_still_gets_its_reply(shared, header):
    message = frames(shared, header)
    shared.client.shell_channel.socket.send_multipart(message)
    # The header comes back as the parent, and jupyter_client can't read it either.
    for socket, last in ((shared.client.shell_channel.socket, b'"ok"'), (shared.client.iopub_channel.socket, b"idle")):
        while True:
            assert socket.poll(60_000)
            *_, parent, _, content = socket.recv_multipart()
            if json.loads(parent) == json.loads(message[2]) and last in content:
                break
    assert shared.run("ran").text == "1"


@pytest.mark.parametrize(
    ("type", "content"),
    [
        ("execute_request", {}),
        ("execute_request", {"code": 5}),
        ("execute_request", {"code": "1", "user_expressions": 5}),
        ("complete_request", {}),
        ("inspect_request", {"code": 5}),
        ("is_complete_request", {}),
        ("history_request", {}),
        ("unknown_request", {}),
        ("modelnb_request", {"call": "names", "arguments": {}}),
    ],
)
def test_a_bad_request_is_refused(shared, type, content):
    assert shared.request(type, **content)["status"] == "error"


def test_a_bad_subshell_is_refused(shared):
    assert shared.run("ran += 1", header={"subshell_id": "unknown"}).status == "error"
    assert shared.control("delete_subshell_request", subshell_id="unknown")["status"] == "error"
    assert shared.control("delete_subshell_request")["status"] == "error"


def test_bad_comm_messages_and_unasked_replies_change_nothing(shared):
    for type in ("comm_open", "comm_msg", "comm_close", "execute_reply"):
        for content in ({}, {"comm_id": [], "data": 5}, {"comm_id": "unknown", "data": {"state": 5}}):
            shared.post(type, content)
    shared.post("input_reply", {"value": 5}, "stdin")
    assert shared.run("ran").text == "0"


def test_oversized_messages_are_refused_both_ways(shared):
    request = shared.post("execute_request", {"code": "ran += 1"}, buffers=[bytes(MAX_MESSAGE_BYTES)])
    assert shared.finish(request).reply["content"]["ename"] == "MessageTooLarge"
    done = shared.run(f"publish('display_data', {{'data': {{}}}}, buffers=[bytes({MAX_MESSAGE_BYTES})]); ran")
    assert done.text == "modelnb: An output was dropped: it is larger than 256 MB.\n0"


def test_the_sandbox_s_bad_messages_are_dropped(shared):
    done = shared.run("""
for frames in ([b"noise"], [b"<IDS|MSG>"], [b"<IDS|MSG>", b"", b"{}", b"{}", b"{}", b"{}"]):
    k.iopub_socket.send_multipart(frames)
good = k.session.serialize(k.session.msg("stream", {"name": "stdout", "text": "bad"}, k.get_parent()))
k.iopub_socket.send_multipart([good[0], b"0" * 64, *good[2:]])
for content in (b"[]", b"{", b"[" * 100_000):
    k.iopub_socket.send_multipart([*good[:5], content])
publish("stream", {"name": "stdout", "text": 5})
publish("stream", {"name": "other", "text": "bad"})
publish("display_data", {"data": "bad"})
publish("display_data", {"data": {}, "metadata": 5})
publish("error", {"ename": "a", "evalue": "b", "traceback": [5]})
publish("status", {})
publish("comm_msg", {"comm_id": 5})
publish("shutdown_reply", {"status": "ok", "restart": False})
publish("unknown", {})
print("end")
""")
    assert [message["msg_type"] for message in done.published] == ["status", "execute_input", "stream", "status"]
    assert done.text == "end"


def test_the_sandbox_cannot_answer_a_request_that_it_was_not_sent(shared):
    forger = shared.send("""
parent = {**k.get_parent()["header"], "msg_id": input()}
reply("execute_reply", {"status": "ok", "forged": True}, parent)
reply("inspect_reply", {"status": "ok", "forged": True}, k.get_parent())
publish("status", {"execution_state": "idle"}, parent=parent)
publish("status", {"execution_state": "dead"})
""")
    shared.prompt()
    ours = shared.send("%modelnb nonsense")
    shared.caught_up()
    shared.client.input(ours)
    for request, status in ((forger, "ok"), (ours, "error")):
        done = shared.finish(request)
        assert (done.status, "forged" in done.reply["content"]) == (status, False)
        assert [each["execution_state"] for each in done.of("status")][-1] == "idle"
        assert {each["execution_state"] for each in done.of("status")} == {"busy", "idle"}
    assert done.of("status")[0] == {"execution_state": "busy"}


@pytest.mark.parametrize(("parent", "allow_stdin"), [("k.get_parent()", False), ("{}", True)])
def test_the_sandbox_cannot_prompt_unless_its_cell_may(shared, parent, allow_stdin):
    ask = f"k.session.send(k.stdin_socket, 'input_request', {{'prompt': 'forged'}}, {parent}, k._parent_ident['shell'])"
    assert shared.run(ask, allow_stdin=allow_stdin).status == "ok"
    request = shared.send("input('real')")
    assert shared.prompt() == "real"
    shared.client.input("")
    shared.finish(request)


def test_the_sandbox_cannot_send_turn_data_even_with_the_filter_off(shared, project, monkeypatch):
    bundle = {TURN_TYPE: {}, "text/plain": "a"}
    code = f"display({bundle}, raw=True, display_id=True).update({bundle}, raw=True)"
    monkeypatch.setenv("MODELNB_OUTPUT_ALLOW", "all")
    with kernel() as unfiltered:
        for each in (shared, unfiltered):
            shown = each.run(code).of("display_data", "update_display_data")
            assert [TURN_TYPE in content["data"] for content in shown] == [False, False]
