"""A door's notebook and its kernel, kept in step: adding cells and parameters, and asking about the variables."""

import contextlib
import itertools
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from modelnb import pins
from modelnb.config import Settings
from modelnb.events import Notice
from modelnb.files import digest
from modelnb.notebook import header, helper_source, parameters
from modelnb.notebook.cells import Cell, Notebook, Role, code_cells, new_cell
from modelnb.notebook.edits import Edit, Insert, Replace
from modelnb.proof import run_edits
from modelnb.sanitize import clean_markdown
from modelnb.subkernel.kernel import CellRun, GuestError

from .door import Door

_MAX_TRACKED_CELLS = 500


class LiveNotebook:
    def __init__(self, door: Door, settings: Settings) -> None:
        self.door = door
        self.settings = settings
        self.live = door.live
        self.state = door.state
        self.document = door.notebook
        self.runs = door.runs

    @property
    def parameters(self) -> dict[str, object]:
        return parameters.values_of(self.document)

    def notify(self, text: str, *, is_told_to_author: bool = False) -> None:
        self.door.show(Notice(text, is_told_to_author))

    def as_run(self) -> Notebook:
        """Return a copy of the notebook whose cells have the outputs that they last gave in this kernel."""
        cells = [
            cell | {"outputs": self.runs[cell["id"]][1].outputs} if cell["id"] in self.runs else cell
            for cell in self.document["cells"]
        ]
        return self.document | {"cells": cells}

    def id_for(self, source: str) -> str:
        """Return the id of a new code cell. Prompts hold it, so a random one would defeat the cache of replies."""
        taken, result = {cell["id"] for cell in self.document["cells"]}, self.state.result
        ids = (digest([self.state.number, result.steps, result.attempts, source, n])[:8] for n in itertools.count())
        return next(id for id in ids if id not in taken)

    def add_markdown(self, role: Role, markdown: str, id: str | None = None, **details: object) -> None:
        cell = new_cell(role, self.state.number, clean_markdown(markdown), **details)
        self.door.edit(self.insertion(cell | {"id": id or cell["id"]}))

    def insertion(self, cell: Cell, after: Cell | None = None) -> Edit:
        """Return the edit that adds a cell, by default below the one that was added last."""
        if after is not None and after["id"] != self.door.position:
            return Insert(cell, after["id"])
        previous, self.door.position = self.door.position, cell["id"]
        return Insert(cell, previous)

    def add_top_cells(self) -> None:
        """Add the header and the parameters cell, where the notebook lacks them."""
        self.door.edit(header.edit_for(self.document, self.settings.seed, self.state.number, keep_statements=True))
        top = header.own_cell(self.document)
        assert top is not None
        if parameters.cell_of(self.document) is None:
            self.door.edit(self.insertion(new_cell("parameters", self.state.number, parameters.HEADING), after=top))
        self.door.position = self.door.position or self.document["cells"][-1]["id"]

    def note_run(self, cell: Cell, run: CellRun) -> None:
        self.runs[cell["id"]] = cell["source"], run
        self.door.note_run(cell, run)
        effects = self.live.effects
        effects.pop(cell["id"], None)
        if run.effects is not None:
            effects[cell["id"]] = cell["source"], run.effects
        if len(effects) > _MAX_TRACKED_CELLS:
            del effects[next(iter(effects))]

    def output_edit(self, cell: Cell, run: CellRun) -> Edit:
        return run_edits.output_edit(cell, run.outputs, run.count, self.settings.output_allow)

    def change_options(self, edit: Replace) -> None:
        """Change an answer's options in a way that leaves its outputs as they are."""
        if edit.id in self.runs:
            self.runs[edit.id] = edit.source, self.runs[edit.id][1]
        self.door.edit(edit)

    def cells_that_ran(self) -> list[Cell]:
        return [cell for _, cell in code_cells(self.document) if cell["id"] in self.door.ran]

    async def set_parameters(self, values: dict[str, object]) -> None:
        """Add parameters to their cell and to the kernel. Raise ValueError if that would alter earlier results."""
        known = self.parameters
        new = {name: value for name, value in values.items() if name not in known or known[name] != value}
        if not new:
            return
        taken = await self.names()
        for name in new:
            if name in known and name not in self.state.unused_parameters:
                raise ValueError(f"`{name}` is set already and can't change here; use `parameters replace`")
            if name in taken and name not in known:
                raise ValueError(f"`{name}` is a variable already; use another name")
        cell = parameters.cell_of(self.document)
        assert cell is not None
        await self.live.kernel.run(parameters.lines(new), silent=True)
        self.door.edit(Replace(cell["id"], cell["source"], parameters.merged(cell["source"], new, known)))
        self.state.parameters += [name for name in new if name not in self.state.parameters]
        self.state.unused_parameters += new

    async def provide(self, packages: Sequence[str]) -> None:
        """Install packages that our own cells need into a layer, which the project's next kernel gets too."""
        if missing := [name for name in packages if not self.live.setup.environment.provides(name)]:
            self.notify(f"Adding {', '.join(missing)} in a layer of its own; your environment is not changed.")
            await self.live.install(missing)
            pins.remember_packages(self.live.setup.project.root, missing)

    async def define_helpers(self, sources: Sequence[str]) -> None:
        """Define our helpers that these cells call, where the kernel lacks them. The header gets them with a cell."""
        if modules := helper_source.modules_for(sources):
            top, defined = header.own_cell(self.document), await self.names()
            for module in modules:
                if helper_source.variable_of(module) not in defined:
                    await self.live.kernel.run(
                        helper_source.definition(module, top["source"] if top else ""), silent=True
                    )

    async def drop(self, names: Collection[str]) -> None:
        """Remove those of these variables that the kernel has."""
        if names:
            await self.live.kernel.run("\n".join(f"globals().pop({name!r}, None)" for name in names), silent=True)

    async def names(self) -> set[str]:
        """Return the names of the kernel's variables."""
        names = await self.call("names")
        return set(map(str, names)) if isinstance(names, list) else set()

    def file_names(self) -> list[str]:
        """Return the project's files that code can read, nearest to the notebook first."""
        project = self.live.setup.project
        files = map(Path, project.survey().files)
        hidden = self.live.workspace.hide
        paths = (path for path in files if path.suffix not in (".ipynb", ".pyc") and path not in hidden)
        names = [os.path.relpath(path, project.folder) for path in paths]
        return sorted(names, key=lambda name: (name.startswith(".."), name.count("/"), name))

    async def call(self, function: str, **arguments: object) -> Any:
        """Call a function of the guest. Return None if it can't answer: the turn goes on, and the proof decides."""
        with contextlib.suppress(GuestError):
            return await self.live.kernel.call(function, **arguments)
        return None
