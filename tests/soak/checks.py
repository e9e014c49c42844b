"""What must hold. Each check yields its complaints."""

import os
import re
import statistics
from pathlib import Path

import nbformat

import modelnb
from modelnb.notebook import file
from support import cells, read, shown

from .model import step_in

MOST_GROWTH = 1.1
_DRAFT = re.compile(r"\..*\.tmp|\.draft-.*|tmp\w{8}")


def damage(path):
    try:
        read(path), file.read(Path(path))
    except (OSError, ValueError, nbformat.ValidationError, modelnb.Error) as error:
        yield f"{path} is damaged: {error}"


def lost_steps(notebook, finished):
    """A step is kept with its output, or as an attempt if the proof sent its turn back."""
    kept = {step_in(cell.source) for cell in cells(notebook, "step") if "finished" in shown(cell.outputs)}
    kept |= {step_in(cell.source) for cell in cells(notebook, "attempt") if "Not reproduced" in cell.source}
    yield from (f"step {step} of turn {turn} is lost" for turn, step in sorted(finished - kept))


def leftovers(top):
    """Drafts anywhere, and anything at all in TMPDIR but our empty base."""
    temporary = top / "tmp"
    found = [*temporary.glob("modelnb-*/*"), *(each for each in temporary.iterdir() if "modelnb-" not in each.name)]
    for folder, folders, names in os.walk(top):
        found += [Path(folder, name) for name in (*folders, *names) if _DRAFT.fullmatch(name)]
    yield from (f"{path.relative_to(top)} is left" for path in dict.fromkeys(found))


def early_and_late(samples):
    """Medians of the second and the last tenth. The first is spent warming up."""
    tenth = len(samples) // 10
    return statistics.median(samples[tenth : 2 * tenth]), statistics.median(samples[-tenth:])


def growth(name, samples, slack=0):
    early, late = early_and_late(samples)
    if late > early * MOST_GROWTH + slack:
        yield f"{name} grew from {early:.1f} to {late:.1f}"
