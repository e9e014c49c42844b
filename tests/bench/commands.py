import runpy
from pathlib import Path

from scripted import ScriptedModel
from support import answer, flags, python

from .measure import run, side_by_side

SAMPLE = Path(__file__).parents[2] / "notebooks/sample_sales.py"
THREE_STEPS = [
    "The plan.\n" + python("emea = df[df['region'] == 'EMEA']\nemea.head()"),
    python("totals = emea.groupby('category')['revenue'].sum()\ntotals"),
    python("best = totals.idxmax()\nprint(best)"),
    answer("{{ best }} sold best, with {{ totals[best]:,.2f }}."),
]


def bench_help():
    yield side_by_side(
        "modelnb --help / papermill --help", lambda: run("modelnb", "--help"), lambda: run("papermill", "--help"), 0.5
    )


def bench_ask():
    runpy.run_path(str(SAMPLE))["write"](Path("sales.csv"))

    def ask():
        Path("report.ipynb").unlink(missing_ok=True)
        with ScriptedModel(THREE_STEPS) as model:
            return run("modelnb", "ask", "Which sold best?", "--data", "sales.csv", "-o", "report.ipynb", *flags(model))

    def stock():
        return run("jupyter", "execute", "--kernel_name=python3", "report.ipynb")

    yield side_by_side("three-step ask with proof / jupyter execute", ask, stock, 2.5)
