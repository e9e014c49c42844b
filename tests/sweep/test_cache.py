import json
import py_compile
import time
from pathlib import Path

import pytest

import modelnb
from modelnb.notebook import analysis
from modelnb.sweep import cache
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
    assert hits({"name": ["a", "b"]})[0] == "ab"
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


def test_an_entry_that_has_lost_a_file_is_a_miss(project, tmp_path):
    parameterised("name = 'a'", "print(open('outputs/x', 'w').write(name))")
    hits({"name": ["a"]})
    next((tmp_path / "cache").glob("modelnb/runs/*/*/outputs/x")).unlink()
    assert hits({"name": ["a"]})[0] == ""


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


@pytest.mark.parametrize(
    ("source", "reads"),
    [
        *(
            (each, True)
            for each in ("dt.now()", "time.time()", "np.datetime64('today')", "!date", "%%bash\necho $(date)")
        ),
        *((each, True) for each in ("sql('select current_date')", "time.strftime('%Y')", "uuid.uuid4()")),
        *((each, True) for each in ("from secrets import token_hex", "random.SystemRandom()")),
        *(
            (each, False)
            for each in ("x = 1  # now()", "date = df.date\ndate", "df.time.max()", "stamp.strftime('%Y')")
        ),
    ],
)
def test_reading_the_clock_is_recognised(source, reads):
    assert bool(cache._reads_the_clock(source)) == reads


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
