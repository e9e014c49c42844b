"""Cells that run again repeat no write to a granted folder, and no network call that nobody has allowed."""

import gzip
import http.server
import json
import sqlite3
import threading

import pytest

import modelnb
from modelnb.errors import UnavailableError
from modelnb.subkernel import repeats
from support import answer, ask, command, python, shown, subkernel, synchronous, write_notebook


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


@pytest.mark.parametrize("is_users", [False, True])
@synchronous
async def test_threads_that_go_on_after_a_refusal_reach_nothing_and_block_nothing(project, server, is_users):
    post, posts = server
    pool = f"""
import concurrent.futures, time
pool = concurrent.futures.ThreadPoolExecutor(1)
jobs = [pool.submit(exec, {post!r}, {{}}) for _ in range(200)]
time.sleep(60)"""
    async with subkernel(project) as kernel:
        with pytest.raises(repeats.RepeatRefused):
            async with repeats.guarded(kernel, repeats.nobody, is_users=is_users):
                await kernel.run(pool)
        assert (await kernel.run("pool.shutdown(); open('outputs/a', 'w').close()")).status == "ok" and posts == []
        assert ((await kernel.run(post)).status, len(posts)) == (("ok", 1) if is_users else ("error", 0))


@synchronous
async def test_a_stream_or_a_map_that_was_opened_on_a_copy_takes_no_later_write(project, log):
    log.write_bytes(gzip.compress(b"row"))
    log.with_name("map").write_bytes(bytes(4))
    opening = f"import gzip, numpy; z = gzip.open('{log}', 'at'); m = numpy.memmap('{log.with_name('map')}', mode='r+')"
    async with subkernel(project) as kernel:
        async with repeats.guarded(kernel, repeats.nobody):
            await kernel.run(f"{opening}; z.write('again')")
        for write in ("z.write('later'); z.close()", "m[:] = 7"):
            assert "anew" in shown((await kernel.run(write)).outputs)
    assert gzip.decompress(log.read_bytes()) == b"row"


def test_a_file_in_a_granted_folder_that_a_check_writes_otherwise_is_named(log):
    path = write_notebook("a.ipynb", f"import uuid; open('{log}', 'w').write(str(uuid.uuid4()))")
    modelnb.record(path, in_place=True)
    assert f"{log} is not what is there now" in modelnb.replay(path).reason


def test_a_file_that_a_granted_folder_caches_is_an_input_of_the_second_record(project, monkeypatch):
    (project / "cache").mkdir()
    monkeypatch.setenv("MODELNB_SANDBOX_WRITE", str(project / "cache"))
    code = "import pathlib\nv = pathlib.Path('cache/v')\nif not v.exists():\n    v.write_text('a')\nv.read_text()"
    path = write_notebook("a.ipynb", code)
    assert [modelnb.record(path, in_place=True).read for _ in range(2)] == [[], ["cache/v"]]
    assert modelnb.replay(path).verdict == "reproduced"
