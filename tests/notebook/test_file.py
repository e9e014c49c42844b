import json
import os
import subprocess
import sys

import jsonschema
import nbformat
import pytest

from modelnb import InputError
from modelnb.notebook import file
from modelnb.notebook.cells import new_cell, new_notebook
from modelnb.notebook.edits import Insert
from support import editing, read, write_notebook

CODE = {"cell_type": "code", "source": ["a\n", "b"], "metadata": {}, "outputs": [], "execution_count": None}
FILE = {"access": "read", "size": 1, "sha256": "0" * 64, "cell": "a"}
OLD_CODE = {
    "cell_type": "code",
    "input": "a\nb",
    "language": "python",
    "metadata": {},
    "outputs": [],
    "collapsed": False,
}


def v4(*cells, minor=5, **metadata):
    return {"nbformat": 4, "nbformat_minor": minor, "metadata": metadata, "cells": list(cells)}


@pytest.mark.parametrize(
    "document",
    [
        v4(CODE, CODE, minor=0),
        v4(CODE, CODE),
        v4(CODE | {"id": "x"}, CODE | {"id": "x"}, modelnb={"format": 1, "later": True}),
        {"nbformat": 3, "nbformat_minor": 0, "metadata": {}, "worksheets": [{"cells": [OLD_CODE] * 2, "metadata": {}}]},
    ],
)
def test_older_files_are_read_as_4_5_with_steady_ids(tmp_path, document):
    (path := tmp_path / "a.ipynb").write_text(json.dumps(document), encoding="utf-8-sig")
    notebook = file.read(path)
    nbformat.validate(notebook)
    assert [cell["source"] for cell in notebook["cells"]] == ["a\nb"] * 2 and notebook == file.read(path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "no nbformat"),
        (json.dumps(v4(CODE | {"metadata": {"tags": "one"}})), "not a valid notebook"),
        (json.dumps({"nbformat": 4}), "not a valid notebook"),
        (json.dumps(v4({"cell_type": "code"})), "not a valid notebook"),
        (json.dumps(v4(CODE | {"cell_type": "code", "outputs": [3]})), "not a valid notebook"),
        (json.dumps(v4(modelnb={"files": [{"path": 1}]})), "modelnb.files"),
        (json.dumps(v4(modelnb={"files": [FILE | {"path": "\ud800"}]})), "path must match"),
        (json.dumps(v4(modelnb={"files": [FILE | {"path": "a\0"}]})), "path must match"),
        (json.dumps(v4(modelnb={"format": 3, "files": 1})), "Upgrade modelnb"),
        (json.dumps(v4(language_info={"name": "R"})), "written in R"),
        (json.dumps(v4(*[{}] * 20_001)), "the limit is 20000"),
    ],
    ids=range(13),
)
def test_what_is_not_a_notebook_is_named(tmp_path, content, words):
    (tmp_path / "a.ipynb").write_text(content)
    with pytest.raises(InputError, match=words):
        file.read(tmp_path / "a.ipynb")


@pytest.mark.parametrize(
    "document",
    [
        v4(CODE, kernelspec={"display_name": "Python 3", "language": "python"}),
        v4(CODE, kernelspec={"name": "python3"}, language_info={"version": "3.8"}),
        v4(CODE, kernelspec={}, language_info=None),
        v4(CODE | {"id": "not valid!"}, CODE | {"id": 7}),
        v4(CODE | {"metadata": {"tags": ["a", "a"]}}),
        v4({"cell_type": "code", "source": "a", "metadata": {}}),
        v4(CODE | {"execution_count": "*", "outputs": [{"output_type": "execute_result", "data": {}}]}),
    ],
    ids=range(7),
)
def test_what_nbclient_runs_is_read_and_saved_as_a_valid_notebook(tmp_path, document):
    file.write(tmp_path / "a.ipynb", file.parse(document, "a"))
    assert read(tmp_path / "a.ipynb").metadata.kernelspec.name in ("python3", "modelnb")


def test_metadata_that_we_do_not_read_may_be_anything():
    notebook = file.parse(v4(CODE | {"metadata": {"collapsed": None, "name": ""}}, authors="me"), "a")
    assert notebook["metadata"]["authors"] == "me"


def test_a_failed_save_harms_nothing(tmp_path, monkeypatch):
    before = write_notebook(tmp_path / "a.ipynb", "1").read_bytes()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        file.write(tmp_path / "a.ipynb", new_notebook())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


KILLED_WHILE_SAVING = """
import os, pathlib, sys
from modelnb import files
os.fsync = lambda descriptor: os._exit(9)
files.write_atomically(pathlib.Path(sys.argv[1]), b"new")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_kill_while_saving_leaves_no_draft(tmp_path):
    before = write_notebook(tmp_path / "a.ipynb", "1").read_bytes()
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, tmp_path / "a.ipynb"]).returncode == 9
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_saving_works_where_a_draft_needs_a_name(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    for _ in range(2):
        file.write(tmp_path / "a.ipynb", new_notebook())
    assert [read(path).cells for path in tmp_path.iterdir()] == [[]]


def test_what_someone_else_saved_is_kept(tmp_path):
    path = write_notebook(tmp_path / "a.ipynb", "old")
    saved = file.NotebookFile(path)
    with editing(path) as notebook:
        notebook.cells[0].source = "theirs"
    saved.edit([Insert(new_cell("step", 1, "ours \ud800"), notebook.cells[0].id)])
    saved.save()
    assert [cell.source for cell in read(path).cells] == ["theirs", "ours \ud800"]


def test_the_schema_is_a_json_schema():
    jsonschema.Draft7Validator.check_schema(json.loads(file.SCHEMA.read_text()))
