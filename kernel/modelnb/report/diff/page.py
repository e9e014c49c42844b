"""Writes a diff, or replays, as one HTML page: first the answers, then the inputs, and then the cells."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from modelnb.errors import Error, InputError
from modelnb.files import mode_of_copy, require_folder_for
from modelnb.kept import Owner
from modelnb.proof.result import ReplayResult
from modelnb.report import private_paths

from .matching import own_text
from .result import DiffResult
from .runs import diff_files, diff_replay
from .views import rest_of, views_of


class Refused(NamedTuple):
    """A notebook that could not be replayed."""

    notebook: Path
    error: Error
    verdict: str = "not run"


def diff(old: Path, new: Path, report: Path | None = None) -> DiffResult:
    """Compare two saved runs, and write the page if there is a `report` path."""
    if report:
        check_destination(report)
    result = diff_files(old, new)
    if not report:
        return result
    # This page may be sent on. A replay's page keeps its paths, since it has commands to run.
    private = {Path.home(), old.resolve().parent, new.resolve().parent}
    page = private_paths.without(private, _render("diff.html", diff=result))
    return replace(result, notes=_save(report, page, [old, new]))


def count(results: Sequence[ReplayResult | Refused]) -> str:
    counts = ", ".join(f"{number} {verdict}" for verdict, number in Counter(each.verdict for each in results).items())
    return f"{len(results)} {'notebook' if len(results) == 1 else 'notebooks'}: {counts}."


@contextlib.contextmanager
def collecting(
    path: Path | None, on_note: Callable[[str], None] = lambda text: None
) -> Iterator[list[ReplayResult | Refused]]:
    """Yield a list for results, and write them to `path` at the end. A bad path is refused before anything runs."""
    if path:
        check_destination(path)
    results: list[ReplayResult | Refused] = []
    yield results
    if path:
        for note in write(path, results):
            on_note(note)


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError("usage", f"{path} is not a page's name. Give the report a name that ends in .html.")
    if os.path.lexists(path) and not _is_page(path):
        raise InputError("usage", f"{path} exists, and is not an HTML file. Give the report another name.")
    require_folder_for(path)


def write(path: Path, results: Sequence[ReplayResult | Refused]) -> list[str]:
    """Write the page. Return the note on what it displaces, unless that is an unchanged report."""
    replays = [(each, diff_replay(each) if isinstance(each, ReplayResult) else None) for each in results]
    shown = [found.new for _, found in replays if found]
    return _save(path, _render("replay.html", replays=replays, count=count(results)), shown)


def _render(template: str, **values: object) -> str:
    # Most replays write no page, and needn't load the renderer.
    from modelnb.report import html, reader

    helpers = {"views_of": views_of, "rest_of": rest_of, "own_text": own_text, "shown_value": reader.shown_value}
    return html.page(template, **values, **helpers)


def _save(path: Path, page: str, shown: Sequence[Path]) -> list[str]:
    """Write a page. A new file is no more open than the notebooks that are `shown` on it."""
    return Owner(path).save(path, page.encode("utf-8", "replace"), mode_of_copy(*filter(Path.exists, shown)))


def _is_page(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(1000).removeprefix(b"\xef\xbb\xbf").lstrip()[:1] in (b"", b"<")
