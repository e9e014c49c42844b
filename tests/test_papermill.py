"""papermill as it is, on a notebook that a model wrote."""

from concurrent.futures import ThreadPoolExecutor

import nbformat
import papermill
import pytest
from nbformat.v4 import new_code_cell

import modelnb
from modelnb.notebook.answer import text_in
from modelnb.notebook.cells import KERNELSPEC
from shortcuts import made_once
from support import answer, ask, cells, command, fence, python, read, shown, write_notebook

STEP = """\
import csv, os
total = sum(float(row["amount"]) for row in csv.DictReader(open("sales.csv")) if row["region"] == region)
os.makedirs("outputs", exist_ok=True)
with open(f"outputs/{region}.txt", "w") as file:
    file.write(str(total))"""


def ask_for_report():
    first = fence("parameters", 'region = "EMEA"') + "\n" + python(STEP)
    ask([first, answer("{{ region }} sold {{ total }}.")], proof="always")


@pytest.fixture
def report(sales, tmp_path):
    made_once(ask_for_report, tmp_path)
    return "report.ipynb"


@pytest.fixture
def echo(project):
    defaults = new_code_cell("n = 0", metadata={"tags": ["parameters"]})
    return write_notebook("echo.ipynb", defaults, "print(n * 10)", kernelspec=KERNELSPEC)


@pytest.mark.xdist_group("papermill report")
@pytest.mark.parametrize("kernel", ["modelnb", "python3"])
def test_the_answer_is_filled_in_from_the_new_run(report, kernel):
    notebook = papermill.execute_notebook(report, "out.ipynb", {"region": "APAC"}, kernel_name=kernel)
    text = text_in(cells(notebook, "answer")[0].outputs)
    assert text == "APAC sold 99.0."
    result = modelnb.replay("out.ipynb")
    assert result.verdict == "reproduced" and "only its stored outputs" in result.notes[-1]


@pytest.mark.xdist_group("papermill report")
def test_help_notebook_lists_the_parameters(report):
    assert 'region: Unknown type (default "EMEA")' in command("--help-notebook", report, program="papermill").stdout


def test_stdout_holds_only_the_notebook(echo):
    done = command(echo, "-", "-p", "n", "4", program="papermill")
    assert shown(nbformat.reads(done.stdout, 4).cells[-1].outputs).strip() == "40"


def test_eight_runs_at_once_each_have_their_own_result(echo):
    def run(n):
        engine = ["--engine", "modelnb"] * (n % 2)
        return command(echo, f"{n}.ipynb", "-p", "n", n, "--start-timeout", 300, *engine, program="papermill")

    with ThreadPoolExecutor(8) as pool:
        for n, done in enumerate(pool.map(run, range(8))):
            assert done.returncode == 0, done.stderr
            assert shown(read(f"{n}.ipynb").cells[-1].outputs).strip() == str(n * 10)
