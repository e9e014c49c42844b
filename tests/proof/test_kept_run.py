"""Each way in which a kept clean run goes stale. The proof must then give what a new run gives."""

import contextlib
import os
import sqlite3
from dataclasses import replace
from pathlib import Path

import pytest

from modelnb.config import load_settings
from modelnb.notebook import answer, edits, header, parameters
from modelnb.notebook.cells import new_cell
from modelnb.proof import growth
from modelnb.proof.kept_run import KeptRun
from modelnb.proof.runner import RunOptions, clean_run
from modelnb.subkernel.setup import Setup
from support import shown, synchronous


def notebook_of(*sources, defaults=""):
    cells = [new_cell("parameters", 1, f"{parameters.HEADING}\n{defaults}".strip())]
    cells += [each if isinstance(each, dict) else new_cell("step", 1, each) for each in sources]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    edits.apply(notebook, [header.edit_for(notebook, 0)])
    return notebook


@contextlib.asynccontextmanager
async def proving(audit=None):
    # A live kernel has made it before any proof.
    Path("outputs").mkdir(exist_ok=True)
    kept = KeptRun()

    async def prove(notebook, **changes):
        setup = replace(Setup.for_folder(Path.cwd(), load_settings()), **changes)
        async with kept.run(setup, notebook, RunOptions("proof", calls=[], audit=audit), lambda *_: None, 10) as run:
            if run.failed_at is None:
                kept.confirm()
        return run

    try:
        yield prove
    finally:
        await kept.close()


def last(run):
    return shown(run.cells[max(run.cells)].outputs).strip()


def write(name, text="new"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def same_size_and_time():
    before = os.stat("data/a.txt")
    write("data/a.txt")
    os.utime("data/a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))


def swap_folder():
    os.rename("data", "earlier")
    os.rename("other", "data")


def turn_link():
    os.unlink("latest")
    os.symlink("other", "latest")


def file_becomes_folder():
    os.unlink("data/a.txt")
    write("data/a.txt/new")


READ = "x = open('data/a.txt').read()"
OPTIONAL = "try:\n    from extra import x\nexcept ImportError:\n    x = 'old'"


@pytest.mark.parametrize(
    ("step", "change", "why"),
    [
        (READ, same_size_and_time, "data/a.txt has changed"),
        (READ, swap_folder, "has changed"),
        ("x = open('latest/a.txt').read()", turn_link, "latest/a.txt has changed"),
        ("import os\nx = sorted(os.listdir('data'))[-1]", lambda: write("data/new"), "data has other files"),
        ("import os\nx = list(os.walk('data'))[-1][2][0]", file_becomes_folder, "data has other files"),
        ("import os\nx = 'new' if os.path.exists('flag') else 'old'", lambda: write("flag"), "flag has changed"),
        ("from own import x", lambda: write("own.py", "x = 'new' "), "own.py has changed"),
        (OPTIONAL, lambda: write("extra.py", "x = 'new'"), "extra.py"),
        ("import os\nx = 'new' if os.path.exists('outputs/b') else 'old'", lambda: write("outputs/b"), "outputs/b"),
        ("x = 'new'", lambda: write("data/.env"), "data/.env is new"),
    ],
)
@synchronous
async def test_a_changed_input_runs_all_again(project, step, change, why):
    write("data/a.txt", "old")
    write("other/a.txt")
    write("own.py", "x = 'old'")
    os.symlink("data", "latest")
    async with proving() as prove:
        assert (await prove(notebook_of(step))).notes == []
        change()
        run = await prove(notebook_of(step, "print(x)"))
    assert (last(run), run.reused) == ("new", 0)
    assert why in run.notes[0]


@synchronous
async def test_rows_in_a_databases_log_run_all_again(project):
    step = "import sqlite3\ndb = sqlite3.connect('file:d.db?mode=ro', uri=True)\n"
    step += "x = db.execute('SELECT count(*) FROM t').fetchone()"
    with contextlib.closing(sqlite3.connect("d.db", isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n)")
        async with proving() as prove:
            await prove(notebook_of(step))
            writer.execute("INSERT INTO t VALUES (1)")
            run = await prove(notebook_of(step, "print(x)"))
    assert (last(run), run.reused) == ("(1,)", 0)


@synchronous
async def test_a_new_cell_sees_files_as_they_are_now(project, each_tier):
    write("replaced.txt", "old")
    write("removed.txt", "old")
    cells = ["import os"]
    async with proving() as prove:
        await prove(notebook_of(*cells))
        write("added.txt")
        write("draft.txt")
        os.replace("draft.txt", "replaced.txt")
        os.unlink("removed.txt")
        cells.append("print([open(n + '.txt').read() for n in ('added', 'replaced') if os.path.exists(n + '.txt')])")
        assert last(await prove(notebook_of(*cells))) == "['new', 'new']"
        cells.append("print(os.path.exists('removed.txt'), sorted(os.listdir()))")
        assert last(await prove(notebook_of(*cells))) == "False ['added.txt', 'outputs', 'replaced.txt']"
        write("added.txt", "newer")
        run = await prove(notebook_of(*cells, "pass"))
        assert (run.reused, shown(run.cells[3].outputs).strip()) == (0, "['newer', 'new']")


@synchronous
async def test_other_conditions_run_all_again(project, monkeypatch):
    notebook = notebook_of("x = 1")
    async with proving() as prove:
        await prove(notebook)
        assert (await prove(notebook)).reused == 3
        for name, value, why in [
            ("TZ", "Asia/Tokyo", "variables of the environment"),
            ("MODELNB_SANDBOX_ENV", "COLOUR", "what the code may use"),
            ("COLOUR", "red", "variables of the environment"),
            ("MODELNB_CELL_TIMEOUT", "500", "limits"),
        ]:
            monkeypatch.setenv(name, value)
            run = await prove(notebook)
            assert (run.reused, why in run.notes[0]) == (0, True)
        run = await prove(notebook, environment=replace(run.setup.environment, key="another"))
        assert (run.reused, "packages" in run.notes[0]) == (0, True)


@pytest.mark.parametrize(
    ("step", "why"),
    [
        ("import datetime\nx = datetime.date.today()", "reads the clock"),
        ("import os\nos.system('true')", "starts a program"),
        ("import os\nx = os.stat('.').st_mtime", "time of a file"),
        ("import threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()", "leaves a thread"),
        ("import asyncio\ntask = asyncio.ensure_future(asyncio.sleep(600))", "leaves an asyncio task"),
        ("import signal\nsignal.alarm(600)", "leaves a timer"),
        ("log = open('outputs/a.txt', 'w')\nlog.write('a')", "leaves the file `log` open"),
        ("import sys\nsys.exit(0)", "ends with an error"),
    ],
)
@synchronous
async def test_an_unrepeatable_run_is_not_kept(project, step, why):
    async with proving() as prove:
        assert why in (await prove(notebook_of(step))).notes[0]
        assert (await prove(notebook_of(step, "pass"))).reused == 0


@synchronous
async def test_closed_files_readers_and_buffers_are_kept(project):
    write("a.txt", "1\n2\n")
    step = "import io, sys\nwith open('outputs/b.txt', 'w') as done:\n    done.write('b')\n"
    step += "lines, buffer, out = open('a.txt'), io.StringIO(), sys.stdout\nfirst = next(lines)"
    async with proving() as prove:
        assert (await prove(notebook_of(step))).notes == []
        run = await prove(notebook_of(step, "print(next(lines))"))
    assert (run.reused, last(run)) == (3, "2")


@synchronous
async def test_a_large_kernel_is_not_kept(project, monkeypatch):
    monkeypatch.setenv("MODELNB_KEEP_MEMORY", "1MB")
    async with proving() as prove:
        assert "keep_memory" in (await prove(notebook_of("x = 1"))).notes[0]


@synchronous
async def test_grown_top_cells_give_what_a_new_run_gives(project):
    first = "import random\nimport numpy as np\na = random.random(), np.random.default_rng().random()"
    second = "import duckdb\nprint(a, size, random.random(), np.random.default_rng().random())\n"
    second += "print(duckdb.sql('SELECT random()').fetchall())\nopen('outputs/a.txt', 'w').write('a')"
    grown = notebook_of(first, second, defaults="size = 3")
    grown["cells"].insert(2, new_cell("plan", 2, "Words."))
    async with proving() as prove:
        await prove(notebook_of(first))
        run = await prove(grown)
    async with clean_run(run.setup, grown, RunOptions("proof")) as cold:
        assert (run.reused, run.failed_at) == (3, None)
        assert {at: (each.outputs, each.count) for at, each in run.cells.items()} == {
            at: (each.outputs, each.count) for at, each in cold.cells.items()
        }
        assert run.files == cold.files != []


@synchronous
async def test_new_expectations_check_the_table_as_it_was_loaded(project):
    def with_check(line):
        check = new_cell("expectations", 1, f"with expect_table(df, 'a.csv') as expect:\n    {line}")
        return notebook_of("import pandas as pd\ndf = pd.DataFrame({'a': [1]})", check, "df['b'] = 2")

    async with proving() as prove:
        await prove(with_check("pass"))
        assert (await prove(with_check("expect.columns('a')"))).reused == 1
        assert (await prove(with_check("expect.columns('b')"))).failed_at == 3


def ran(notebook, modules=(), names=()):
    return growth.Ran([cell for _, cell in growth.running_cells(notebook)], modules, names, has_doubts=False)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (notebook_of("x = 1"), notebook_of("x = 2")),
        (notebook_of("x = 1", "y = 2"), notebook_of("y = 2", "x = 1")),
        (notebook_of("x = 1", "y = 2"), notebook_of("x = 1")),
        (notebook_of("x = n", defaults="n = 1"), notebook_of("x = n", defaults="n = 2")),
        (notebook_of("x = 1", defaults="n = 1"), notebook_of("x = 1", defaults="n = 1\nn = 2")),
        (notebook_of("x = 1"), notebook_of("x = 1", defaults="n = len('a')")),
        *(
            (notebook_of(step), notebook_of(step, defaults="max = 1"))
            for step in ("x = max(1, 2)", "max = 2", "x = globals().get('max')", "!echo $max", "pd.eval('max(a)')")
        ),
        (notebook_of("import helper"), notebook_of("import helper", "import polars")),
    ],
)
def test_any_other_change_of_a_cell_takes_a_new_run(before, after):
    with pytest.raises(growth.MustRunAgain):
        growth.since(ran(before, modules={"polars"}), after)


@pytest.mark.parametrize("edit", [lambda text: f"{text}\nx = 1", lambda text: text.replace("_seed(0)", "_seed(1)")])
def test_an_edited_header_takes_a_new_run(edit):
    before, after = notebook_of("x = 1"), notebook_of("x = 1")
    after["cells"][0]["source"] = edit(after["cells"][0]["source"])
    with pytest.raises(growth.MustRunAgain):
        growth.since(ran(before), after)


def test_an_answer_may_only_be_told_of_new_parameters_as_they_are():
    def answered(defaults="", **options):
        return notebook_of(
            new_cell("answer", 1, answer.with_options(answer.source("Yes."), **options)), defaults=defaults
        )

    assert growth.since(ran(answered()), answered("n = 1", ignores={"n": 1})).late_code == ["n = 1"]
    with pytest.raises(growth.MustRunAgain):
        growth.since(ran(answered()), answered("n = 1", ignores={"n": 2}))


@synchronous
async def test_a_fitted_model_and_its_figure_are_kept(project):
    write("a.csv", "x,y\n1,2\n2,4\n3,7\n4,8\n")
    fit = "import pandas as pd\nfrom sklearn.ensemble import RandomForestRegressor\ndf = pd.read_csv('a.csv')\n"
    fit += "model = RandomForestRegressor(5).fit(df[['x']], df.y)\ndf.plot().figure.savefig('outputs/a.png')"
    async with proving() as prove:
        assert (await prove(notebook_of(fit))).notes == []
        run = await prove(notebook_of(fit, "print(len(model.predict(df[['x']])))"))
    assert (run.notes, run.reused, last(run)) == ([], 3, "4")


@synchronous
async def test_an_audited_run_does_not_go_on_once_its_cells_have_other_ids(project):
    async with proving(audit=()) as prove:
        await prove(notebook := notebook_of("x = 1"))
        notebook["cells"].append(new_cell("step", 2, "x"))
        assert (await prove(notebook)).reused == 3
        run = await prove(notebook_of("x = 1", "x", "x + 1"))
    assert run.reused == 0 and "the cells have other ids" in run.notes[0]
