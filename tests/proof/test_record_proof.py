"""`record --proof always`: a second run, whose verdict is stored."""

import json
import select
import socket

import modelnb
from support import command, read, write_notebook


def test_a_proof_is_made_only_on_request_and_repeats_no_write(project, tmp_path_factory):
    log = tmp_path_factory.mktemp("granted") / "log.txt"
    assert command("allow", "--write", log.parent).returncode == 0
    path = write_notebook("a.ipynb", f"with open({str(log)!r}, 'a') as log:\n    log.write('x')", "print(6 * 7)")
    assert modelnb.record(path, in_place=True).verdict is None and modelnb.report(path).proof == "not-proved"
    result = modelnb.record(path, in_place=True, proof="always")
    assert (result.status, result.verdict, log.read_text()) == ("ok", "reproduced", "xx")


def test_a_proved_record_gives_a_proved_report_and_is_stable(project):
    path = write_notebook("a.ipynb", "print(6 * 7)")
    modelnb.record(path, in_place=True, proof="always")
    saved = path.read_bytes()
    assert modelnb.report(path).proof == "proved"
    modelnb.record(path, in_place=True, proof="always")
    assert path.read_bytes() == saved


def test_a_second_run_that_differs_fails_and_the_first_is_saved(project):
    write_notebook("a.ipynb", "import os\nprint(int.from_bytes(os.urandom(6), 'big'))")
    done = command("record", "a.ipynb", "-o", "b.ipynb", "--proof", "always", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["verdict"]) == (1, "failed", "differs")
    assert "first differs at cell 2" in " ".join(result["notes"])
    assert read("b.ipynb").cells[-1].outputs and modelnb.report("b.ipynb").proof == "failed"


def test_a_proof_does_not_call_the_network_again(project):
    assert command("allow", "--network").returncode == 0
    with socket.create_server(("127.0.0.1", 0)) as listener:
        call = f"import socket\nsocket.create_connection({listener.getsockname()}).close()"
        path = write_notebook("a.ipynb", call, "print('sent')")
        result = modelnb.record(path, in_place=True, proof="always")
        listener.accept()[0].close()
        assert not select.select([listener], [], [], 0)[0]
    assert result.verdict == "unverified" and "--repeat-effects" in " ".join(result.notes)
    assert modelnb.report(path).proof == "not-proved"
