"""A clean run gives what a stock kernel gives, or says where it could not."""

import json
import tarfile
import time

import nbformat

import modelnb
from support import answer, ask, command, python, read, shown, write_notebook


def test_times_and_archives_are_those_of_a_stock_kernel(project, each_tier):
    (project / "data").mkdir()
    for name, size in (("b", 40 * 10**6), ("c", 1), ("a", 1)):
        (project / "data" / name).write_bytes(bytes(size))
        time.sleep(0.02)
    path = write_notebook(
        "a.ipynb",
        "import glob, os, tarfile; sorted(glob.glob('data/*'), key=os.path.getctime)",
        "with tarfile.open('outputs/a.tar', 'w') as archive: archive.add('data')",
    )
    assert not modelnb.record(path, in_place=True).notes[1:]
    assert shown(read(path).cells[-2].outputs) == "['data/b', 'data/c', 'data/a']"
    with tarfile.open("outputs/a.tar") as archive:
        assert [each.size for each in archive if each.isfile()] == [1, 40 * 10**6, 1]


def test_a_path_from_a_file_is_seen_and_can_be_replayed_as_recorded(project, tmp_path, each_tier):
    inner, outer = project / "inner.csv", tmp_path / "outer.csv"
    (project / "cfg.json").write_text(json.dumps([str(inner), str(outer)]))
    for each in (inner, outer):
        each.write_text("old")
    path = write_notebook("a.ipynb", "import json; [open(name).read() for name in json.load(open('cfg.json'))]")
    assert modelnb.record(path, in_place=True, data=outer).read == ["../outer.csv", "cfg.json", "inner.csv"]
    inner.write_text("new")
    outer.unlink()
    assert modelnb.replay(path, recorded_data=True).verdict == "reproduced"


def test_a_scratch_view_names_what_it_could_not_stand_in_for(project, each_tier):
    (project / "a.txt").write_text("old")
    (project / "large").write_bytes(bytes(40 * 10**6))
    code = f"open('a.txt', 'w').write('new'); open('{project}/a.txt').read()"
    notes = " ".join(modelnb.record(write_notebook("a.ipynb", code, "!find . -type f"), in_place=True).notes)
    is_exact = each_tier == "bubblewrap"
    assert [
        shown(cell.outputs).count(text) for cell, text in zip(read("a.ipynb").cells[1:], ("new", "large"), strict=True)
    ] == [is_exact] * 2
    assert ["by an absolute path" in notes, "skip links" in notes] == [not is_exact] * 2


def test_an_exit_with_code_0_is_an_early_good_end(project):
    first = nbformat.v4.new_code_cell("code = 0", metadata={"tags": ["parameters"]})
    path = write_notebook("a.ipynb", first, "import sys; print('before'); sys.exit(code)", "1 / 0")
    assert modelnb.record(path, in_place=True).errors == []
    assert modelnb.replay(path).verdict == "reproduced"
    assert [run.status for run in modelnb.batch(path, {"code": [0, 1]}, output="runs", jobs=1).runs] == ["ok", "failed"]
    assert command(path, "out.ipynb", "--engine", "modelnb", program="papermill").returncode == 0
    assert read("out.ipynb").cells[-1].outputs == []


def test_the_files_of_a_renamed_folder_are_inputs(project, each_tier):
    (project / "inbox").mkdir()
    (project / "inbox/a.csv").write_text("3")
    path = write_notebook("a.ipynb", "import shutil; shutil.move('inbox', 'work'); open('work/a.csv').read()")
    assert modelnb.record(path, in_place=True).read == ["inbox/a.csv"]


def test_a_step_whose_file_differs_in_each_run_is_not_reproduced(project):
    step = "import uuid\nsize = open('outputs/id.txt', 'w').write(str({}))"
    replies = [python(step.format("uuid.uuid4().int % 10**9 + 10**9")), answer("{{ size }}")]
    result, _, sent = ask([*replies, python(step.format("7 * 6")), answer("{{ size }}")])
    assert "outputs/id.txt" in sent[-3] and (result.verdict, result.attempts) == ("reproduced", 1)
