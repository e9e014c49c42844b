"""What tests of sweeps share."""

import csv
from pathlib import Path

import nbformat

import modelnb
from shortcuts import made_once
from support import answer, ask, fence, python, read, shown, write_notebook


def parameterised(defaults, *cells, path="report.ipynb"):
    return write_notebook(path, nbformat.v4.new_code_cell(defaults, metadata={"tags": ["parameters"]}), *cells)


def sales_report(tmp_path):
    made_once(_ask_for_sales_report, tmp_path)
    return Path("report.ipynb")


def _ask_for_sales_report():
    step = python(
        'totals = df[df["region"] == region].groupby("category")["amount"].sum()\n'
        'best = totals.idxmax()\ntotals.to_csv("outputs/totals.csv")\ntotals.plot.bar();'
    )
    replies = [fence("parameters", 'region = "EMEA"') + "\n" + step, answer("{{ best }}: {{ totals.max():,.0f }}")]
    ask(replies, data="sales.csv", proof="always")


def sweep(grid, path="report.ipynb", output="out", **options):
    return modelnb.batch(path, grid, output=output, **{"jobs": 1, **options})


def printed(result):
    return [shown(read(run.notebook).cells[-1].outputs) for run in result.runs]


def summary(folder="out"):
    with open(Path(folder, "summary.csv"), newline="") as file:
        return list(csv.DictReader(file))
