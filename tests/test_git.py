"""A report under real git, nbstripout and nbdime."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

import modelnb
from modelnb.notebook import file, header, record
from modelnb.proof import provenance, run_edits
from modelnb.proof.baseline import covered
from modelnb.report.standing import standing_of
from support import answer, ask, cells, editing, python, read, shown, write_notebook

PATH = Path("a.ipynb")
SOURCES = ["a = 1", "b = 2\nb", "print('c', 3)", "print(object())", "d = 4\nd", "print('e', 5)"]
PLOT = "totals = df.groupby('category')['revenue'].sum()\ntotals.plot.bar()\ntotals"


def run(*arguments, check=True):
    variables = {"GIT_CONFIG_GLOBAL": os.devnull, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | variables, check=False)
    assert not check or done.returncode == 0, done.stdout + done.stderr + run("git", "diff", check=False).stdout
    return done


def start_repository():
    run("git", "init", "-b", "main")
    run("git", "config", "user.name", "Test")
    run("git", "config", "user.email", "test@example.invalid")


def commit():
    run("git", "add", str(PATH))
    run("git", "commit", "-m", "Change the report")


def branch(name, change, save=lambda: modelnb.record(PATH, in_place=True)):
    run("git", "checkout", "-b", name, "main")
    with editing(PATH) as notebook:
        change(notebook)
    save()
    commit()


def merge(first, second, check=True):
    run("git", "checkout", "--detach", first)
    return run("git", "merge", "--no-edit", second, check=check)


def replace(old, new):
    def change(notebook):
        (cell,) = (cell for cell in notebook.cells[1:] if old in cell.source)
        cell.source = cell.source.replace(old, new)

    return change


def insert(index, *sources):
    def change(notebook):
        notebook.cells[index:index] = map(new_code_cell, sources)

    return change


@pytest.fixture
def repository(project):
    start_repository()
    modelnb.record(write_notebook(PATH, *SOURCES, new_markdown_cell("The end.")), in_place=True)
    commit()


@pytest.fixture
def report(project):
    Path("sales.csv").write_text("category,revenue\nGarden,10.5\nDesk,4\nGarden,3\n")
    ask([python(PLOT), answer("{{ totals.idxmax() }} sold best.")], data="sales.csv", output=str(PATH))


def test_a_one_step_report_is_short_holds_its_hashes_and_is_not_changed_by_a_record(report):
    saved, notebook = PATH.read_bytes(), read(PATH)
    assert set(record.recorded_pins(notebook)) == set(header.find(notebook).pins)
    assert {"pandas", "matplotlib"} <= record.packages(notebook).keys()
    assert "def read_text_table(" in notebook.cells[0].source
    notebook.metadata.modelnb.hashes = record.hash_lines(dict.fromkeys(header.find(notebook).pins, ["0" * 64] * 50))
    # JupyterLab adds about a dozen lines on the language.
    assert len(saved.splitlines()) == len(nbformat.writes(notebook).splitlines()) <= 385
    modelnb.record(PATH, in_place=True)
    assert PATH.read_bytes() == saved


def test_branches_that_change_different_cells_merge_and_replay(repository):
    changes = {
        "second": replace("b = 2", "b = 20"),
        "third": replace("'c', 3", "'c', open('outputs/c.txt', 'w').write('c')"),
        "added": insert(3, "print('new')"),
        "added-two": insert(5, "x = 1", "open('outputs/x.txt', 'w').write('x')"),
        "last": replace("'e', 5", "'e', 50"),
        "appended": insert(7, "print('more')"),
        "markdown": replace("The end.", "All done."),
    }
    for name, change in changes.items():
        branch(name, change)
    for position, first in enumerate(changes):
        for second in list(changes)[position + 1 :]:
            merge(first, second)
            file.read(PATH)
    for name in changes:
        run("git", "merge", "--no-edit", name)
    assert modelnb.replay(PATH).verdict == "reproduced"
    notebook, merged = read(PATH), PATH.read_bytes()
    assert all(text in merged.decode() for text in ("b = 20", "new", "e 50", "more", "All done."))
    writers = {each.path: each.cell for each in provenance.recorded(notebook)}
    assert writers == {"outputs/c.txt": notebook.cells[4].id, "outputs/x.txt": notebook.cells[7].id}
    modelnb.record(PATH, in_place=True)
    assert PATH.read_bytes() == merged


def test_a_merge_of_changes_that_affect_each_other_is_not_green(repository):
    branch("value", replace("a = 1", "a = 10"))
    branch("use", replace("'e', 5", "'e', a"))
    merge("value", "use")
    assert standing_of(file.read(PATH), None).state == "not-proved"
    assert modelnb.replay(PATH).verdict == "differs"
    modelnb.record(PATH, in_place=True)
    assert shown(read(PATH).cells[6].outputs).strip() == "e 10"


def test_two_people_on_other_machines_merge(repository, monkeypatch):
    describe = run_edits.describe_machine
    for cpu, change in ("one", replace("b = 2", "b = 20")), ("two", replace("'c', 3", "'c', 30")):
        monkeypatch.setattr(run_edits, "describe_machine", lambda setup, cpu=cpu: describe(setup) | {"cpu": cpu})
        branch(cpu, change)
        assert record.platform(read(PATH))["cpu"] == cpu
    saved = PATH.read_bytes()
    modelnb.record(PATH, in_place=True)
    assert PATH.read_bytes() == saved
    merge("one", "two")
    assert modelnb.replay(PATH).verdict == "reproduced"


def test_a_further_question_merges_with_an_edited_step_and_its_proof_does_not_cover_the_merge(report):
    start_repository()
    commit()
    branch("step", replace(".sum()", ".mean()"))
    branch("question", lambda _: None, lambda: ask([python("n = len(df)"), answer("{{ n }} rows.")], output=str(PATH)))
    assert standing_of(file.read(PATH), None).state == "proved"
    merge("step", "question")
    notebook = file.read(PATH)
    stored = notebook["metadata"]["modelnb"]["verdict"]
    assert stored["verdict"] == "unverified" and stored["covers"] != covered(notebook)
    assert len(cells(read(PATH), "answer")) == 2 and modelnb.replay(PATH).verdict == "reproduced"


def test_a_proof_on_one_branch_does_not_cover_new_data_on_another(project):
    start_repository()
    Path("in.txt").write_text("1")
    modelnb.record(write_notebook(PATH, "open('in.txt').read()"), in_place=True)
    commit()

    def prove(notebook):
        notebook.metadata.modelnb.verdict.verdict = "reproduced"

    branch("proved", prove, lambda: file.write(PATH, file.read(PATH)))
    branch("data", lambda _: Path("in.txt").write_text("2"))
    merge("proved", "data")
    assert read(PATH).metadata.modelnb.verdict.covers != covered(read(PATH))


def test_a_proof_of_new_code_does_not_cover_a_proof_of_new_data(project):
    def prove():
        assert modelnb.record(PATH, in_place=True, proof="always").verdict == "reproduced"

    start_repository()
    Path("in.txt").write_text("1")
    write_notebook(PATH, "n = int(open('in.txt').read())", "a = 1", "print('same')")
    prove()
    commit()
    branch("code", replace("'same'", "n"), prove)
    branch("data", lambda _: Path("in.txt").write_text("2"), prove)
    for side in ("ours", "theirs"):
        run("git", "checkout", "--detach", "code")
        run("git", "merge", "--no-edit", "-X", side, "data")
        assert shown(read(PATH).cells[-1].outputs) == "1"
        assert standing_of(file.read(PATH), Path.cwd()).state == "not-proved"


def test_a_conflict_is_named_and_nothing_is_lost(repository):
    branch("one", replace("b = 2", "b = 20"))
    branch("two", replace("b = 2", "b = 30"))
    assert merge("one", "two", check=False).returncode == 1
    conflicted = PATH.read_bytes()
    with pytest.raises(modelnb.InputError, match=r"merge conflict at line \d+"):
        modelnb.record(PATH, in_place=True)
    assert PATH.read_bytes() == conflicted


def test_stripped_branches_merge_and_the_record_survives_new_ids(repository):
    run("nbstripout", str(PATH))
    commit()
    for name, change in (
        ("one", replace("'c', 3", "'c', open('outputs/c', 'w').write('c')")),
        ("two", replace("2", "7")),
    ):
        branch(name, change, lambda: (modelnb.record(PATH, in_place=True), run("nbstripout", str(PATH))))
    merge("one", "two")
    with editing(PATH) as notebook:
        notebook.cells.insert(0, new_markdown_cell("A title."))
    run("nbstripout", str(PATH))
    notebook = read(PATH)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert [each.cell for each in provenance.recorded(notebook)] == [notebook.cells[4].id] == ["4"]
    assert modelnb.replay(PATH).verdict == "reproduced"


def test_nbdime_compares_and_merges(repository):
    shutil.copy(PATH, "base.ipynb")
    for name, change in ("one", replace("b = 2", "b = 20")), ("two", insert(3, "print('new')")):
        branch(name, change)
        shutil.copy(PATH, f"{name}.ipynb")
    assert "+b = 20" in run("nbdiff", "--no-color", "base.ipynb", "one.ipynb").stdout
    run("nbmerge", "base.ipynb", "one.ipynb", "two.ipynb", "--out", "merged.ipynb")
    assert len(json.loads(Path("merged.ipynb").read_text())["cells"]) == len(read(PATH).cells)
    assert modelnb.replay("merged.ipynb").verdict == "reproduced"


def test_a_sweep_compiles_a_reports_helpers_once(report):
    with editing(PATH) as notebook:
        notebook.cells[1].source += "\nn = 0"
        notebook.cells.append(new_code_cell("import sys\nprint(n, len(vars(sys).get('compiled_helpers', ())) > 5)"))
    modelnb.record(PATH, in_place=True)
    Path("grid.json").write_text(json.dumps({"n": list(range(6))}))
    run("modelnb", "batch", str(PATH), "--grid", "grid.json", "-o", "out", "-j1", "--no-cache")
    assert any(shown(read(each).cells[-1].outputs).strip() == "5 True" for each in Path("out").rglob("*.ipynb"))
