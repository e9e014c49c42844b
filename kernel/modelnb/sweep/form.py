"""A form for a notebook's parameters. Its button runs the notebook in the sandbox, and shows the result."""

import contextlib
import html
import os
import sys
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ipywidgets
from IPython.core.getipython import get_ipython

from modelnb.config import Settings
from modelnb.errors import Error
from modelnb.notebook import file
from modelnb.tools.toolbox import FORM_TOOL

from . import values
from .form_runs import FormRuns
from .results import RunResult


class _HostRuns:
    """Asks the host for each run. In our kernel's sandbox, the user's grants, tools and package index are hidden."""

    def __init__(self, path: Path, settings: Settings, data: Sequence[Path]) -> None:
        shell: Any = get_ipython()
        self._notebook, *self._data = (os.path.relpath(each, shell.starting_dir) for each in (path, *data))
        # The settings in here are the defaults, so any other limit is the caller's choice.
        self._cell_timeout = None if settings.cell_timeout == Settings().cell_timeout else settings.cell_timeout

    def run(self, given: Mapping[str, object]) -> dict[str, Any]:
        tools = sys.modules["modelnb_tools"]
        try:
            return dict(getattr(tools, FORM_TOOL)(self._notebook, repr(given), self._data, self._cell_timeout))
        except tools.ToolError as error:
            raise Error("form-failed", str(error).removeprefix(f"{FORM_TOOL}: ")) from None

    def close(self) -> None:
        pass


class Form(ipywidgets.VBox):  # type: ignore[misc]
    """The widget. `fields` has a widget for each parameter, and `result` is the last run."""

    def __init__(self, path: Path, settings: Settings, data: Sequence[Path]) -> None:
        self._declared = values.declared(file.read(path))
        self._runs = (_HostRuns if "modelnb_tools" in sys.modules else FormRuns)(path, settings, data)
        self._stop = weakref.finalize(self, self._runs.close)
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
            result = self._runs.run(chosen)
            self.output.outputs = tuple(result.pop("outputs"))
            self.result = RunResult(chosen, **result)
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
