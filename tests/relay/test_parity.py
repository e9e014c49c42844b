import re

import nbclient
import papermill
import pytest

from support import editing, read, write_notebook

NOTEBOOKS = {
    "language": [
        "print('naïve ☃'); 6 * 7",
        "import sys; print('warned', file=sys.stderr)",
        "_, In[1], __name__",
        "def f(x):\n    return 1 / x\nf(0)",
        "def broken(:",
        "import asyncio\nawait asyncio.sleep(0, 'woke')",
        "!echo shell; exit 2",
        "lines = !echo a; echo b\nlines",
        "%%bash\necho bash",
        "%%capture caught\nprint('hidden')",
        "caught.stdout",
        "%who str int",
        "%nonsense",
        "input()",
        "import logging; logging.warning('logged')",
        "import helper; helper.VALUE, open('data.csv').read()",
        "import random; random.seed(1); random.random()",
        "for n in range(3000): print(n)",
    ],
    "displays": [
        "from IPython.display import *\nhandle = display(Markdown('**one**'), display_id=True)",
        "handle.update(Markdown('**two**'))",
        "print('gone'); clear_output(); print('kept')",
        "display(HTML('<b>bold</b>'), Math(r'\\frac{1}{2}'), JSON({'a': [1]}))",
        "import pandas as pd\ndf = pd.read_csv('data.csv'); df['b'].describe()",
        "import matplotlib.pyplot as plt\nplt.plot(df['a'], df['b']);",
        "import ipywidgets; ipywidgets.IntSlider(3)",
    ],
}


def with_nbclient(name):
    """This is what `jupyter execute` runs."""
    return nbclient.NotebookClient(read("in.ipynb"), kernel_name=name, allow_errors=True).execute(), False


def with_papermill(name):
    """Papermill runs past an error that is tagged, but still reports it."""
    try:
        papermill.execute_notebook("in.ipynb", f"{name}.ipynb", kernel_name=name, progress_bar=False)
    except papermill.PapermillExecutionError:
        return read(f"{name}.ipynb"), True
    return read(f"{name}.ipynb"), False


def comparable(cell):
    """Where a stream is cut into messages depends on timing, and a widget's id is random."""
    outputs = []
    for output in cell.outputs:
        if outputs and "name" in output and outputs[-1].get("name") == output.name:
            outputs[-1].text += output.text
        else:
            outputs.append(output)
    return cell.execution_count, re.sub(r"'model_id': '\w+'", "'model_id'", repr(outputs))


@pytest.mark.parametrize("notebook", NOTEBOOKS)
@pytest.mark.parametrize("client", [with_nbclient, with_papermill])
def test_outputs_are_those_of_the_stock_kernel(project, tmp_path, monkeypatch, client, notebook):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    # Tracebacks shorten a path under the home folder, and the sandbox has a home of its own.
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    # Under this variable, a stock kernel stops capturing what subprocesses print.
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    (project / "data.csv").write_text("a,b\n1,2.5\n2,4\n")
    (project / "helper.py").write_text("VALUE = 5")
    path = write_notebook("in.ipynb", *NOTEBOOKS[notebook], language_info={"name": "python"})
    with editing(path) as written:
        for cell in written.cells:
            cell.metadata.tags = ["raises-exception"]
    results = {}
    for name in ("modelnb", "python3"):
        done, has_reported = client(name)
        assert has_reported == ((client, notebook) == (with_papermill, "language"))
        results[name] = [comparable(cell) for cell in done.cells if cell.cell_type == "code"]
    assert results["modelnb"] == results["python3"]
    assert results["modelnb"][-1][0] == len(NOTEBOOKS[notebook])
