"""A file in outputs/ that another notebook wrote is an input."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell

import modelnb
from modelnb.config import load_settings
from modelnb.files import stamp
from modelnb.kept import Owner
from modelnb.notebook.cells import new_notebook
from modelnb.proof import chained, provenance
from modelnb.report import bundle
from modelnb.subkernel.setup import Setup
from support import answer, ask, python, read, shown, write_notebook

PREDICTIONS = "outputs/predictions.csv"


def written_by(notebook, name, text):
    """Leave a file as a run of that notebook does."""
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    Owner(Path(notebook)).claim({str(path): stamp(path.stat())})


def authors(path):
    return {name: each.author for name, each in provenance.inputs(provenance.recorded(read(path))).items()}


def test_a_turn_reads_what_another_notebook_wrote_and_a_change_names_its_author(project, monkeypatch):
    written_by("train.ipynb", PREDICTIONS, "score\n1\n2\n")
    Path("outputs/mine.txt").write_text("10")
    step = python(
        f"total = sum(map(int, open('{PREDICTIONS}').readlines()[1:])) + int(open('outputs/mine.txt').read())"
    )
    result, _, told = ask([step, answer("{{ total }}")])
    assert (result.answer, result.verdict) == ("13", "reproduced")
    assert f"outputs/mine.txt, {PREDICTIONS} (written by train.ipynb)" in told[1]
    assert authors("report.ipynb") == {"outputs/mine.txt": None, PREDICTIONS: "train.ipynb"}
    assert Path(PREDICTIONS).read_text() == "score\n1\n2\n"
    bundle.pack(Path("report.ipynb"), Path("report.zip"))

    written_by("train.ipynb", PREDICTIONS, "score\n1\n5\n")
    replayed = modelnb.replay("report.ipynb")
    assert replayed.causes == ["data"] and "train.ipynb has written it again." in replayed.describe()
    shutil.rmtree("outputs")
    assert "on train.ipynb, which wrote it" in modelnb.replay("report.ipynb").describe()
    monkeypatch.setenv("XDG_STATE_HOME", str(project.parent / "another-machine"))
    assert modelnb.replay("report.zip").verdict == "reproduced"


def test_data_of_another_notebook_is_loaded_where_it_lies(project):
    written_by("train.ipynb", PREDICTIONS, "score\n1\n2\n")
    result, *_ = ask([answer("{{ df.score.sum() }}")], data=[PREDICTIONS])
    assert (result.answer, result.verdict) == ("3", "reproduced")
    assert authors("report.ipynb") == {PREDICTIONS: "train.ipynb"} and not Path("data").exists()


@pytest.mark.parametrize("tier", ["auto", "landlock"])
def test_record_reads_anothers_file_but_not_those_of_its_own_earlier_runs(project, monkeypatch, tier):
    monkeypatch.setenv("MODELNB_SANDBOX_TIER", tier)
    modelnb.record(write_notebook("train.ipynb", f"_ = open('{PREDICTIONS}', 'w').write('7')"), in_place=True)
    code = f"import os\nprint(os.listdir('outputs'), open('{PREDICTIONS}').read(), file=open('outputs/log.txt', 'a'))"
    for _ in range(2):
        modelnb.record(write_notebook("use.ipynb", code), output="copy.ipynb")
        assert Path("outputs/log.txt").read_text() == "['predictions.csv'] 7\n"
    assert authors("copy.ipynb") == {PREDICTIONS: "train.ipynb"}


def test_a_sweeps_cache_follows_what_other_notebooks_write(project):
    code = "import glob\nprint(n, [open(name).read() for name in sorted(glob.glob('outputs/*.txt'))])"
    write_notebook("use.ipynb", new_code_cell("n = 1", metadata={"tags": ["parameters"]}), code)

    def sweep():
        (run,) = modelnb.batch("use.ipynb", {"n": [1]}, output="out", jobs=1).runs
        return shown(read(run.notebook).cells[-1].outputs).strip(), run.cached

    written_by("train.ipynb", "outputs/a.txt", "a")
    assert [sweep(), sweep()] == [("1 ['a']", False), ("1 ['a']", True)]
    written_by("train.ipynb", "outputs/b.txt", "b")
    assert sweep() == ("1 ['a', 'b']", False)


def test_beyond_the_limits_only_named_files_are_copied_and_a_listing_says_so(project, monkeypatch):
    monkeypatch.setattr(chained, "MAX_BYTES", 5)
    for name, text in {"small.txt": "1", "large.txt": "123456", "parts/named.txt": "123456"}.items():
        written_by("train.ipynb", f"outputs/{name}", text)
    setup = Setup.for_folder(project, load_settings())
    notebook = new_notebook() | {"cells": [new_code_cell("folder = 'parts'")]}
    choice = chained.choose(setup, notebook, (), is_proof=True)
    assert sorted(path.name for path in choice.shown) == ["named.txt", "small.txt"]
    assert "without outputs/large.txt" in chained.gaps(choice.left_out, {project / "outputs"}, project)[0]
    assert chained.gaps(choice.left_out, {project / "outputs/parts"}, project) == []


def test_the_author_is_told_of_a_model_that_loads_nowhere_else_and_mends_it_with_a_module(project):
    function = "def double(x):\n    return 2 * x\n"
    save = "pickle.dump({'step': double}, open('outputs/model.pkl', 'wb'))"
    replies = [
        python(f"import pickle\n{function}{save}"),
        python("%%writefile outputs/features.py\ndef tuple(x): return x"),
        python("import outputs.features\noutputs.features.double"),
        python(f"_ = open('outputs/features.py', 'w').write({function!r})"),
        python(f"from outputs.features import double\n{save}"),
        answer("Saved."),
    ]
    result, _, told = ask(replies, output="train.ipynb")
    assert result.verdict == "reproduced"
    assert ["refers to double of this notebook" in text for text in told[3::2]] == [True, False, False, False, False]
    assert "It wrote these files:\n<output>\noutputs/model.pkl\n" in told[3] and "It wrote" not in told[7]
    assert any(note.startswith("outputs/model.pkl refers to double") for note in result.notes)
    load = "import pickle\nprint(pickle.load(open('outputs/model.pkl', 'rb'))['step'](21))"
    assert subprocess.run([sys.executable, "-c", load], capture_output=True, text=True).stdout == "42\n"
    modelnb.record(write_notebook("use.ipynb", load), in_place=True)
    assert authors("use.ipynb") == {"outputs/features.py": "train.ipynb", "outputs/model.pkl": "train.ipynb"}
