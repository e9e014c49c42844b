"""What the audit adds to a turn in which it finds nothing."""

import os
import runpy
from pathlib import Path
from unittest import mock

from scripted import ScriptedModel
from support import answer, flags, python, read, roles

from .commands import SAMPLE, THREE_STEPS
from .measure import run, side_by_side
from .tables import write_orders

JOIN_AND_GROUP = [
    python("prices = df.groupby('product', as_index=False)['amount'].mean()\njoined = df.merge(prices, on='product')"),
    python("totals = joined.groupby(['region', 'product'])['amount_x'].sum()\ntotals"),
    answer("{{ totals.sum():,.2f }} in all."),
]


def with_and_without(name, replies, data, rounds):
    def ask(audit):
        Path("report.ipynb").unlink(missing_ok=True)
        with ScriptedModel(replies) as model, mock.patch.dict(os.environ, MODELNB_AUDIT=audit):
            seconds = run("modelnb", "ask", "How much?", "--data", data, "-o", "report.ipynb", *flags(model))
        assert "findings" not in roles(read("report.ipynb"))
        return seconds

    return side_by_side(name, lambda: ask("true"), lambda: ask("false"), 1.2, rounds)


def bench_turn():
    runpy.run_path(str(SAMPLE))["write"](Path("sales.csv"))
    yield with_and_without("three-step ask, audited / not audited", THREE_STEPS, "sales.csv", 7)
    write_orders()
    yield with_and_without("a join and a grouping on 100 MB, audited / not audited", JOIN_AND_GROUP, "orders.csv", 7)
