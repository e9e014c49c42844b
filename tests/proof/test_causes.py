"""Planted changes give the right verdict and cause, and harmless ones give no alarm."""

import os
import platform
import re
import shutil
import typing
from pathlib import Path

import nbclient
import nbformat
import pytest

import modelnb
from modelnb.notebook import edits, header
from modelnb.notebook.cells import new_cell
from modelnb.proof.evidence import Evidence, describe
from modelnb.proof.result import Cause
from shortcuts import made_once, new_cache
from support import answer, ask, editing, files_apart, python, write_notebook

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


def inherited(*sources, version):
    """A notebook that was never recorded, whose cells ran without an error and out of order."""
    cells = [nbformat.v4.new_code_cell(source, execution_count=9 - place) for place, source in enumerate(sources)]
    return write_notebook("a.ipynb", *cells, language_info={"name": "python", "version": version})


TABLE = "import pandas as pd\ndf = pd.DataFrame({'a': [1]})\n"


@pytest.mark.parametrize(
    ("source", "cause", "words"),
    [
        ("print 'a'", "environment", "is Python 2.*Convert the code to Python 3"),
        ("import urllib2", "environment", "is Python 2.*Convert the code to Python 3"),
        (TABLE + "df.append(df)", "environment", "`append` is gone since pandas 2.0.*`pd.concat`.*`pandas<2.0`"),
        (TABLE + "df.order", "hidden-state", "not from one run from the top.*Restart"),
        ("from numpy import asscalar", "environment", "something that numpy .* lacks.*Change the call"),
        ("1 + 'a'", "unknown", "Nothing.*`modelnb record`"),
        ("int(input())", "code", r"`input\(\)` waits.* tagged `parameters`"),
        ("total", "hidden-state", "`total` is set only further down, in cell 2.*Move that cell up"),
        ("import absent", "environment", "A package is missing.*`%pip install`"),
        ("f(", "code", "not valid Python.*Mend"),
    ],
)
def test_an_error_gives_its_own_cause_and_cure_whatever_the_order_of_the_stored_run(project, source, cause, words):
    result = modelnb.replay(inherited(source, "total = 1", version=platform.python_version()))
    assert (result.verdict, result.causes) == ("failed", [cause]), result.describe()
    assert re.search(words, result.evidence[-1]), result.describe()


def test_an_earlier_difference_does_not_hide_why_the_run_fails(project):
    result = modelnb.replay(inherited("print(1 / 2)", "print(xrange(3))", version="2.7.18"))
    assert "Python 2.7.18" in result.evidence[-2] and "Convert the code" in result.evidence[-1]


def test_a_changed_time_zone_is_a_cause_only_if_the_recorded_one_gives_the_result(project, monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    path = recorded("import time\nprint(time.ctime(0))")
    monkeypatch.setenv("TZ", "UTC")
    result = modelnb.replay(path)
    assert result.causes == ["platform"] and "Run `TZ=JST-9 modelnb replay`" in result.evidence[0]
    with editing(path) as notebook:
        notebook.cells[1].outputs[0].text = "never\n"
    assert outcome(path) == ("differs", ["unknown"], [1])


def test_a_changed_locale(project, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    path = recorded("import locale\nprint(locale.setlocale(locale.LC_TIME, ''))")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    result = modelnb.replay(path)
    assert result.causes == ["platform"] and "Run `LC_ALL=C modelnb replay`" in result.evidence[0]


def test_a_cell_that_ran_before_there_was_a_seed(project):
    path = write_notebook("a.ipynb", "import random\nprint(random.random())")
    with editing(path) as notebook:
        nbclient.NotebookClient(notebook, kernel_name="python3").execute()
    assert "no header, so nothing seeds" in modelnb.replay(path).evidence[0]
    with editing(path) as notebook:
        edits.apply(notebook, [header.edit_for(notebook, 0)])
    result = modelnb.replay(path)
    assert result.causes == ["nondeterminism"] and "ran before the header had set one. Restart" in result.evidence[0]
    with editing(path) as notebook:
        notebook.cells[1].source = "print(1)"
    assert outcome(path) == ("differs", ["unknown"], [1])


def test_workers_that_an_old_header_does_not_seed_and_the_cure(project):
    old = nbformat.from_dict(new_cell("header", 0, header.render(header.Header(seed=0, seed_workers=False))))
    draws = "import joblib, numpy as np\njoblib.Parallel(2)(joblib.delayed(lambda: np.random.rand())() for _ in 'ab')"
    result = modelnb.replay(path := recorded(old, draws))
    assert result.causes == ["nondeterminism"] and "`seed-workers = true`" in result.evidence[0]
    path.write_text(path.read_text().replace("seed-workers = false", "seed-workers = true"))
    modelnb.record(path, in_place=True)
    assert outcome(path) == ("reproduced", [], [])


@pytest.mark.parametrize("cause", typing.get_args(Cause))
def test_each_cause_ends_with_a_cure_however_long_its_evidence(cause):
    many = [Evidence("data", "Gone.", "Put it back.")] * 30
    *before, last = describe([*many, Evidence(cause, "Seen.")])
    assert before[-1] == "And 24 more. Put it back." and re.fullmatch(r"Seen\. [A-Z].{30,}\.", last)


def test_a_draw_that_only_the_live_kernel_made_is_hidden_state_and_not_a_late_seed(project):
    # A clean run gets no dot-file of outputs/.
    extra = "import os, random\nif os.path.exists('outputs/.mark'): random.random()\nprint(random.random())"
    (project / "outputs").mkdir()
    (project / "outputs/.mark").touch()
    result, _, _ = ask([python(extra), answer("Done."), python(extra), answer("Done.")])
    assert (result.verdict, result.causes) == ("differs", ["hidden-state"])


def test_an_input_that_a_record_of_format_1_could_not_see_is_named_but_no_change(project):
    (project / "in").mkdir()
    (project / "far.txt").write_text("1")
    (project / "where.txt").write_text(str(project / "far.txt"))
    path = recorded(
        "import glob\ntexts = [open(name).read() for name in [open('where.txt').read(), *glob.glob('in/*')]]"
    )
    with editing(path) as notebook:
        record = notebook.metadata.modelnb
        record.files = [each for each in files_apart(notebook) if "far" not in each["path"]]
    assert outcome(path) == ("differs", ["data"], [])
    with editing(path) as notebook:
        del notebook.metadata.modelnb.platform["timezone"]
    result = modelnb.replay(path)
    assert result.verdict == "reproduced" and "no hash of far.txt" in " ".join(result.notes)
    (project / "in/new.txt").write_text("1")
    assert outcome(path) == ("differs", ["data"], [])
