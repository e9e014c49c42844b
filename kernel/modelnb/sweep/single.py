"""Gives one run of a notebook other parameters, exactly as a sweep gives them to each of its runs."""

from collections.abc import Mapping

from modelnb.notebook.cells import Notebook

from . import grid, overrides, template, values


def with_parameters(given: Mapping[str, object], notebook: Notebook) -> tuple[Notebook, list[str]]:
    """Return a copy of the notebook that runs with the `given` values, and the notes on them."""
    if not given:
        return notebook, []
    [row] = grid.runs(None, values.declared(notebook), {name: [value] for name, value in given.items()})
    notes = overrides.check(notebook, row)
    return template.for_run(notebook, row), notes
