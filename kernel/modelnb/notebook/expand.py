"""`expand`: real cells for each `%%ask` cell whose output carries its turn."""

import functools
import itertools
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from modelnb.errors import InputError
from modelnb.files import mode_of_copy
from modelnb.kept import Owner
from modelnb.sanitize import clean_markdown, clean_output

from . import carried_revisions, edits, expectation_cells, file, header, parameters, record, turn_entries
from .cells import Cell, Notebook, code_cells, last_turn, name_of, new_cell, new_id, ours, role_of
from .edits import Insert, Remove, Replace, SetMetadata
from .questions import TURN_TYPE, is_question


@dataclass(frozen=True)
class ExpandResult:
    """`open` has the indexes, as they were, of the questions that are left as they are."""

    notebook: Path
    turns: int
    open: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def expand(path: Path, destination: Path, allowed: Collection[str]) -> ExpandResult:
    notebook = file.read(path)
    file.check_destination(destination)
    turns, notes = expand_cells(notebook, allowed)
    displaced = []
    if destination.resolve() != path.resolve():
        displaced = Owner(path).save(destination, file.as_bytes(notebook), mode_of_copy(path))
    elif turns:
        file.write(destination, notebook)
    return ExpandResult(destination, turns, list(notes), [*notes.values(), *displaced])


def expand_cells(notebook: Notebook, allowed: Collection[str]) -> tuple[int, dict[int, str]]:
    """Expand in place. Return the number of turns, and a note for each question that is left, by its old index."""
    turns, notes = 0, {}
    for index, cell in [each for each in code_cells(notebook) if is_question(each[1]["source"])]:
        try:
            _expand(notebook, cell, _data_in(cell), allowed)
            turns += 1
        except (ValueError, InputError) as reason:
            notes[index] = f"Left {name_of(index, cell)} as it is: {reason}"
    if turns:
        # The verdict was about the notebook as it was.
        edits.apply(notebook, [SetMetadata({"verdict": None})])
    return turns, notes


def _data_in(cell: Cell) -> dict[str, Any]:
    found = [output["data"][TURN_TYPE] for output in cell["outputs"] if TURN_TYPE in output.get("data", {})]
    if not found or not isinstance(found[-1], dict):
        raise ValueError("its output holds no turn. Run it in Jupyter, and save the notebook.")
    if str(found[-1].get("source")).strip() != cell["source"].strip():
        raise ValueError("it was edited after it was answered. Run it again, and save the notebook.")
    return found[-1]


def _expand(notebook: Notebook, question: Cell, data: dict[str, Any], allowed: Collection[str]) -> None:
    """Put a turn's cells in its question's place. If that is refused, nothing has been edited."""
    turn, earlier_values = file.parse(data.get("notebook"), "its turn"), carried_revisions.earlier_values(data)
    known, values = parameters.values_of(notebook), parameters.values_of(turn)
    theirs, own = header.find(turn) or header.Header(), header.find(notebook) or header.Header()
    for name in known.keys() & values.keys():
        if known[name] not in (values[name], earlier_values.get(name, values[name])):
            raise ValueError(f"it was answered with {name} = {values[name]!r}, which is now {known[name]!r}.")
    number, after = last_turn(notebook) + 1, question["id"]
    above = notebook["cells"][: notebook["cells"].index(question)]
    adopt = functools.partial(_adopted, allowed=allowed)
    changes = carried_revisions.edits_for(data, above, number, adopt)
    revised = [each.cell for each in changes if isinstance(each, Insert)]
    if data.get("findings"):
        draft = edits.applied(notebook, changes)
        changes += carried_revisions.findings_edits(data, draft, question, adopt)
    changes += _parameter_edits(notebook, {name: values[name] for name in earlier_values.keys() & values.keys()})
    own_cells = [cell for cell in turn["cells"] if role_of(cell) != "header" and not parameters.is_parameters(cell)]
    earlier = list(itertools.takewhile(lambda cell: role_of(cell) == "expectations", own_cells))
    changes += _expectation_edits(notebook, turn, earlier)
    for cell in own_cells[len(earlier) :]:
        changes.append(Insert(added := _adopted(cell, number, allowed), after))
        after = added["id"]
    entries = [entry | {"turn": number} for entry in ours(turn).get("turns", [])]
    hashes = record.hash_lines(record.recorded_pins(notebook) | record.hashes(turn) | record.hashes(notebook))
    changes.append(SetMetadata({"turns": [*turn_entries.with_cells(notebook, revised), *entries], "hashes": hashes}))
    changes.append(record.calls_edit(notebook, [*record.calls(notebook), *record.calls(turn)]))
    edits.apply(notebook, [*changes, Remove(question["id"], question["source"])])
    edits.apply(notebook, [turn_entries.answers_edit(notebook)] if revised else [])
    _merge_header(notebook, own, theirs, number)
    _merge_parameters(notebook, {name: value for name, value in values.items() if name not in known}, number)


def _parameter_edits(notebook: Notebook, values: dict[str, object]) -> list[edits.Edit]:
    cell = parameters.cell_of(notebook)
    if cell is None or not values:
        return []
    if (source := parameters.with_values(cell["source"], values)) is None:
        raise ValueError("it changes parameters that are no longer plain `name = value` lines.")
    return [Replace(cell["id"], cell["source"], source)]


def _expectation_edits(notebook: Notebook, turn: Notebook, earlier: list[Cell]) -> list[edits.Edit]:
    """Take over the turn's expectations. Those of `earlier` turns replace the notebook's, unless they were edited."""
    written, theirs = expectation_cells.record_of(notebook), expectation_cells.record_of(turn)
    changes: list[edits.Edit] = []
    for block in expectation_cells.blocks_of(turn):
        if block.cell in earlier:
            found = expectation_cells.blocks_of(notebook, block.frame)
            if len(found) != 1 or block.frame not in written or not written[block.frame].has_cell(found[0].cell):
                continue
            changes.append(Replace(found[0].cell["id"], found[0].cell["source"], block.cell["source"]))
        if block.frame in theirs:
            written[block.frame] = theirs[block.frame]
    return [*changes, expectation_cells.record_edit(written)]


def _adopted(cell: Cell, turn: int, allowed: Collection[str]) -> Cell:
    """Return a filtered copy with a new id: the file is untrusted, and the cell was out of sight in it."""
    metadata = {**cell["metadata"], "modelnb": {**ours(cell), "turn": turn}}
    metadata.pop("trusted", None)
    if cell["cell_type"] != "code":
        return {"id": new_id(), "cell_type": "markdown", "metadata": metadata, "source": clean_markdown(cell["source"])}
    outputs = [clean_output(output, allowed) for output in cell["outputs"]]
    return {**cell, "id": new_id(), "metadata": metadata, "outputs": outputs}


def _merge_header(notebook: Notebook, own: header.Header, theirs: header.Header, turn: int) -> None:
    edits.apply(notebook, [header.edit_for(notebook, theirs.seed or 0, turn)])
    cell, found = header.own_cell(notebook), header.find(notebook)
    assert cell is not None and found is not None
    merged = replace(found, pins=header.merged_pins(own.pins, theirs.pins), python=theirs.python or own.python)
    edits.apply(notebook, [Replace(cell["id"], cell["source"], header.with_block(cell["source"], merged))])


def _merge_parameters(notebook: Notebook, values: dict[str, object], turn: int) -> None:
    top = header.own_cell(notebook)
    assert top is not None
    if parameters.cell_of(notebook) is None:
        edits.apply(notebook, [Insert(new_cell("parameters", turn, parameters.HEADING), top["id"])])
    cell = parameters.cell_of(notebook)
    assert cell is not None
    if values:
        edits.apply(notebook, [Replace(cell["id"], cell["source"], parameters.merged(cell["source"], values, {}))])
