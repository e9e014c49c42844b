"""A form for a notebook's parameters. Its button runs the notebook in the sandbox, and shows the result."""

import contextlib
import html
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ipywidgets

from modelnb.config import Settings
from modelnb.errors import Error
from modelnb.notebook import file
from modelnb.notebook.cells import Notebook, Output, code_cells, role_of
from modelnb.proof import origin, run_setup
from modelnb.sandbox.private import private_folder
from modelnb.waiting import wait_for

from . import overrides, template, values
from .results import RunResult, values_in
from .worker import Worker


class Form(ipywidgets.VBox):  # type: ignore[misc]
    """The widget. `fields` has a widget for each parameter, and `result` is the last run."""

    def __init__(self, path: Path, settings: Settings, data: Sequence[Path]) -> None:
        notebook = self._notebook = file.read(path)
        self._declared = values.declared(notebook)
        setup = origin.setup_for(path, notebook, settings, data)
        template.prepare(notebook, settings.seed)
        setup = run_setup.as_recorded(setup, notebook, lambda text: None)
        self._worker = Worker(setup, notebook)
        self._stop = weakref.finalize(self, self._worker.close)
        self.result: RunResult | None = None
        self.fields = {name: _field(each) for name, each in self._declared.items() if each.plain}
        self._initial = {name: field.value for name, field in self.fields.items()}
        self.button = ipywidgets.Button(description="Run", button_style="primary")
        self.button.on_click(lambda _: self.run())
        self._status, self.output = ipywidgets.HTML(), ipywidgets.Output()
        super().__init__([*self.fields.values(), ipywidgets.HBox([self.button, self._status]), self.output])

    def run(self) -> RunResult:
        """Run with the values that the form holds."""
        given = {name: field.value for name, field in self.fields.items() if field.value != self._initial[name]}
        self.button.disabled, self._status.value, self.output.outputs = True, "Running…", ()
        try:
            chosen = values.typed(given, self._declared)
            overrides.check(self._notebook, chosen)
            with private_folder() as folder:
                outcome = wait_for(self._worker.run(chosen, folder))
            self.output.outputs = tuple(_shown(outcome.notebook))
            details = {"seconds": outcome.seconds, "error": outcome.error or None, **values_in(outcome.notebook)}
            self.result = RunResult(chosen, outcome.status, **details)
        except Error as error:
            self.result = RunResult(given, "not-run", error=error.message)
        finally:
            self.button.disabled, self._status.value = False, ""
        self._status.value = html.escape(self.result.error or f"{self.result.seconds:.1f} s")
        return self.result

    def close(self) -> None:
        with contextlib.suppress(AttributeError):
            self._stop()
        super().close()


def _field(parameter: values.Parameter) -> Any:
    default = parameter.default
    kinds = {bool: ipywidgets.Checkbox, int: ipywidgets.IntText, float: ipywidgets.FloatText, str: ipywidgets.Text}
    # A browser's numbers have 53 bits.
    kind = None if isinstance(default, int) and abs(default) > 2**53 else kinds.get(type(default))
    if kind is None:
        kind, default = ipywidgets.Text, "" if default is None else repr(default)
    return kind(value=default, description=parameter.name, style={"description_width": "10em"})


def _shown(notebook: Notebook) -> list[Output]:
    """Return the answers and figures. For a notebook without an answer, add all that its last cell shows."""
    cells = [cell for _, cell in code_cells(notebook) if cell["outputs"]]
    whole = [cell for cell in cells if role_of(cell) == "answer"] or cells[-1:]
    return [
        output
        for cell in cells
        for output in cell["outputs"]
        if output["output_type"] != "error"
        if cell in whole or any(kind.startswith(("image/", "application/vnd.")) for kind in output.get("data", {}))
        if "application/vnd.jupyter.widget-view+json" not in output.get("data", {})
    ]
