"""Giving each table that a turn loads its expectations, and keeping them in step with the columns that are used."""

from collections.abc import Sequence

from modelnb.notebook import expectation_cells, expectations, header, profiles
from modelnb.notebook.cells import Cell
from modelnb.notebook.edits import Edit, Insert, Replace
from modelnb.notebook.expectation_cells import Table
from modelnb.notebook.profiles import Name, Profile
from modelnb.subkernel.kernel import CellRun

from .catch_up import guarded
from .live_notebook import LiveNotebook


class Expectations:
    def __init__(self, notebook: LiveNotebook) -> None:
        self._notebook = notebook
        self._door = notebook.door
        # By their variables, the tables as they were loaded. Steps may have changed them since.
        self._profiles: dict[str, Profile] = {}
        # A turn may see only the upper part of a document, so it takes out no lines but its own.
        self._earlier = expectation_cells.record_of(notebook.document)

    async def add_for(self, loader: Cell) -> None:
        """Add a cell for each table of a loader that has just run. Its lines come once the turn has used the table."""
        notebook = self._notebook
        tables = expectation_cells.tables_of(notebook.document, loader)
        variable = expectations.unused_variable(notebook.document)
        await notebook.define_helpers(["expect_table"])
        await self._profile(tables)
        for table in [each for each in tables if each.frame in self._profiles]:
            self._earlier.pop(table.frame, None)
            cell, record = expectations.first_cell(notebook.document, table, variable, notebook.state.number)
            run = await notebook.live.kernel.run(cell["source"])
            notebook.note_run(cell, run)
            helpers = header.edit_for(notebook.document, 0, new_code=cell["source"], keep_statements=True)
            self._door.edit(helpers, notebook.insertion(cell), notebook.output_edit(cell, run), record)

    async def update(self) -> None:
        """Add lines for the columns that are used now. A table of an earlier turn is loaded once more for that."""
        document = self._notebook.document
        names = await _column_names(self._notebook)
        for loader in expectation_cells.loaders_of(document):
            tables = [each for each in expectation_cells.tables_of(document, loader) if each.frame in names]
            tables = [each for each in tables if not self._is_described(each)]
            if tables := [each for each in tables if expectations.lacks_lines(document, each, names[each.frame])]:
                cells = [block.cell for each in tables for block in expectation_cells.blocks_of(document, each.frame)]
                with self._notebook.live.dispatcher.without_writes():
                    async with guarded(self._notebook):
                        await self._profile(tables, [loader, *cells])
        self.update_from_profiles()

    def forget_profiles(self) -> None:
        """Note that loaders have run again, and may have given other tables."""
        self._profiles = {}

    def update_from_profiles(self) -> None:
        """Do as much of `update` as needs no kernel."""
        notebook = self._notebook
        if not self._profiles:
            return
        self._apply(expectations.without_unused(notebook.document, self._earlier))
        for table in _tables(notebook):
            profile = self._profiles.get(table.frame)
            if profile and expectations.lacks_lines(notebook.document, table, profile.names):
                self._apply(expectations.extended(notebook.document, table, profile, notebook.state.number))

    def _is_described(self, table: Table) -> bool:
        """Return whether there is a profile with all columns that the code names. A very wide table's has only some."""
        if (profile := self._profiles.get(table.frame)) is None:
            return False
        usage = table.usage(self._notebook.document)
        return not any(name not in profile.columns and usage.is_named(name) for name in profile.names)

    def _apply(self, edits: Sequence[Edit]) -> None:
        """Change the cells. The new lines hold for the table that they come from, so no output changes."""
        notebook = self._notebook
        for edit in edits:
            if isinstance(edit, Insert):
                notebook.note_run(edit.cell, CellRun("ok", [], None, 0.0))
            elif isinstance(edit, Replace) and edit.id in notebook.runs:
                notebook.runs[edit.id] = edit.source, notebook.runs[edit.id][1]
        if edits:
            self._door.edit(*edits)

    async def _profile(self, tables: Sequence[Table], load: Sequence[Cell] = ()) -> None:
        if not tables:
            return
        code = expectations.profiling_code(self._notebook.document, tables, load)
        run = await self._notebook.live.kernel.run(code, silent=True)
        if run.status == "ok":
            self._profiles |= expectations.profiles_in(run.outputs)
        else:
            why = run.outputs[-1].get("ename", "an error") if run.outputs else "an error"
            frames = ", ".join(f"`{each.frame}`" for each in tables)
            self._notebook.notify(f"No expectations were added for {frames}: examining it ended in {why}.")


async def used_columns(notebook: LiveNotebook, answer: str) -> list[str] | None:
    """Return the loaders' columns that the notebook and this answer's cell use, or None for any column."""
    usages = {table.frame: table.usage(notebook.document, answer) for table in _tables(notebook)}
    # A later file may have columns that this one lacks.
    if all(usage.is_whole for usage in usages.values()):
        return None
    names = await _column_names(notebook)
    if not names:
        return None
    used = (name for frame, usage in usages.items() for name in names.get(frame, ()) if usage.includes(name))
    return list(dict.fromkeys(map(str, used)))


def _tables(notebook: LiveNotebook) -> list[Table]:
    loaders = expectation_cells.loaders_of(notebook.document)
    return [table for loader in loaders for table in expectation_cells.tables_of(notebook.document, loader)]


async def _column_names(notebook: LiveNotebook) -> dict[str, list[Name]]:
    files = {table.frame: table.file_code for table in _tables(notebook)}
    found = await notebook.call("column_names", tables=files) if files else None
    return {frame: profiles.names_in(names) for frame, names in found.items()} if isinstance(found, dict) else {}
