import contextlib
import dataclasses
import json
import py_compile
import sqlite3
import time
from pathlib import Path

import pytest

import modelnb
from modelnb.notebook import analysis
from modelnb.pins import user_environment
from shortcuts import command_here, new_cache
from support import editing, read
from sweeps import parameterised, printed, sweep


@pytest.fixture(autouse=True)
def own_runs(isolated_user, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", new_cache(tmp_path / "cache"))


def save(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def hits(grid, **options):
    """A file that has only just been saved may still be changing, and is not trusted."""
    time.sleep(0.05)
    result = sweep(grid, **options)
    assert not any(run.error for run in result.runs), [run.error for run in result.runs]
    return "".join(run.parameters["name"] for run in result.runs if run.cached), printed(result)


def test_a_change_invalidates_just_the_runs_that_it_could_affect(project):
    for name in "abc":
        save(f"{name}/1.txt", name)
    code = """
import glob, os
text = "".join(open(each).read() for each in sorted(glob.glob(f"{name}/*.txt")))
print(text + "!" * os.path.exists(f"{name}.flag"))
"""
    parameterised("name = 'a'", code)
    grid = {"name": list("abc")}
    assert hits(grid) == ("", ["a", "b", "c"])
    save("unrelated.py", "x")
    assert hits(grid, output="other") == ("abc", ["a", "b", "c"])
    save("a/1.txt", "A")
    save("b/2.txt", "2")
    assert hits(grid) == ("c", ["A", "b2", "c"])
    Path("b/1.txt").unlink()
    save("c.flag", "")
    assert hits(grid) == ("a", ["A", "2", "c!"])
    save("a/1.txt", "a")
    assert hits(grid) == ("abc", ["a", "2", "c!"])
    assert hits(grid, cache=False)[0] == ""


def test_what_native_code_and_other_programs_look_for_counts_too(project):
    save("1.csv", "x\n1\n")
    code = """
import duckdb, subprocess
if name == "a": print(duckdb.sql("select count(*) from '*.csv'").fetchall()[0][0])
else: print(subprocess.run(["test", "-f", "2.csv"]).returncode)
"""
    parameterised("name = 'a'", code)
    assert hits({"name": ["a", "b"]}) == ("", ["1", "1"])
    assert hits({"name": ["a", "b"]})[0] == "a"
    save("2.csv", "x\n1\n")
    assert hits({"name": ["a", "b"]}) == ("", ["2", "0"])


@pytest.mark.parametrize(
    "code",
    [
        "print(open('latest/n.csv').read()[-1])",
        "import duckdb\nprint(duckdb.sql(\"from 'latest/n.csv'\").fetchall()[0][0])",
    ],
)
def test_a_link_that_leads_elsewhere_invalidates_a_run(project, code):
    for month in "12":
        save(f"{month}/n.csv", f"n\n{month}")
    parameterised("name = 'a'", code)
    for month in "12":
        Path("latest").unlink(missing_ok=True)
        Path("latest").symlink_to(month)
        assert hits({"name": ["a"]}) == ("", [month])
    assert hits({"name": ["a"]}) == ("a", ["2"])
    assert modelnb.replay(sweep({"name": ["a"]}).runs[0].notebook).verdict == "reproduced"


def test_a_module_that_is_imported_from_its_bytecode_counts(project):
    parameterised("name = 'a'", f"import sys\nsys.path.append('{project}/lib')\nimport helper\nprint(helper.N)")
    for number in ("1", "22"):
        save("lib/helper.py", f"N = {number}")
        if number == "1":
            py_compile.compile("lib/helper.py")
        assert hits({"name": ["a"]}) == ("", [number])


def test_a_run_that_asks_for_its_folder_is_not_reused_in_another(project):
    for client in ("one", "two"):
        Path(client).mkdir()
        path = parameterised("name = 'a'", "import pathlib\nprint(pathlib.Path.cwd().name)", path=f"{client}/r.ipynb")
        assert hits({"name": ["a"]}, path=path) == ("", [client])


def test_an_entry_that_has_changed_or_lost_a_file_is_a_miss(project, tmp_path):
    parameterised("name = 'a'", "open('outputs/x', 'w').write('4200'); print(len(name) * 4200)")
    hits({"name": ["a"]})
    for pattern, content in (("outcome.json", "4100"), ("outputs/x", "4100"), ("outputs/x", None)):
        (path,) = (tmp_path / "cache").glob(f"modelnb/runs/*/*/{pattern}")
        path.write_text(path.read_text().replace("4200", content)) if content else path.unlink()
        assert hits({"name": ["a"]}) == ("", ["4200"])
    assert hits({"name": ["a"]}) == ("a", ["4200"])


def test_no_copy_is_more_open_than_its_source(project, tmp_path):
    for name, mode in (("private.txt", 0o600), ("public.txt", 0o644)):
        save(name, "the same")
        Path(name).chmod(mode)
    parameterised("name = 'a'", "name, open('private.txt').read(), open('public.txt').read()")
    Path("report.ipynb").chmod(0o600)
    hits({"name": ["a"]})
    (folder,) = Path("out").glob("a-*")
    modes = {path.name: path.stat().st_mode & 0o777 for path in folder.iterdir()}
    assert modes == {"private.txt": 0o400, "public.txt": 0o444, "report.ipynb": 0o600}
    assert [path.stat().st_mode & 0o077 for path in (tmp_path / "cache").glob("modelnb/runs/*/*/*.json")] == [0]


def test_comments_do_not_count_but_code_and_the_seed_do(project):
    parameterised("name = 'a'", "import random\nopen('outputs/x', 'w').write(name); print(random.random())")
    modelnb.record("report.ipynb", in_place=True)
    first = hits({"name": ["b"]})[1]
    with editing("report.ipynb") as notebook:
        notebook.cells[-1].source = "# Note\n" + notebook.cells[-1].source.replace("; ", "\n\n").replace("'", '"')
    (run,) = sweep({"name": ["b"]}, output="second").runs
    assert run.cached and read(run.notebook).cells[-1].source.startswith("# Note")
    assert (run.notebook.parent / "outputs/x").read_text() == "b"
    assert modelnb.replay(run.notebook).verdict == "reproduced"
    with editing("report.ipynb") as notebook:
        notebook.cells[0].source = notebook.cells[0].source.replace("_seed(0)", "_seed(1)")
    cached, second = hits({"name": ["b"]})
    assert not cached and second != first


def test_failures_and_the_date_are_not_cached(project):
    parameterised("name = 'a'", "import numpy\nassert name != 'bad'\nnumpy.datetime64(name)")
    for expected in ([False] * 3, [False, False, True]):
        time.sleep(0.05)
        assert [run.cached for run in sweep({"name": ["bad", "today", "2020"]}).runs] == expected
    parameterised("name = 'a'", "import datetime\nname, datetime.date.today()")
    assert "reads the clock" in sweep({"name": ["a"]}).notes[0] and hits({"name": ["a"]})[0] == ""


def test_a_run_that_reads_the_times_of_files_depends_on_those_times(project):
    for name in ("in/1.txt", "in/2.txt", "plain.txt"):
        save(name, name)
        time.sleep(0.02)
    code = """
import glob, os, stat
if name == "a": print(max(glob.glob("in/*"), key=os.path.getmtime))
if name == "b": print(max(os.scandir("in"), key=lambda each: each.stat().st_mtime_ns).path)
if name == "c": print(max(glob.glob("in/*"), key=lambda each: os.stat(each)[stat.ST_MTIME] + os.stat(each).st_mtime))
if name == "d": print(len(open("in/1.txt").read()))
open("plain.txt").read();
"""
    parameterised("name = 'a'", code)
    grid = {"name": list("abcd")}
    assert hits(grid) == ("", ["in/2.txt"] * 3 + ["8"])
    Path("plain.txt").touch()
    assert hits(grid)[0] == "abcd"
    Path("in/1.txt").touch()
    assert hits(grid) == ("d", ["in/1.txt"] * 3 + ["8"])


def test_a_row_that_is_only_in_the_write_ahead_log_invalidates_a_run(project):
    parameterised(
        "name = 'a'", "import sqlite3\nprint(*sqlite3.connect('a.db').execute('select count(*) from t').fetchone())"
    )
    with contextlib.closing(sqlite3.connect("a.db", isolation_level=None)) as database:
        database.executescript("pragma journal_mode = wal; create table t (n)")
    assert hits({"name": ["a"]}) == ("", ["0"])
    with contextlib.closing(sqlite3.connect("a.db", isolation_level=None)) as database:
        for count in "12":
            database.execute("insert into t values (1)")
            assert hits({"name": ["a"]}) == ("", [count])


def test_a_module_that_was_missing_invalidates_a_run_when_it_appears(project):
    parameterised("name = 'a'", "try: __import__('plug' + name)\nexcept ImportError: print('none')")
    assert hits({"name": ["a", "b"]}) == ("", ["none", "none"])
    save("pluga.py", "print('found')")
    assert hits({"name": ["a", "b"]}) == ("b", ["found", "none"])


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("f( 1,\n 2 )  # é", "f(1, 2)", True),
        ("%time x = 1\ny=2 # a", "%time x = 1\ny = 2", True),
        ("f('é');  # a", "f('é')", False),
        ("f()  # a;", "f()", True),
        ("'# a'", "'# b'", False),
        ("x = 1", "x = 1.0", False),
        ("!echo a # b", "!echo a # c", False),
    ],
)
def test_normalised_code(one, other, same):
    assert (analysis.normalised(one) == analysis.normalised(other)) == same


def test_the_cache_is_shown_pruned_and_kept_under_its_limit(project, tmp_path, monkeypatch):
    # Pruning all would also empty what the tests share, and hashes that another test has fetched make a run larger.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    parameterised("name = 'a'", "print(name * 50_000)")
    monkeypatch.setenv("MODELNB_CACHE_SIZE", "150KB")
    hits({"name": list("abcd")})
    shown = json.loads(command_here("cache", "--json").stdout)
    assert shown["runs"]["entries"] == 2 and shown["runs"]["size"] < shown["limit"] == 150_000
    assert hits({"name": list("cd")})[0] == "cd"
    next(Path(shown["folder"]).glob("runs/*/*/outcome.json")).write_text("{")
    assert len(hits({"name": list("cd")})[0]) == 1
    assert f"Removed {2 + shown['lookups']['entries']} entries" in command_here("cache", "prune", "--all").stdout
    assert hits({"name": ["d"]})[0] == ""


def test_the_data_of_an_editable_package_counts(project, tmp_path, monkeypatch):
    def with_package(*arguments):
        found = user_environment(*arguments)
        return dataclasses.replace(found, sources=(*found.sources, tmp_path / "package"))

    monkeypatch.setattr("modelnb.subkernel.setup.user_environment", with_package)
    parameterised("name = 'a'", f"print(open('{tmp_path}/package/rates.csv').read())")
    save(tmp_path / "package/rates.csv", "1")
    assert [hits({"name": ["a"]}) for _ in range(2)] == [("", ["1"]), ("a", ["1"])]
    save(tmp_path / "package/rates.csv", "2")
    assert hits({"name": ["a"]}) == ("", ["2"])
