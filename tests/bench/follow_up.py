import random
import statistics
from pathlib import Path

from scripted import ScriptedModel
from support import answer, flags, python

from .measure import Row, run

# Sleeping stands for work whose time is the same on any machine.
FIRST = [
    python("import time\nimport pandas as pd\nsales = pd.read_csv('sales.csv')\ntime.sleep(4)\nlen(sales)"),
    python("import numpy as np\nslope, level = np.polyfit(sales['price'], sales['units'], 1)\ntime.sleep(6)"),
    answer("Each step in price changes the units by {{ slope:.3f }}."),
]
FOLLOW_UP = [
    "```parameters\nprice = 20\n```\n" + python("expected = level + slope * price"),
    answer("At a price of {{ price }}, expect {{ expected:.1f }} units."),
]


def bench_follow_up():
    draw = random.Random(0).randint
    Path("sales.csv").write_text("price,units\n" + "".join(f"{draw(5, 40)},{draw(0, 99)}\n" for _ in range(10_000)))

    def ask(replies):
        with ScriptedModel(replies) as model:
            return run("modelnb", "ask", "How does the price matter?", "-o", "report.ipynb", *flags(model))

    def both():
        Path("report.ipynb").unlink(missing_ok=True)
        try:
            return ask(FIRST), ask(FOLLOW_UP)
        finally:
            run("modelnb", "cache", "prune", "--kernels")

    first, follow_up = map(statistics.median, zip(*(both() for _ in range(3)), strict=True))
    yield Row("follow-up with its proof / first turn, 10 s of steps", follow_up, first, 0.2)
