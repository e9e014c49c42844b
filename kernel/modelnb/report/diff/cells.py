"""Compares the cells of two saved runs. Either may have lost its outputs, and have only their digests."""

import re
from dataclasses import dataclass, replace

from modelnb.notebook.cells import Cell, Notebook, Output, errors_in, role_of
from modelnb.proof import baseline
from modelnb.proof.baseline import Baseline
from modelnb.proof.compare import (
    Comparison,
    Masks,
    compare_shown,
    compare_with_digest,
    has_digest,
    hidden,
    masked_whole,
    masks_of,
    worst,
)
from modelnb.proof.compare.canonical import canonical
from modelnb.proof.compare.noise import STANDARD
from modelnb.proof.compare.pairing import moved
from modelnb.proof.compare.result import SAME, close, differs, unchecked
from modelnb.proof.compare.text import line_diff

from .matching import compared_cells, match, own_text
from .result import SOURCE_TITLE, CellChange, Status

# How pandas, polars and NumPy say that they have left values out.
_ABBREVIATED = re.compile(
    r"(?m)\bLength: \d|^\.\.+ +\.\.|[ ,\[]\.\.\.[ ,]|^ \.\.\.$|<t[dh]\b[^<>]{0,200}>(?:\.\.\.|…)<|[│┆] … "
)
_WIDGET = "application/vnd.jupyter.widget-view+json"


@dataclass(frozen=True)
class _Saved:
    """What a notebook holds of one cell's run."""

    baseline: Baseline
    masks: Masks

    @property
    def outputs(self) -> list[Output] | None:
        """The outputs, or None if they were removed or never made."""
        if self.baseline.outputs or self.baseline.digest is None:
            return self.baseline.outputs
        return [] if has_digest([], self.baseline.digest, self.masks) else None

    @property
    def has_own_digest(self) -> bool:
        """Whether the record is of just these outputs. It isn't after a run on another kernel, or the filter's cut."""
        digest = self.baseline.digest
        return digest is not None and (not self.outputs or has_digest(self.outputs, digest, self.masks))

    def hidden_parts(self) -> hidden.Summary:
        """Return the digests of what the outputs stand for and don't show."""
        recorded = {name: self.baseline.record[name] for name in ("tables", "widgets") if name in self.baseline.record}
        return hidden.summary(self.outputs or [], self.masks) | (recorded if recorded and self.has_own_digest else {})


def compare_saved(old: Notebook, new: Notebook) -> list[CellChange]:
    """Return all cells in the new notebook's order, with each lost one where it stood."""
    old_places, new_places = compared_cells(old), compared_cells(new)
    found = match([old["cells"][at] for at in old_places], [new["cells"][at] for at in new_places])
    pairs = {new_places[now]: old_places[was] for now, was in found.items()}
    before, after, displaced = _saved_in(old), _saved_in(new), moved(pairs)
    lost = sorted(set(old_places) - set(pairs.values()), reverse=True)
    changes = []
    for index in new_places:
        cell, was = new["cells"][index], pairs.get(index)
        if was is None:
            changes.append(CellChange(cell["id"], index, None, "new", _excerpt(cell, "+"), None, cell))
            continue
        while lost and lost[-1] < was and index not in displaced:
            changes.append(_lost(old, lost.pop()))
        change = CellChange(cell["id"], index, was, "same", "", old["cells"][was], cell)
        if index in after and (baseline.runs(cell) or cell["outputs"] or old["cells"][was]["outputs"]):
            change = _with_outputs(change, before[was], after[index])
        changes.append(_with_source(change, old["cells"][was], cell, has_moved=index in displaced))
    return changes + [_lost(old, index) for index in reversed(lost)]


def _saved_in(notebook: Notebook) -> dict[int, _Saved]:
    masks = masks_of(notebook)
    return {index: _Saved(each, masks) for index, each in baseline.baselines(notebook).items()}


def _lost(notebook: Notebook, index: int) -> CellChange:
    cell = notebook["cells"][index]
    return CellChange(cell["id"], None, index, "lost", _excerpt(cell, "-"), cell, None)


def _excerpt(cell: Cell, sign: str) -> str:
    return differs(*(sign + line for line in own_text(cell).splitlines())).diff


def _with_source(change: CellChange, old: Cell, new: Cell, *, has_moved: bool) -> CellChange:
    """Add a change of the cell's text or place. Other outputs matter more, so they keep the status."""
    was, now = own_text(old), own_text(new)
    status: Status
    # An answer of format 1 has no text but its outputs.
    if was != now and (role_of(new) != "answer" or (was and now)):
        status, detail = "edited", differs(SOURCE_TITLE, *line_diff(was, now)).diff
    elif (old.get("attachments") or {}) != (new.get("attachments") or {}):
        status, detail = "edited", "An attached image has changed."
    elif has_moved:
        status, detail = "moved", f"It was cell {(change.old_index or 0) + 1}."
    else:
        return change
    status = "differs" if change.status == "differs" else status
    return replace(change, status=status, detail=f"{detail}\n{change.detail}".strip())


def _with_outputs(change: CellChange, old: _Saved, new: _Saved) -> CellChange:
    if all(cell and baseline.unchecked(cell) and not errors_in(cell["outputs"]) for cell in (change._old, change._new)):
        return replace(change, status="unchecked", detail="Its tag says not to compare its outputs.")
    if old.outputs is not None and new.outputs is not None:
        found = _compare_outputs(old, new, old.outputs, new.outputs)
    else:
        found = _compare_digests(old, new)
        if found.status == "unchecked":
            return replace(change, status="unchecked", detail=found.diff, _is_unknown=True)
    if found.status != "differs":
        found = worst([found, _compare_hidden(old, new)])
    return replace(change, status=found.status, detail=found.diff)


def _compare_outputs(old: _Saved, new: _Saved, was: list[Output], now: list[Output]) -> Comparison:
    # A mask that only one notebook has must not hide what the other shows.
    masks = new.masks if old.masks.declared.masks == new.masks.declared.masks else STANDARD
    found = compare_shown(was, now, masks)
    if found.status == "differs":
        return found
    if masked_whole(now, masks):
        return unchecked("The notebook's masks leave nothing of an output to compare.")
    digests = {old.baseline.digest, new.baseline.digest}
    if found == SAME and len(digests) == 2 and None not in digests and not (old.has_own_digest and new.has_own_digest):
        return unchecked("The saved outputs agree, but the recorded digests don't. The filter may have cut a change.")
    return found


def _compare_digests(old: _Saved, new: _Saved) -> Comparison:
    for name, side in (("old", old), ("new", new)):
        if side.outputs is None and side.baseline.digest is None:
            return unchecked(f"The {name} notebook has neither its outputs nor a digest of them.")
    stripped, other = (old, new) if old.outputs is None else (new, old)
    assert stripped.baseline.digest is not None
    if other.outputs is None:
        status = "same" if other.baseline.digest == stripped.baseline.digest else "differs"
    else:
        status = compare_with_digest(stripped.baseline.digest, other.outputs, stripped.masks).status
    if status == "differs" and other.baseline.digest == stripped.baseline.digest:
        return unchecked("One notebook has only the digest of its outputs, and the other's are not as recorded.")
    if status == "differs":
        return differs("The outputs have another digest. They were removed, so the change can't be shown.")
    return SAME if status == "same" else close("A warning on stderr is in one run only.")


def _compare_hidden(old: _Saved, new: _Saved) -> Comparison:
    was, now = old.hidden_parts(), new.hidden_parts()
    parts = [hidden.compare_summaries(was, now), hidden.compare_summaries(now, was), *hidden.gaps(new.outputs or [])]
    streams, bundles = canonical(new.outputs or old.outputs or [])
    texts = [*streams.values(), *(text for each in bundles for text in each.values() if isinstance(text, str))]
    if "tables" not in was | now and any(map(_ABBREVIATED.search, texts)):
        parts.append(unchecked("An output is abbreviated, and only what it shows was compared."))
    if "widgets" not in was | now and any(_WIDGET in each for each in bundles):
        parts.append(unchecked("A widget's content was not compared: the runs have no digest of it."))
    return worst(dict.fromkeys(parts))
