"""What outputs stand for and don't show, in real kernels: whole tables, widgets, and the log's times."""

import shutil
from pathlib import Path

import pytest

import modelnb
from support import answer, ask, editing, python, read, write_notebook

# Each cell shows `value` only in a part that is left out.
SETUP = """import logging, sys
import duckdb, ipywidgets, numpy as np, pandas as pd, polars as pl
value = 0.25
numbers = np.arange(2000) / 7
numbers[500] = value
word = f"{value:.3f}"
frame = pd.DataFrame({"a": numbers, "b": "x"})"""
TABLES = {
    "frame": "frame",
    "printed": "print(f'Result:\\n{frame}')",
    "series": "frame.a",
    "index": "pd.Index(numbers)",
    "labels": "pd.Series(0, index=numbers)",
    "wide": "pd.DataFrame([numbers])",
    "long cell": "pd.DataFrame({'text': ['x' * 80 + word]})",
    "nullable": "frame.convert_dtypes()",
    "category": "pd.Categorical([word if n == 500 else 'a' for n in range(999)] + ['0.250', '0.500'])",
    "unused category": "pd.Series(['a'], dtype=pd.CategoricalDtype([*'abcdefghij', word, *'klmnopqrst']))",
    "dates": "pd.Series(pd.to_datetime((numbers * 100).round(), unit='D', utc=True))",
    "styler": "with pd.option_context('styler.render.max_rows', 5):\n    display(frame.style)",
    "array": "numbers",
    "printed array": "print(numbers.reshape(40, 50))",
    "masked array": "np.ma.masked_equal(np.tile(numbers, 3) * (np.arange(6000) // 2000 == 1), 1)",
    "printed masked array": "print(np.ma.masked_equal(np.roll(numbers, 500), 1))",
    "nested": "{'first': frame, 'second': [frame.b]}",
    "list": "numbers[::-1].tolist()",
    "polars": "pl.DataFrame({'a': numbers})",
    "printed polars": "print(pl.Series(numbers))",
    "changed later": "shown = frame.copy()\nprint(shown)\nshown['a'] = 0",
}
WIDGETS = {
    "output": "out = ipywidgets.Output()\nwith out:\n    print(word)\nout",
    "interact": "_ = ipywidgets.interact(lambda x=1: print(word))",
    "raises": "_ = ipywidgets.interact(lambda x=1: 1 / (float(word) - 0.5) and None)",
    "filled later": "later = ipywidgets.HTML()\nipywidgets.VBox([later])",
    "appended": (
        "grown = ipywidgets.Output()\ngrown.append_display_data(pd.DataFrame({'text': ['x' * 80 + word]}))\n"
        "grown.append_stdout('done')\ngrown"
    ),
    "table inside": "inner = ipywidgets.Output()\ndisplay(inner)\nwith inner:\n    display(frame)",
}
STEADY = {
    "fills": "later.value = word",
    "never shown": "text = str(frame)\nprint('Loading... 3 of 4')",
    "log": "logging.basicConfig(format='%(asctime)s %(message)s')\nlogging.warning('2024-01-02 10:00:01,123 is due')",
    "log to stdout": (
        "handler = logging.StreamHandler(sys.stdout)\n"
        "handler.setFormatter(logging.Formatter('%(name)s [%(asctime)s.%(msecs)03d] %(message)s', '%H:%M:%S'))\n"
        "logging.getLogger('own').addHandler(handler)\nlogging.getLogger('own').error('done')"
    ),
    "tqdm": "from tqdm.notebook import tqdm\nfor _ in tqdm(range(3)):\n    pass",
    "progress": (
        "db = duckdb.connect()\ndb.sql('set enable_progress_bar = true')\n"
        "db.sql(f'set progress_bar_time = {0 if value == 0.25 else 99999}')\n"
        "db.sql('select sum(range) from range(30000000)').fetchall()"
    ),
}
UNCHECKED = {
    "relation": "duckdb.sql('select * from frame')",
    "own text": "print(frame.to_string(max_rows=6, show_dimensions=True))",
    "text rows": "print(pd.DataFrame({'a': 'x'}, index=['k'] * 99).to_string(max_rows=4))",
    "own html": "from IPython.display import HTML\nHTML(pd.DataFrame({'text': ['x' * 80 + word]})._repr_html_())",
    "sparse": "import scipy.sparse\nprint(scipy.sparse.csr_matrix(numbers))",
    "arrow": "import pyarrow\nprint(pyarrow.array(numbers))",
    "arrow flags": "pyarrow.table({'a': numbers > 0.3})",
    "objects": "class Row:\n    __str__ = lambda row: 'row'\npd.Series([Row()] * 99)",
    "too large": "np.zeros(5_000_000)",
    "always raises": "_ = ipywidgets.interact(lambda x=1: 1 / 0)",
    "database": "with duckdb.connect('outputs/a.duckdb') as file:\n    file.sql('create table t as select 1')",
}
CELLS = TABLES | WIDGETS | STEADY | UNCHECKED


@pytest.fixture(scope="module")
def recordings():
    return []


@pytest.fixture
def recorded(project, recordings, tmp_path):
    if not recordings:
        modelnb.record(write_notebook("plain.ipynb", SETUP, *CELLS.values()), output="a.ipynb")
        recordings.append(shutil.copy("a.ipynb", tmp_path))
    return shutil.copy(recordings[0], "a.ipynb")


def statuses(path, value="0.25", stripped=False):
    with editing(path) as notebook:
        notebook.cells[1].source = SETUP.replace("value = 0.25", f"value = {value}")
        for cell in notebook.cells if stripped else ():
            cell.outputs, cell.execution_count = [], None
    result = modelnb.replay(path)
    return result, dict(zip(CELLS, (cell.status for cell in result.cells[2:]), strict=True))


def expected(tables, widgets):
    statuses = (TABLES, tables), (WIDGETS, widgets), (STEADY, "same"), (UNCHECKED, "unchecked")
    return {name: status for names, status in statuses for name in names}


@pytest.mark.parametrize("stripped", [False, True])
def test_a_change_that_no_output_shows_differs(recorded, stripped):
    result, found = statuses(recorded, "0.5", stripped)
    assert found == expected("differs", "differs")
    assert result.verdict == "differs" and "a part that its output leaves out" in result.describe()


def test_rounding_is_close_and_the_rest_is_named(recorded):
    result, found = statuses(recorded, "0.25 + 1e-12", stripped=True)
    exact = dict.fromkeys(("long cell", "category", "unused category", "dates"), "same")
    assert found == expected("close", "same") | exact | {"table inside": "close", "progress": "same"}
    assert result.verdict == "reproduced" and "only a part could be compared" in result.reason
    details = " ".join(cell.detail for cell in result.cells)
    for words in ("is abbreviated", "too large", "ZeroDivisionError", "outputs/a.duckdb is unchecked"):
        assert words in details


def test_a_new_warning_hides_no_change_in_a_stripped_notebook(project):
    setup = "import warnings, numpy as np\nvalue = 0"
    shows = "if value:\n    warnings.warn('new')\nnp.insert(np.zeros(2000), 500, value)"
    modelnb.record(write_notebook("a.ipynb", setup, shows), output="b.ipynb")
    with editing("b.ipynb") as notebook:
        notebook.cells[1].source = setup.replace("0", "1")
        notebook.cells[2].outputs, notebook.cells[2].execution_count = [], None
    assert modelnb.replay("b.ipynb").cells[2].status == "differs"


def test_outputs_without_digests_are_not_called_the_same(recorded):
    """As a stock kernel saves them."""
    with editing(recorded) as notebook:
        del notebook.metadata["modelnb"]
        for output in (output for cell in notebook.cells for output in cell.outputs if "metadata" in output):
            output.metadata = {}
    result, found = statuses(recorded, "0.5")
    assert found == expected("unchecked", "unchecked") | {"tqdm": "unchecked", "database": "same"}
    assert "`modelnb record` stores one" in result.describe()


def test_the_digests_are_small(recorded):
    assert all(len(str(entry)) < 450 for entry in read(recorded).metadata.modelnb.cells)
    assert "modelnb_unsaved" not in Path(recorded).read_text()


@pytest.mark.parametrize("shows", ["print(frame)", "None"])
def test_the_proof_sees_a_hidden_row(project, shows):
    step = "import os, pandas as pd\nframe = pd.DataFrame({'a': range(1000)})\n"
    step += "frame.loc[500, 'a'] = int(os.urandom(6).hex(), 16)"
    replies = [python(f"{step}\n{shows}"), answer("{{ frame }}" if shows == "None" else "It is done.")]
    result, _, _ = ask(replies, max_steps=1)
    assert result.verdict == "differs"


def test_a_time_that_is_data_differs(project):
    setup = "import datetime, logging\nlogging.basicConfig(format='%(asctime)s %(message)s')"
    now = "datetime.datetime.now().isoformat(' ', 'milliseconds').replace('.', ',')"
    cells = [f"logging.warning({now})", f"import sys\nlogging.warning('a')\nprint({now}, 'b', file=sys.stderr)"]
    modelnb.record(write_notebook("a.ipynb", setup, *cells), output="b.ipynb")
    assert [cell.status for cell in modelnb.replay("b.ipynb").cells[2:]] == ["differs"] * 2
