"""Planted changes give the right verdict and cause, and harmless ones give no alarm."""

import os
import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest

import modelnb
from shortcuts import made_once, new_cache
from support import editing, write_notebook

CELLS = [
    "limit = 2",
    "rows = open('data.txt').read().split()\nprint(len(rows) > 0)",
    "print(int(rows[0]) * limit)",
    "open('outputs/result.txt', 'w').write(rows[1]);",
]


def recorded(*cells):
    path = write_notebook("a.ipynb", *cells)
    modelnb.record(path, in_place=True)
    return path


def tagged(source, *tags):
    return nbformat.v4.new_code_cell(source, metadata={"tags": list(tags)})


def outcome(path, **options):
    return summarised(modelnb.replay(path, **options))


def summarised(result):
    """The verdict, the causes, and the indexes of the cells that are wrong."""
    return result.verdict, result.causes, [cell.index for cell in result.cells if cell.status in ("differs", "error")]


def record_plain():
    Path("data.txt").write_text("5 a unused")
    recorded(tagged(CELLS[0], "parameters"), *CELLS[1:])


@pytest.fixture
def plain(project, tmp_path):
    made_once(record_plain, tmp_path)
    return Path("a.ipynb")


def test_changed_data_is_named_even_when_no_output_shows_it(plain, project):
    for text, expected in {
        "6 a unused": ("differs", ["data"], [3]),
        "5 b unused": ("differs", ["data"], [4]),
        "5 a UNUSED": ("differs", ["data"], []),
    }.items():
        (project / "data.txt").write_text(text)
        result = modelnb.replay(plain)
        assert summarised(result) == expected and "data.txt has changed" in result.evidence[0]
    assert outcome(plain, recorded_data=True) == ("reproduced", [], [])
    (project / "data.txt").unlink()
    assert outcome(plain) == ("failed", ["data"], [2])
    assert outcome(plain, recorded_data=True) == ("reproduced", [], []) and not (project / "data.txt").exists()


def test_recorded_data_that_cannot_be_had_is_named(plain, project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", new_cache(tmp_path / "elsewhere"))
    assert outcome(plain, recorded_data=True)[0] == "reproduced"
    (project / "data.txt").write_text("6 a")
    with pytest.raises(modelnb.UnavailableError, match=r"data\.txt can't be had"):
        modelnb.replay(plain, recorded_data=True)


@pytest.mark.parametrize("stripped", [False, True])
def test_edits(plain, stripped):
    before = plain.read_bytes()
    for index, source, expected in [
        (1, "limit = 3", ("differs", ["parameters"], [3])),
        (3, "print(int(rows[0]) + limit)", ("differs", ["code"], [3])),
        (4, "open('outputs/result.txt', 'w').write('other');", ("differs", ["code"], [4])),
        (3, "# the same, said otherwise\nprint(limit * int(rows[0]))", ("reproduced", [], [])),
        (1, None, ("failed", ["code"], [2])),
    ]:
        plain.write_bytes(before)
        with editing(plain) as notebook:
            notebook.cells[index].source = source
            notebook.cells = [cell for cell in notebook.cells if cell.source]
            for number, cell in enumerate(notebook.cells if stripped else []):
                cell.update(outputs=[], execution_count=None, id=str(number))
        assert outcome(plain) == expected, source


def test_a_moved_line_in_a_plot_shown_or_saved(project):
    plot = "import matplotlib.pyplot as plt\nplt.plot([0, 1, 2], [0, {}, 2]); plt.savefig('outputs/a.svg')"
    path = recorded(plot.format(1))
    assert outcome(path) == ("reproduced", [], [])
    with editing(path) as notebook:
        notebook.cells[1].source = plot.format(1.02)
    result = modelnb.replay(path)
    assert (result.verdict, result.causes) == ("differs", ["code"]) and "outputs/a.svg" in result.cells[1].detail


@pytest.mark.parametrize("code", ["print(os.urandom(8).hex())", "open('out.bin', 'wb').write(os.urandom(8));"])
def test_entropy_is_nondeterminism(project, code):
    assert outcome(recorded("import os", code)) == ("differs", ["nondeterminism"], [2])


def test_cells_run_out_of_order_are_hidden_state(project):
    path = write_notebook("a.ipynb", "x = 1", "x += 1", "print(x)")
    with editing(path) as notebook:
        nbclient.NotebookClient(notebook, kernel_name="python3").execute()
        del notebook.cells[1]
    assert outcome(path) == ("differs", ["hidden-state"], [1])


def test_without_evidence_the_cause_is_unknown_and_another_machine_is_evidence(project):
    path = recorded("print(1)")
    with editing(path) as notebook:
        notebook.cells[1].outputs[0].text = "2\n"
    assert outcome(path) == ("differs", ["unknown"], [1])
    with editing(path) as notebook:
        notebook.metadata.modelnb.platform.cpu = "another"
    assert outcome(path) == ("differs", ["platform"], [1])


def test_a_file_added_to_a_folder_that_is_listed(project):
    (project / "in").mkdir()
    (project / "in/a.txt").write_text("1")
    path = recorded("import glob\ntexts = [open(name).read() for name in glob.glob('in/*')]\nprint('done')")
    (project / "in/b.txt").write_text("2")
    assert outcome(path) == ("differs", ["data"], [])
    assert outcome(path, recorded_data=True) == ("reproduced", [], [])


def test_noise_gives_no_alarm_also_in_a_moved_project(project, tmp_path):
    path = recorded(
        "import os, sys, tempfile, warnings, time, pandas as pd, ipywidgets, tqdm\nobject()",
        "warnings.warn('careful'); print(tempfile.mkdtemp())",
        "%time total = sum(range(1000))",
        "pd.DataFrame({'a': [1.5]}).style.highlight_max()",
        "display(ipywidgets.IntSlider(3)); display('x', display_id=True);",
        "for i in tqdm.tqdm(range(3)): print(i, flush=os.urandom(1)[0] < 128); time.sleep(0.04)",
        "import gzip\nwith gzip.open('a.gz', 'wt') as file: file.write('same')",
        tagged("print(time.time())", "unchecked"),
        "# NBVAL_IGNORE_OUTPUT\nprint(time.time())",
        tagged("1 / 0", "nbval-skip"),
        tagged("1 / 0", "raises-exception"),
    )
    shutil.copytree(project, tmp_path / "moved")
    result = modelnb.replay(tmp_path / "moved" / path)
    assert [cell.status for cell in result.cells] == ["same"] * 8 + ["unchecked"] * 3 + ["same"], result.describe()


def test_the_last_bits_are_close(project):
    path = recorded("print(0.1 + 0.2)")
    with editing(path) as notebook:
        notebook.cells[1].outputs[0].text = "0.3\n"
    result = modelnb.replay(path)
    assert (result.verdict, result.cells[1].status) == ("reproduced", "close")


def test_a_change_that_the_filter_hides_is_caught(project):
    show = "from IPython.display import HTML\nHTML('<b>same</b><script>{}</script>')"
    path = recorded(show.format(1))
    with editing(path) as notebook:
        notebook.cells[1].source = show.format(2)
    assert outcome(path) == ("differs", ["code"], [1])


def test_thread_counts_are_restored(project, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(os.cpu_count() + 1))
    path = recorded("import os; print(os.environ.get('OMP_NUM_THREADS'))")
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert outcome(path) == ("reproduced", [], [])


def test_blank_cells_and_later_edits_hide_no_change_of_data(project):
    for name in "ab":
        (project / f"{name}.csv").write_text("1")
    path = recorded("import glob\ntexts = [open(name).read() for name in glob.glob('*.csv')]\nprint('done')", "", "1")
    (project / "b.csv").rename(project / "c.csv")
    with editing(path) as notebook:
        del notebook.cells[2]
        notebook.cells[2].source = "1  # edited"
        notebook.cells.insert(1, tagged(" "))
    result = modelnb.replay(path)
    assert (result.verdict, result.causes, len(result.evidence)) == ("differs", ["data"], 2)


def test_an_output_that_is_gone_from_a_notebook_stripped_with_its_counts(project):
    path = recorded("x = 5", "if x > 3: print('alert')")
    with editing(path) as notebook:
        notebook.cells[1].source, notebook.cells[2].outputs = "x = 1", []
    assert outcome(path) == ("differs", ["code"], [2])


def test_a_later_cell_does_not_explain_an_earlier_one(project):
    path = recorded("x = 1", "print(x)", "import uuid; print(uuid.uuid4())")
    with editing(path) as notebook:
        notebook.cells[2].execution_count, notebook.cells[2].outputs[0].text = 7, "2\n"
    assert outcome(path) == ("differs", ["hidden-state", "nondeterminism"], [2, 3])
