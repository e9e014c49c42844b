"""Cells that run again repeat no write to a granted folder, and no network call that nobody has allowed."""

import http.server
import json
import sqlite3
import threading

import pytest

import modelnb
from modelnb.errors import UnavailableError
from support import answer, ask, command, python, write_notebook


@pytest.fixture
def log(project, tmp_path, monkeypatch):
    (tmp_path / "granted").mkdir()
    monkeypatch.setenv("MODELNB_SANDBOX_WRITE", str(tmp_path / "granted"))
    return tmp_path / "granted/log.csv"


@pytest.fixture
def server(project, monkeypatch):
    """Returns the code that posts to a listener of the test's own, and the list of posts."""
    posts = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(self.path)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("MODELNB_SANDBOX_NETWORK", "1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.server_port}"
        yield f"import urllib.request\nstatus = urllib.request.urlopen('{url}', b'').status", posts
        listener.shutdown()


def test_only_real_runs_write_to_a_granted_folder(log, each_tier):
    step = f"file = open({str(log)!r}, 'a')\nsize = file.write('row\\n')\nfile.flush()"
    result, *_ = ask([python(step), answer("{{ size }}")])
    assert (result.verdict, log.read_text()) == ("reproduced", "row\n")
    # The file is still open from the earlier cell, which ran on a copy.
    result, *_ = ask([python("more = file.write('more\\n')\nfile.flush()"), answer("{{ more }}")])
    assert (result.verdict, log.read_text()) == ("reproduced", "row\nmore\n")
    assert modelnb.replay("report.ipynb").verdict == "reproduced" and log.read_text() == "row\nmore\n"
    modelnb.record("report.ipynb", in_place=True)
    assert modelnb.replay("report.ipynb").verdict == "reproduced" and log.read_text() == "row\nmore\n" * 2


def test_a_connection_to_a_copy_loses_no_write(log):
    connect = f"import sqlite3\ndb = sqlite3.connect({str(log)!r}, isolation_level=None)\n"
    insert = "count = db.execute('insert into t values (1)').rowcount"
    ask([python(f"{connect}db.execute('create table if not exists t (a)')\n{insert}"), answer("{{ count }}")])
    result, _, sent = ask([python(insert), python(connect + insert), answer("{{ count }}")])
    assert "open the file or the connection anew" in str(sent) and result.verdict == "reproduced"
    assert sqlite3.connect(log).execute("select count(*) from t").fetchone() == (2,)


def test_a_granted_folder_in_the_project_gets_real_writes_once(project, each_tier):
    assert "Made the folder" in command("allow", "--write", "figs").stderr
    path = write_notebook("a.ipynb", "open('figs/log', 'a').write('row')", "open('figs/a.csv', 'w').write('a')")
    for _ in range(2):
        assert modelnb.record(path, in_place=True).written == ["figs/a.csv"]
    assert modelnb.replay(path).verdict == "reproduced"
    assert [(project / "figs" / name).read_text() for name in ("log", "a.csv")] == ["rowrow", "a"]


def test_a_replay_stops_before_a_network_call_and_names_the_flag(server, each_tier):
    post, posts = server
    # Code that catches the refusal must not hide it.
    path = write_notebook("a.ipynb", "try:\n    " + post.replace("\n", "\n    ") + "\nexcept OSError:\n    pass")
    modelnb.record(path, in_place=True)
    done = command("replay", path, "--json")
    assert (done.returncode, len(posts)) == (3, 1) and "--repeat-effects" in json.loads(done.stdout)["error"]["message"]
    assert command("replay", path, "--repeat-effects").returncode == 0 and len(posts) == 2


def test_the_proof_and_a_follow_up_ask_first(server):
    post, posts = server
    asked = []

    def steps_only(code):
        asked.append(code)
        return "would call 127.0.0.1" not in code

    result, *_ = ask([python(post), answer("{{ status }}")], approve=steps_only)
    assert (result.verdict, len(posts)) == ("unverified", 1) and "would call" in asked[-1]
    with pytest.raises(UnavailableError, match="--repeat-effects"):
        ask([])
    assert len(posts) == 1
    result, *_ = ask([answer("{{ status + 1 }}")], approve=lambda code: True)
    assert (result.verdict, len(posts)) == ("reproduced", 3)


def test_a_granted_network_that_no_cell_calls_asks_nothing(server):
    fork = "import multiprocessing as m\nchild = m.get_context('fork').Process(target=print, args='a')"
    path = write_notebook("a.ipynb", f"{fork}\nchild.start(); child.join()")
    modelnb.record(path, in_place=True)
    assert modelnb.replay(path).verdict == "reproduced"
