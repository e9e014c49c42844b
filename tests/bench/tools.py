import contextlib
import os
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import sqlalchemy

from kernels import kernel
from postgres import MISSING, PROGRAMS, Postgres

from .kernel import run
from .measure import side_by_side, timed

CALLS = 50
TRIVIAL = """
import modelnb

@modelnb.tool(effect="read")
def double(n: int) -> int:
    return 2 * n
"""
ORDERS = """
create table orders as
select n as id, 'region ' || n % 50 as region, date '2020-01-01' + n % 1500 as day,
    (n % 9999 / 100.0)::numeric(10, 2) as amount, n / 7::float8 as score
from generate_series(1, 1000000) n
"""


@contextlib.contextmanager
def configured_kernel(config):
    path = Path(".config/modelnb/config.toml").resolve()
    path.parent.mkdir(parents=True)
    path.write_text(config)
    with mock.patch.dict(os.environ, XDG_CONFIG_HOME=str(path.parents[1])), kernel() as started:
        yield started


def bench_call():
    Path("trivial.py").write_text(TRIVIAL)
    with configured_kernel(f'[tools]\nmodules = ["{Path.cwd()}/trivial.py"]\nrate = 1000000\n') as started:
        run(started, "import itertools; from modelnb_tools import double; numbers = itertools.count()")
        # No two results are equal, so each is written to the store.
        calls = f"for _ in range({CALLS}): double(next(numbers))"
        yield side_by_side(
            "a call to a trivial tool / a cell's round trip",
            lambda: run(started, calls) / CALLS,
            lambda: run(started, "1 + 1"),
            1.0,
            rounds=40,
        )


def bench_query():
    if not PROGRAMS:
        print(MISSING, file=sys.stderr)
        return
    with Postgres() as server, configured_kernel(f'[databases.warehouse]\nurl = "{server.url()}"\n') as started:
        server.run(ORDERS)
        engine = sqlalchemy.create_engine(server.url().replace("postgresql:", "postgresql+psycopg:"))
        run(started, "from modelnb_tools import sql")
        yield side_by_side(
            "a million-row query / pandas.read_sql",
            lambda: run(started, "assert len(sql('warehouse', 'select * from orders')) == 10**6"),
            lambda: timed(lambda: pd.read_sql("select * from orders", engine)),
            1.5,
            rounds=3,
        )
        engine.dispose()
