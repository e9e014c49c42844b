"""Taking the present tables, parameters and wording as those that a notebook was written for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from modelnb.errors import Error
from modelnb.notebook import (
    analysis,
    answer,
    answer_basis,
    edits,
    expectation_cells,
    expectations,
    format1_answers,
    header,
    parameters,
    table_notes,
)
from modelnb.notebook.cells import Cell, Notebook, Output, code_cells, copy_of, errors_in, name_of, new_cell, role_of
from modelnb.notebook.edits import Edit, Insert, Replace
from modelnb.notebook.expectation_cells import Table
from modelnb.subkernel.setup import Setup
from modelnb.text import clip, printable_line

from . import toolcalls
from .baseline import runs
from .cell_results import error_text
from .runner import RunOptions, clean_run

_PLAIN_ONLY = "It has to be plain Python with a statement such as `with expect_table(df, data_path) as expect:`."


@dataclass(frozen=True)
class Accepted:
    """The edits to make, and a sentence on each thing that they take as normal."""

    edits: list[Edit]
    notes: list[str]


async def accept(notebook: Notebook, setup: Setup) -> Accepted:
    """Load the tables in a clean kernel, and return the edits. `notebook` is not changed, and no effect is repeated."""
    notebook, upgrades = copy_of(notebook), format1_answers.upgrade_edits(notebook)
    edits.apply(notebook, upgrades)
    trial = _Trial(notebook)
    if not trial.probes:
        return Accepted([], ["The notebook has no loader and no answer, so there is nothing to accept."])
    options = RunOptions("proof", allow_errors=True, calls=toolcalls.recorded(notebook), afresh="all")
    short = copy_of(notebook | {"cells": trial.cells()})
    edits.apply(short, [header.edit_for(short, setup.settings.seed, new_code="expect_table, examine_answer")])
    async with clean_run(setup, short, options) as run:
        outputs = {short["cells"][index]["id"]: result.outputs for index, result in run.cells.items()}
    draft, made, notes = copy_of(notebook), upgrades, list[str]()

    def edit(changes: Sequence[Edit]) -> None:
        edits.apply(draft, changes)
        made.extend(each for each in changes if not (isinstance(each, Replace) and each.source == each.expected))

    for index, cell in code_cells(notebook):
        if cell["id"] in trial.tables:
            probe, tables = trial.probes[cell["id"]][0], trial.tables[cell["id"]]
            _require_success(index, cell, [outputs.get(cell["id"]), outputs.get(probe["id"])])
            profiles, after = expectations.profiles_in(outputs[probe["id"]]), cell["id"]
            for table in [each for each in tables if each.frame in profiles]:
                broken = [text for text, check in trial.checks[table.frame] if outputs.get(check["id"])]
                edit(expectations.accepted(draft, table, profiles[table.frame], broken, after))
                notes += [f"Your line `{text}` no longer holds. It is kept as a comment." for text in broken]
                after = next((each.cell["id"] for each in expectation_cells.blocks_of(draft, table.frame)), after)
        elif role_of(cell) == "expectations":
            if any(block.cell is cell for block in expectation_cells.blocks_of(notebook)):
                notes += [f"Accepted: {line}" for line in _differences(outputs.get(cell["id"], ()))]
            else:
                notes.append(f"Nothing was accepted in {name_of(index, cell)}, which has been rewritten. {_PLAIN_ONLY}")
        elif role_of(cell) == "answer":
            source = cell["source"]
            if lost := _lost_values(cell, outputs.get(cell["id"], ())):
                notes.append(f"The wording of {name_of(index, cell)} was not accepted, since `{lost[0]}` has no value.")
            elif cell["id"] in trial.probes:
                source = _with_wording_accepted(notebook, cell, trial.probes[cell["id"]][0], outputs)
            else:
                notes.append(f"The wording of {name_of(index, cell)} was not accepted, since its code has been edited.")
            if source != cell["source"]:
                notes.append(f"The wording of {name_of(index, cell)} now counts as written for the present inputs.")
            # An answer that is older than the expectations has no call that shows their lines.
            if any(isinstance(each, Insert) for each in made) and "show_table_notes(" not in source:
                source = answer.with_table_notes(source, None)
            edit([Replace(cell["id"], cell["source"], source)])
    edit([header.edit_for(draft, setup.settings.seed, keep_statements=True)])
    return Accepted(made, notes)


class _Trial:
    """The cells that examine a notebook's inputs. `probes` has them by the id of the cell that they follow."""

    def __init__(self, notebook: Notebook) -> None:
        self._cells = [cell for _, cell in code_cells(notebook) if runs(cell)]
        self.tables: dict[str, list[Table]] = {}
        # For each table, the text of each of the user's lines, and the cell that runs it alone.
        self.checks: dict[str, list[tuple[str, Cell]]] = {}
        self.probes: dict[str, list[Cell]] = {}
        for cell in self._cells:
            if role_of(cell) == "loader" and (tables := expectation_cells.tables_of(notebook, cell)):
                self.tables[cell["id"]] = tables
                self.probes[cell["id"]] = [new_cell("step", 0, expectations.profiling_code(notebook, tables))]
                for table in tables:
                    self._add_checks(notebook, table)
            elif role_of(cell) == "answer" and (basis := answer_basis.of_cell(notebook, cell)):
                self.probes[cell["id"]] = [new_cell("step", 0, basis.examining_code())]

    def _add_checks(self, notebook: Notebook, table: Table) -> None:
        self.checks[table.frame] = []
        for block, line in expectations.users_lines(notebook, table):
            check = new_cell("step", 0, expectation_cells.source_for(table, block.variable, [line.text]))
            self.checks[table.frame].append((line.text, check))
            self.probes.setdefault(block.cell["id"], []).append(check)

    def cells(self) -> list[Cell]:
        """Return the probes, each below its cell. A step below the last answer runs only if a probe needs it."""
        chosen: list[Cell] = []
        needed: set[str] = set()
        is_above_answer = False
        for cell in reversed(self._cells):
            probes, code = self.probes.get(cell["id"], []), analysis.analyse(cell["source"])
            chosen += reversed(probes)
            needed.update(name for probe in probes for name in analysis.analyse(probe["source"]).read)
            is_above_answer |= bool(probes) and role_of(cell) == "answer"
            is_ours = role_of(cell) in ("header", "loader", "expectations") or parameters.is_parameters(cell)
            if is_ours or is_above_answer or not needed.isdisjoint(code.defined):
                chosen.append(cell)
                needed = (needed - code.replaced) | (code.read - set(code.defined) if is_ours else code.read)
        return chosen[::-1]


def _require_success(index: int, loader: Cell, results: Iterable[Sequence[Output] | None]) -> None:
    for outputs in results:
        if outputs is None or errors_in(outputs):
            why = error_text(outputs) if outputs else "A cell above it was stopped."
            raise Error("cell-failed", f"Nothing was accepted: {name_of(index, loader)} failed.\n{why}")


def _differences(outputs: Sequence[Output]) -> list[str]:
    """Return what an expectations cell has found to differ."""
    lines = table_notes.in_outputs(outputs).input_changes
    if any(each["ename"] == "UnexpectedTable" for each in errors_in(outputs)):
        first, *others = error_text(outputs).splitlines()
        file = first.removeprefix("UnexpectedTable: ").partition(" is not what")[0]
        lines += [f"{file}: {each[2:].partition(' See line ')[0]}" for each in others if each.startswith("- ")]
    return lines


def _lost_values(cell: Cell, shown: Sequence[Output]) -> list[str]:
    """Return the expressions whose lack of a value makes an answer false. Accepting it would clear their marks."""
    never = (answer.options_in(cell["source"]) or {}).get("missing", ())
    lost = [clip(printable_line(each), 100) for each in answer.missing_in(shown) if each not in never]
    return lost if answer.false_claims_in(shown) else []


def _with_wording_accepted(notebook: Notebook, cell: Cell, probe: Cell, outputs: Mapping[str, Sequence[Output]]) -> str:
    """Return an answer's cell as written for the values of this run. A claim that is false stays so."""
    basis, found = answer_basis.of_cell(notebook, cell), answer_basis.examined(outputs.get(probe["id"], ()))
    shown = outputs.get(cell["id"], ())
    if basis is None or found is None or errors_in(shown):
        # The run that is recorded then says what fails.
        return str(cell["source"])
    options = {"written_for": found.written_for, "names": found.names, "computes": basis.computes()}
    if "format_1" in (answer.options_in(cell["source"]) or {}):
        options["format_1"] = {}
    return answer.with_options(cell["source"], **options, missing=answer.missing_in(shown))
