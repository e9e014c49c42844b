"""The files in outputs/ that are not a notebook's own, and so may be its inputs.

A clean run gets copies of these, and nothing else in outputs/. Live code can read the whole folder, so what a notebook
says here widens nothing.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from modelnb import kept
from modelnb.notebook.cells import Notebook, all_code
from modelnb.sandbox import OUTPUTS, Project
from modelnb.sandbox.files import databases
from modelnb.sandbox.files.names import is_hidden_name
from modelnb.sandbox.files.project import BYTECODE
from modelnb.sandbox.paths import within
from modelnb.snapshots.scan import MAX_ENTRIES
from modelnb.subkernel.setup import Setup
from modelnb.text import clip, list_first

from . import provenance
from .provenance import FileRecord

# How much is copied for a clean run, apart from its recorded inputs and the files that its code names.
MAX_FILES, MAX_BYTES = 500, 100_000_000


@dataclass(frozen=True)
class Found:
    """A file in outputs/. `author` is another notebook that has written it, even if it was edited since."""

    size: int
    author: Path | None


@dataclass(frozen=True)
class Choice:
    shown: frozenset[Path] = frozenset()
    # Those that would be shown too, but for the limits.
    left_out: frozenset[Path] = frozenset()


def others_files(setup: Setup) -> dict[Path, Found]:
    """Return the files in outputs/ that the notebook has not written, or that another has written since."""
    files = dict(_files_below(setup.project.outputs, setup.hidden))
    if not files:
        return {}
    authors, found = kept.Authors(setup.notebook), {}
    for path, status in files.items():
        author = authors.of(path, status)
        if author or not authors.is_own(path):
            found[path] = Found(status.st_size, author or authors.earlier(path))
    return found


def choose(setup: Setup, notebook: Notebook, earlier: Sequence[FileRecord], *, is_proof: bool) -> Choice:
    """Return the files in outputs/ that a clean run starts with.

    A file of no known author may be left from this notebook's own run on another kernel. Only a proof gets it, since
    the live kernel has noted all that the cells wrote.
    """
    project, records = setup.project, [*earlier, *provenance.recorded(notebook)]
    read = {path for path in map(project.place, provenance.inputs(records)) if path.is_relative_to(project.outputs)}
    read |= {log for path in read for log in databases.beside(path)}
    written = provenance.written(records)
    made = set(map(project.place, written))
    made_folders = {project.place(each.folder) for each in written.values() if each.folder}
    others = {
        path: found
        for path, found in others_files(setup).items()
        if path not in made and (is_proof or (found.author and setup.notebook))
    }
    words = set(re.findall(r"\w+", all_code(notebook))) if others else set()
    shown = read | {path for path in others if _is_named(path.relative_to(project.outputs), words)}
    rest = [path for path in others if path not in shown and not within(path, made_folders)]
    room, left_out = MAX_BYTES, set()
    for number, path in enumerate(sorted(rest, key=lambda path: (len(path.parts), others[path].size, path))):
        if number < MAX_FILES and others[path].size <= room:
            room -= others[path].size
            shown.add(path)
        else:
            left_out.add(path)
    return Choice(frozenset(shown), frozenset(left_out))


def gaps(left_out: Collection[Path], listed: Collection[Path], start: Path) -> list[str]:
    """Return a sentence if the run has listed a folder of which it was not given all files."""
    names = sorted(os.path.relpath(path, start) for path in left_out if not set(path.parents).isdisjoint(listed))
    if not names:
        return []
    return [
        f"The run listed a folder in {OUTPUTS}/ without {list_first(names, 3)}, since other notebooks have written too "
        "much there to copy it all. Name what it needs with `--data`."
    ]


def name_of(author: Path, project: Project) -> str:
    """Return an author's path from the notebook's folder. A notebook may be shared, so no outer folder is named."""
    return os.path.relpath(author, project.folder) if author.is_relative_to(project.root) else author.name


def with_authors(files: Iterable[FileRecord], setup: Setup, earlier: Iterable[FileRecord]) -> list[FileRecord]:
    """Name the notebook that wrote each input. Where this machine doesn't know it, an unchanged file keeps its own."""
    files, then = list(files), provenance.inputs(earlier)
    if not any(map(_may_have_author, files)):
        return files
    authors, project = kept.Authors(setup.notebook), setup.project

    def author_of(record: FileRecord) -> str | None:
        if record.path in then and then[record.path].sha256 == record.sha256 and then[record.path].author:
            return then[record.path].author
        author = authors.of(project.place(record.path))
        return name_of(author, project) if author else None

    return [replace(each, author=author_of(each)) if _may_have_author(each) else each for each in files]


def who_changed(then: FileRecord, now: FileRecord) -> str:
    """Return a sentence, with a space before it, on who wrote an input that has changed. It is empty if unknown."""
    was, author = clip(then.author or "", 200), clip(now.author or "", 200)
    if author and was in ("", author):
        return f" {author} has written it{' again' if was else ''}."
    if author:
        return f" {was} wrote the recorded one, and {author} has written this one."
    return f" {was} wrote the recorded one, and no notebook is known to have written this one." if was else ""


def _may_have_author(record: FileRecord) -> bool:
    return record.access == "read" and OUTPUTS in Path(record.path).parts


def _is_named(relative: Path, words: set[str]) -> bool:
    """Return whether the code has the words of a file's stem, or those of a folder around it."""
    names = (relative.stem, *relative.parent.parts)
    return any(words.issuperset(re.findall(r"\w+", name)) for name in names)


def _files_below(top: Path, hidden: Collection[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield the regular files below a folder, nearest first, up to a limit. No link is followed."""
    pending, room = [] if os.path.islink(top) else [top], MAX_ENTRIES
    while pending and room > 0:
        try:
            with os.scandir(pending.pop(0)) as entries:
                for entry in entries:
                    room -= 1
                    path = Path(entry.path)
                    if entry.name == BYTECODE or is_hidden_name(entry.name) or path in hidden:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(path)
                    elif entry.is_file(follow_symlinks=False):
                        yield path, entry.stat(follow_symlinks=False)
        except OSError:
            continue
