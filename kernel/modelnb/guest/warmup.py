"""What the fork server does once for all its forks. None of it may show in a notebook's outputs."""

from __future__ import annotations

import contextlib
import importlib
import io
import random
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any

_LOADED_BY_A_KERNEL = (
    "IPython.core.debugger IPython.core.magics.packaging IPython.core.pylabtools IPython.extensions.storemagic "
    "faulthandler getpass ipykernel.subshell_manager tornado.platform.asyncio zmq.eventloop.zmqstream"
)


def warm_up(shell: Any, seeding: str, libraries: Sequence[str]) -> str | None:
    """Import the libraries. Return the reason if a fork would then not give what a cold start gives."""
    printed = io.StringIO()
    # Libraries look for `get_ipython` as they load, and draw their seeds from the header's stand-in.
    with shell.builtin_trap, contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        exec(seeding, {})
        before = _random_states()
        for library in libraries:
            importlib.import_module(library)
        if _random_states() != before:
            return "a library draws random numbers as it loads"
        if printed.getvalue():
            return "a library prints as it loads"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _use_once(shell)
    if "matplotlib_inline.backend_inline" in sys.modules:
        return "a library starts matplotlib's backend as it loads"
    return "a library starts a thread as it loads" if threading.active_count() > 1 else None


def _random_states() -> str:
    numpy_random = sys.modules.get("numpy.random")
    state = numpy_random.get_state() if numpy_random else None
    return repr([random.getstate(), state and (state[1].tobytes(), state[2:])])


def _use_once(shell: Any) -> None:
    """Use the libraries once, as they load much on first use. pyplot's backend must start when a cold one would."""
    for module in _LOADED_BY_A_KERNEL.split():
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    shell.transform_cell("x = 1")
    shell.find_line_magic("pip")
    pandas = sys.modules.get("pandas")
    if pandas is not None:
        table = pandas.read_csv(io.StringIO("a,b,c\nx,1.5,2020-01-01\ny,2.5,2020-01-02\n"), parse_dates=["c"])
        totals = table[table["a"] != "z"].groupby("a")["b"].sum().sort_values()
        for shown in (table, totals):
            shell.display_formatter.format(shown)
    if "matplotlib.pyplot" in sys.modules:
        canvas = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg
        figure = sys.modules["matplotlib.figure"].Figure()
        axes = figure.subplots()
        axes.plot([1, 2])
        axes.bar(["a"], [1])
        if pandas is not None:
            importlib.import_module("pandas.plotting._matplotlib")
        canvas(figure).print_figure(io.BytesIO(), format="png", bbox_inches="tight")
