"""The record of inputs where no monitor can run, as on a Mac."""

import contextlib
import sqlite3
import zipfile
from dataclasses import replace

import nbformat
import pytest

import modelnb
from modelnb.proof import provenance
from modelnb.report import bundle
from modelnb.sandbox import choose_tier
from modelnb.subkernel import setup
from support import answer, ask, editing, python, read, write_notebook

# `cat` stands for any reader that Python doesn't see, such as DuckDB. It prints nothing, so no output shows a change.
UNSEEN = "import subprocess\nsubprocess.run(['cat', {}], stdout=subprocess.DEVNULL, check=True);"


@contextlib.contextmanager
def no_monitor(overlays=False):
    def choose(settings):
        tier = choose_tier(settings)
        return replace(tier, monitored=False, overlays=overlays and tier.overlays)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(setup, "choose_tier", choose)
        yield


def plant(folder, *names):
    for name in names:
        (folder / name).write_text(f"the content of {name}")


def stored(path):
    return read(path).metadata.modelnb


def test_what_python_reads_is_recorded_as_the_monitor_records_it(project):
    plant(project, "a.csv", "log.txt", "unread.csv")
    (project / "helper.py").write_text("value = 1")
    (project / "large.bin").write_bytes(bytes(33 * 10**6))
    with contextlib.closing(sqlite3.connect(project / "a b.db")) as database:
        database.execute("create table t (x)")
    path = write_notebook(
        "n.ipynb",
        "import helper, os, sqlite3\nopen('a.csv').read(), open('large.bin', 'rb').read(1)",
        "sqlite3.connect('file:a%20b.db?mode=ro', uri=True).execute('select * from t').fetchall()",
        "os.mkdir('made'); open('made/draft', 'w').write('x'); os.rename('made/draft', 'made/b')",
        "open('made/b').read(), open('log.txt', 'a').write('more')",
    )
    with no_monitor():
        result = modelnb.record(path, output="without.ipynb")
    modelnb.record(path, output="with.ipynb")
    assert result.read == ["a b.db", "a.csv", "helper.py", "large.bin", "log.txt"]
    assert provenance.recorded(read("without.ipynb")) == provenance.recorded(read("with.ipynb")) != []
    assert stored("without.ipynb").unwatched_reads is True and "unwatched_reads" not in stored("with.ipynb")


def test_a_bundle_has_the_declared_data_and_says_what_it_may_lack(project):
    plant(project, "named.csv", "given.csv", "unread.csv")
    parameters = nbformat.v4.new_code_cell("path = 'named.csv'\nfolder = '.'", metadata={"tags": ["parameters"]})
    path = write_notebook("n.ipynb", parameters, UNSEEN.format("path, 'given.csv'"))
    with no_monitor():
        modelnb.record(path, in_place=True, data=["given.csv"])
    assert "may lack" in " ".join(bundle.pack(path, project / "n.zip").notes)
    with zipfile.ZipFile("n.zip") as archive:
        assert archive.namelist() == ["manifest.json", "project/given.csv", "project/n.ipynb", "project/named.csv"]
    result = modelnb.replay("n.zip")
    assert result.verdict == "reproduced" and "not complete" not in result.reason


def test_a_read_that_the_record_missed_is_unchecked_and_no_difference(project):
    plant(project, "a.csv")
    path = write_notebook("n.ipynb", UNSEEN.format("'a.csv'"))
    with no_monitor():
        assert modelnb.record(path, in_place=True).read == []
    for recorded_data in (False, True):
        result = modelnb.replay(path, recorded_data=recorded_data)
        assert result.verdict == "reproduced" and "not complete" in result.reason and "a.csv" in result.reason


def test_recorded_inputs_are_kept_and_checked(project):
    plant(project, "a.csv", "granted.csv")
    path = write_notebook("n.ipynb", UNSEEN.format("'a' + '.csv'"))
    modelnb.record(path, in_place=True)
    with no_monitor():
        result = modelnb.replay(path, data=["granted.csv"])
        assert result.verdict == "reproduced" and "not complete" in result.reason
        with editing(path) as notebook:
            notebook.cells[-1].source += "\n1"
        assert modelnb.record(path, in_place=True).read == ["a.csv"]
        (project / "a.csv").write_text("changed")
        result = modelnb.replay(path)
        assert (result.verdict, result.causes) == ("differs", ["data"])
        assert modelnb.replay(path, recorded_data=True).verdict == "reproduced"


def test_new_files_are_noticed_and_replaced_ones_are_dropped(project):
    plant(project, "a.csv", "other.txt")
    path = write_notebook("n.ipynb", "import glob\nfor name in glob.glob('*.csv'):\n    open(name).close()")
    with no_monitor(overlays=True):
        modelnb.record(path, in_place=True)
        plant(project, "b.csv")
        assert "b.csv is read now" in modelnb.replay(path).evidence[0]
        with editing(path) as notebook:
            notebook.cells[-1].source = "open('other.txt').close()"
        assert modelnb.record(path, in_place=True).read == ["other.txt"]


def test_a_later_turn_keeps_the_inputs(project, sales):
    plant(project, "a.csv")
    ask([python(UNSEEN.format("'a.csv'")), answer("Done.")], data=[sales])
    with no_monitor():
        _, notebook, _ = ask([python("len(df)"), answer("Done.")], "And how many rows?")
    assert [each.path for each in provenance.recorded(notebook)] == ["a.csv", sales]
    assert "not complete" in notebook.metadata.modelnb.verdict.reason


def test_code_and_metadata_cannot_have_a_hidden_file_stored(project):
    plant(project, ".env", "a.csv")
    plant(project.parent, "canary")
    (project / "link").symlink_to(project.parent / "canary")
    names = [".env", "../canary", "link", "a.csv"]
    forge = f"""import os
with open(os.environ['TMPDIR'] + '/.files', 'a') as log:
    for name in {names}:
        log.write(f'r\\0{{name}}\\0{project}/{{name}}\\0')"""
    claimed = [{"path": name, "access": "read", "size": 1, "sha256": "0" * 64, "cell": "x"} for name in names[:3]]
    path = write_notebook("n.ipynb", forge, modelnb={"format": 2, "files": claimed})
    with no_monitor():
        assert modelnb.record(path, in_place=True).read == ["a.csv"]
