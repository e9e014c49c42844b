"""A SQLite or DuckDB file that a program uses, on its way through `ask`, `replay`, `batch` and a bundle."""

import contextlib
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import modelnb
from modelnb.proof import provenance
from modelnb.turn import datafiles
from support import answer, ask, cells, command, editing, fence, files_apart, read, write_notebook

SUM = answer("{{ df.n.sum() }}")
_WRITER = """
import sys, {0}
database = {0}.connect(sys.argv[1])
for line in sys.stdin:
    database.execute(line).fetchall()
    print(flush=True)
database.close()
"""


@contextlib.contextmanager
def program(path, module="sqlite3"):
    """Yields a function that runs statements in another process, which keeps the database open."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _WRITER.format(module), path], **pipes) as process:

        def run(*statements):
            for statement in statements:
                print(statement, file=process.stdin, flush=True)
                assert process.stdout.readline()

        yield run


def create(run):
    run("pragma journal_mode = wal", "create table t (n int)", "insert into t values (1)", "commit")


def add(run, number):
    run(f"insert into t values ({number})", "commit")


def verdict(notebook="report.ipynb", **options):
    return modelnb.replay(notebook, **options).verdict


def recorded_answer(**options):
    modelnb.record("report.ipynb", in_place=True, **options)
    return cells(read("report.ipynb"), "answer")[0].outputs[0].data["text/markdown"]


def test_a_sqlite_file_in_use(project):
    with program("s.db") as run:
        create(run)
        result, notebook, _ = ask([SUM], data="s.db")
        assert (result.answer, result.verdict) == ("1", "reproduced")
        assert [file.path for file in provenance.recorded(notebook)] == ["s.db"]
        assert command("export", "report.ipynb", "--bundle", "-o", "one.zip").returncode == 0
        add(run, 10)
        assert (verdict(), verdict(recorded_data=True), verdict("one.zip")) == ("differs", "reproduced", "reproduced")
        assert recorded_answer() == "11"
        assert sorted(path.name for path in project.glob("s.db*")) == ["s.db", "s.db-shm", "s.db-wal"]
    assert not Path("s.db-wal").exists() and verdict() == "reproduced"


def test_a_sweep_and_a_stock_kernel_follow_a_file_that_was_not_in_wal_mode_at_first(project):
    def sweep():
        (each,) = modelnb.batch("report.ipynb", grid={"data_path": ["s.db"]}, output="runs").runs
        return each.cached, each.answer

    with program("s.db") as run:
        run("create table t (n int)", "insert into t values (1)", "commit")
        ask([SUM], data="s.db")
        assert sweep() == (False, "1") and list(project.glob("runs/*/s.db"))
        run("pragma journal_mode = wal")
        add(run, 10)
        assert (sweep(), sweep()) == ((False, "11"), (True, "11"))
        add(run, 100)
        assert sweep() == (False, "111")
        assert command("report.ipynb", "stock.ipynb", "-k", "python3", program="papermill").returncode == 0
        assert "111" in str(read("stock.ipynb").cells[-1].outputs)


@pytest.mark.parametrize("is_copied", [True, False], ids=["copied", "granted"])
def test_a_sqlite_file_in_use_outside_the_project(project, tmp_path, monkeypatch, is_copied):
    path = tmp_path / "s.db"
    given = {} if is_copied else {"data": path}
    if not is_copied:
        monkeypatch.setattr(datafiles, "MAX_COPIED_BYTES", 10)
    with program(path) as run:
        create(run)
        result, _, _ = ask([SUM], data=path)
        assert (result.answer, result.verdict) == ("1", "reproduced")
        assert [each.name for each in project.glob("data/*")] == (["s.db"] if is_copied else [])
        add(run, 10)
        assert (verdict(**given), verdict(recorded_data=True, **given)) == ("differs", "reproduced")
        assert recorded_answer(**given) == "11"
    assert verdict(**given) == "reproduced"


def test_code_that_opens_the_file_itself(project):
    total = "import sqlite3\ndatabase = sqlite3.connect({})\nprint(database.execute('select sum(n) from t').fetchall())"
    write_notebook("own.ipynb", total.format("'s.db'"), "database.close()")
    write_notebook("blind.ipynb", total.format("'file:s.db?immutable=1', uri=True"))
    with program("s.db") as run:
        create(run)
        run("pragma wal_checkpoint(truncate)")
        add(run, 10)
        modelnb.record("own.ipynb", in_place=True)
        assert "[(11,)]" in str(read("own.ipynb").cells)
        assert "without the -wal file" in str(modelnb.record("blind.ipynb", in_place=True).notes)
    assert (verdict("own.ipynb"), verdict("blind.ipynb")) == ("reproduced", "differs")


def test_a_record_that_lists_the_log_as_an_input_of_its_own_still_replays(project):
    write_notebook("old.ipynb", "print(len(open('s.db', 'rb').read()), len(open('s.db-wal', 'rb').read()))")
    with program("s.db") as run:
        create(run)
        modelnb.record("old.ipynb", in_place=True)
        with editing("old.ipynb") as notebook:
            (whole,) = files_apart(notebook)
            contents = {name: Path(name).read_bytes() for name in ("s.db", "s.db-wal")}
            notebook["metadata"]["modelnb"]["files"] = [
                {**whole, "path": name, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
                for name, content in contents.items()
            ]
        assert verdict("old.ipynb") == "reproduced"


def test_a_duckdb_file_in_use(project, tmp_path):
    with program("d.duckdb", "duckdb") as run:
        run("create table t as select 1234567890123456789::decimal(38, 0) as n")
        for ending in ("", ".wal"):
            shutil.copy(f"d.duckdb{ending}", tmp_path / f"left.duckdb{ending}")
        with pytest.raises(modelnb.InputError, match="open for writing"):
            ask([SUM], data="d.duckdb")
    with pytest.raises(modelnb.InputError, match=r"only in left\.duckdb\.wal"):
        ask([SUM], data=tmp_path / "left.duckdb", output="outside.ipynb")
    for ending in ("", ".wal"):
        shutil.copy(tmp_path / f"left.duckdb{ending}", project)
    step = fence("sql", "select sum(n) + 1 as n from df where $data_path <> ''")
    result, _, _ = ask([step, answer("{{ result.n[0] }}")], data="left.duckdb", output="inside.ipynb")
    assert (result.answer, result.verdict) == ("1234567890123456790", "reproduced")
