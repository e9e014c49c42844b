import itertools

import modelnb
from support import write_notebook

from .measure import run, side_by_side


def bench_step():
    write_notebook("one.ipynb", "x = 1")
    write_notebook("long.ipynb", *(f"total_{n} = sum(range({n}))\nprint(total_{n})" for n in range(100)))
    numbers = itertools.count()
    for name, path in (("a new notebook", "new.ipynb"), ("100 cells", "long.ipynb")):
        with modelnb.turn(path) as turn:
            turn.open("What is x?")
            yield side_by_side(
                f"`turn step`, {name} / jupyter execute of one cell",
                lambda path=path: run("modelnb", "turn", "step", path, f"x = {next(numbers)}"),
                lambda: run("jupyter", "execute", "--kernel_name=python3", "one.ipynb"),
                0.15,
            )
