import hashlib
import sqlite3

import pandas as pd

import modelnb
from modelnb import store
from modelnb.config import load_settings
from modelnb.proof import provenance
from modelnb.subkernel.setup import Setup
from support import editing, files_apart, read, shown, write_notebook


def files(path):
    notebook = read(path)
    places = {cell.id: index for index, cell in enumerate(notebook.cells)}
    return {(file.path, file.access): places[file.cell] for file in provenance.recorded(notebook)}


def test_c_libraries_subprocesses_links_and_absolute_paths_are_seen(project, each_tier):
    (project / "pyproject.toml").touch()
    for folder in ("data", "work"):
        (project / folder).mkdir()
    pd.DataFrame({"a": [1]}).to_parquet(project / "data/t.parquet")
    for name in ("duck.csv", "shell.txt", "absolute.txt", "target.txt", "unread.txt", "replaced.txt"):
        (project / "data" / name).write_text("a\n1\n")
    (project / "data/large.bin").write_bytes(bytes(40 * 10**6))
    (project / "work/link.txt").symlink_to("../data/target.txt")
    (project / "work/helper.py").write_text("x = 1")
    sqlite3.connect(project / "data/db.sqlite").execute("create table t (a)").connection.close()
    path = write_notebook(
        "work/a.ipynb",
        "import pandas as pd, helper; pd.read_parquet('../data/t.parquet').shape",
        "import duckdb; duckdb.sql(\"copy (from '../data/duck.csv') to 'copy.csv'\")",
        "!cat ../data/shell.txt link.txt a.ipynb > /dev/null",
        f"open('{project}/data/absolute.txt').read() + str(open('../data/large.bin', 'rb').read(1))",
        "import sqlite3; sqlite3.connect('../data/db.sqlite').execute('select * from t').fetchall()",
        "open('../data/replaced.txt', 'w').close(); open('copy.csv').read()",
        "import os; os.makedirs('outputs/deep'); open('outputs/deep/x', 'w').close(); print(os.getcwd())",
    )
    modelnb.record(path, in_place=True)
    assert files(path) == {
        ("helper.py", "read"): 1,
        ("../data/t.parquet", "read"): 1,
        ("../data/duck.csv", "read"): 2,
        ("copy.csv", "written"): 2,
        ("../data/shell.txt", "read"): 3,
        ("../data/target.txt", "read"): 3,
        ("../data/absolute.txt", "read"): 4,
        ("../data/large.bin", "read"): 4,
        ("../data/db.sqlite", "read"): 5,
        ("../data/replaced.txt", "written"): 6,
        ("outputs/deep/x", "written"): 7,
    }
    assert shown(read(path).cells[-1].outputs) == str(project / "work")
    assert modelnb.replay(path).verdict == "reproduced"
    (project / "data/absolute.txt").write_text("b\n1\n")
    assert modelnb.replay(path).causes == ["data"]
    assert modelnb.replay(path, recorded_data=True).verdict == "reproduced"


def test_a_file_that_the_notebook_wrote_earlier_is_hidden(project):
    path = write_notebook("a.ipynb", "import os; print(os.path.exists('cache.txt')); open('cache.txt', 'w').close()")
    modelnb.record(path, in_place=True)
    (project / "cache.txt").touch()
    assert modelnb.replay(path).verdict == "reproduced"


def test_a_large_input_keeps_only_its_hash(project, monkeypatch):
    monkeypatch.setattr(store, "MAX_BLOB_BYTES", 5)
    (project / "big.txt").write_text("too large to keep")
    result = modelnb.record(write_notebook("a.ipynb", "len(open('big.txt').read())"), in_place=True)
    assert any("Only the hash is kept of big.txt" in note for note in result.notes)


def test_a_notebooks_paths_reach_nothing_outside(project, tmp_path):
    (canary := tmp_path / "canary.txt").write_text("untouched")
    (project / "in.txt").write_text("planted")
    path = write_notebook("a.ipynb", "len(open('in.txt').read())")
    modelnb.record(path, in_place=True)
    with editing(path) as notebook:
        [entry] = listed = files_apart(notebook)
        listed += [entry | {"path": name} for name in ("../canary.txt", str(canary), "../" * 30 + str(canary))]
    modelnb.replay(path, recorded_data=True)
    assert canary.read_text() == "untouched"


def test_the_store_takes_and_gives_only_what_has_its_hash(tmp_path):
    (source := tmp_path / "a").write_bytes(b"for the store")
    sha256 = hashlib.sha256(b"for the store").hexdigest()
    with source.open("rb") as file:
        assert not store.put(file, "0" * 64) and store.find("0" * 64) is None and store.find("../a") is None
    with source.open("rb") as file:
        assert store.put(file, sha256)
    store.find(sha256).write_bytes(b"damaged")
    assert store.find(sha256) is None


def test_a_folder_that_the_run_makes_is_watched_and_later_hidden(project):
    path = write_notebook("a.ipynb", "import os; os.makedirs('made/deep')", "open('made/deep/a.txt', 'w').close()")
    modelnb.record(path, in_place=True)
    assert files(path) == {("made/deep/a.txt", "written"): 2}
    (project / "made/deep").mkdir(parents=True)
    assert modelnb.replay(path).verdict == "reproduced"


def test_a_renamed_or_mapped_file_is_an_input(project):
    for name in ("moved.txt", "mapped.txt"):
        (project / name).write_text("old")
    mapped = "with open('mapped.txt') as f, mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ) as m: print(m[:])"
    path = write_notebook(
        "a.ipynb", "import os, mmap; os.rename('moved.txt', 'b.txt')", mapped, "open('mapped.txt', 'w').close()"
    )
    assert modelnb.record(path, in_place=True).read == ["mapped.txt", "moved.txt"]


def test_recording_again_replaces_no_file_of_the_users_and_may_read_what_was_written(project):
    (project / "outputs").mkdir()
    (project / "outputs/result.txt").write_text("mine")
    path = write_notebook("a.ipynb", "open('result.txt', 'w').write('run')")
    for _ in range(2):
        modelnb.record(path, in_place=True)
    assert {each.name: each.read_text() for each in (project / "outputs").iterdir()} == {
        "result.txt": "mine",
        "result-2.txt": "run",
    }
    (project / "result.txt").write_text("run")
    with editing(path) as notebook:
        notebook.cells[1].source = "open('result.txt').read()"
    assert modelnb.record(path, in_place=True).read == ["result.txt"]


def test_the_host_opens_in_a_granted_folder_only_what_the_sandbox_shows(project, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    for name in ("table.csv", ".canary"):
        (granted / name).write_text("a")
    setup = Setup.for_folder(project, load_settings(), [granted])
    assert provenance.current_hash(granted / "table.csv", setup) == hashlib.sha256(b"a").hexdigest()
    assert provenance.current_hash(granted / ".canary", setup) is None
