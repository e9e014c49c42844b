"""Reading a notebook that nobody vouches for, and saving one so that a crash can't damage it."""

import itertools
import json
import os
import re
import stat
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from modelnb.errors import InputError
from modelnb.files import format_size, require_folder_for, write_atomically

from . import edits, format1, header, masks, nbjson
from .cells import FORMAT, KERNELSPEC, Notebook, copy_of, new_notebook, ours

MAX_BYTES = 500_000_000
MAX_CELLS = 20_000
SCHEMA = Path(__file__).with_name("schema.json")
_MARK = "open_turn"
_NEWLINE = b"\n"
_CELL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def read(path: Path) -> Notebook:
    """Return the notebook as nbformat 4.5, whatever version the file has. The file is not changed."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError("notebook-invalid", f"{path} is not a file. Name a notebook (.ipynb).")
        if status.st_size > MAX_BYTES:
            raise _too_large(path, f"is {format_size(status.st_size)}", format_size(MAX_BYTES))
        return parse(_json_in(path.read_bytes(), path), str(path))
    except FileNotFoundError:
        raise InputError("notebook-missing", f"There is no notebook {path}. Check the path.") from None
    except OSError as error:
        raise InputError("notebook-invalid", f"Can't read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise _invalid(str(path), f"it is not JSON ({error})") from None


def _json_in(content: bytes, path: Path) -> Any:
    try:
        return json.loads(content)
    except ValueError:
        if marker := re.search(rb"(?m)^<{7} ", content):
            raise _conflict(path, f"at line {content.count(_NEWLINE, 0, marker.start()) + 1}") from None
        raise


def parse(document: Any, name: str) -> Notebook:
    """Check and upgrade a notebook's JSON. `name` is what errors call it."""
    version = document.get("nbformat") if isinstance(document, dict) else None
    if version not in (3, 4):
        raise _invalid(name, "it has no nbformat version" if version is None else f"it is nbformat {version!r}")
    if isinstance(document.get("cells"), list) and len(document["cells"]) > MAX_CELLS:
        raise _too_large(name, f"has {len(document['cells'])} cells", str(MAX_CELLS))
    try:
        notebook = _upgraded(document)
    except Exception as error:
        # A broken file is met with whatever the code that walks it happens to raise.
        reason = getattr(error, "message", None) or f"{type(error).__name__}: {error}"
        raise _invalid(name, str(reason)[:200]) from None
    _check_language(notebook, name)
    _check_ours(notebook, name)
    return notebook


def as_bytes(notebook: Notebook) -> bytes:
    # Papermill needs one, and another kernel's name is the user's choice.
    notebook["metadata"].setdefault("kernelspec", dict(KERNELSPEC))
    # A lone surrogate can only be inside a JSON string, where its escape is valid.
    return nbjson.dumps(format1.upgraded(notebook)).encode("utf-8", "backslashreplace")


def write(path: Path, notebook: Notebook) -> None:
    try:
        write_atomically(path.resolve(), as_bytes(notebook))
    except OSError as error:
        raise InputError(
            "cannot-write", f"Can't save {path}: {error.strerror}. What was saved before is unharmed."
        ) from None


def check_destination(path: Path) -> Notebook | None:
    """Refuse a place where a notebook can't or shouldn't be saved. Return the notebook that is there, if any."""
    if path.suffix != ".ipynb" or path.is_dir():
        raise InputError("usage", f"{path} is not a notebook's name. Give a file that ends in .ipynb.")
    require_folder_for(path)
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError("cannot-write", f"Can't save {path}: no permission. Choose another place with -o.")
    return read(path) if path.exists() else None


class NotebookFile:
    """A notebook that is saved as it is edited.

    If another program saves the file meanwhile, its changes are kept, and all edits are made again on top of them:
    it may have saved an older copy. After `number_saves`, the copy tells which edits it had, so only the later ones
    are made again, and a cell that someone has deleted stays deleted.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp = self._current_stamp()
        self._notebook = check_destination(path) or new_notebook()
        self._edits: list[edits.Edit] = []
        self._saved_edits = 0
        # By the mark of each numbered save, how many edits it held.
        self._marks: dict[str, int] = {}
        self._is_numbering = False

    def number_saves(self, is_on: bool) -> None:
        """Start or stop giving each save a mark of its own in the metadata."""
        self._is_numbering = is_on
        if not is_on and _MARK in ours(self.current()):
            self.edit([edits.SetMetadata({_MARK: None})])

    def current(self) -> Notebook:
        """Return a copy of the notebook as `save` would write it now."""
        if self._current_stamp() not in (self._stamp, None):
            self._stamp, self._notebook = self._current_stamp(), read(self.path)
            self._saved_edits = self._marks.get(str(ours(self._notebook).get(_MARK)), 0)
        notebook = copy_of(self._notebook)
        edits.apply(notebook, self._edits[self._saved_edits :])
        return notebook

    def edit(self, changes: Sequence[edits.Edit]) -> None:
        self._edits += changes

    def save(self) -> None:
        notebook = self.current()
        if self._saved_edits < len(self._edits):
            if self._is_numbering:
                mark = os.urandom(6).hex()
                self.edit([edits.SetMetadata({_MARK: mark})])
                self._marks[mark] = len(self._edits)
                edits.apply(notebook, self._edits[-1:])
            write(self.path, notebook)
            self._stamp, self._notebook, self._saved_edits = self._current_stamp(), notebook, len(self._edits)

    def _current_stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


def _upgraded(document: dict[str, Any]) -> Notebook:
    is_old = document["nbformat"] == 3
    notebook = nbjson.loaded(_from_version_3(document) if is_old else nbjson.completed(document))
    _give_ids(notebook, keep=not is_old)
    notebook["nbformat_minor"] = 5
    nbjson.validate(notebook)
    return notebook


def _from_version_3(document: dict[str, Any]) -> Notebook:
    import nbformat

    with warnings.catch_warnings(action="ignore"):
        converted = nbformat.convert(nbformat.v3.to_notebook_json(document), 4)
    plain: Notebook = json.loads(json.dumps(converted))
    return plain


def _give_ids(notebook: Notebook, *, keep: bool) -> None:
    """Give each cell a unique id. One that won't do is made from the cell's place, so that two readings agree."""
    taken = set()
    for index, cell in enumerate(notebook["cells"]):
        id = cell.get("id")
        if not (keep and isinstance(id, str) and _CELL_ID.fullmatch(id)) or id in taken:
            cell["id"] = f"cell-{index}"
            while cell["id"] in taken:
                cell["id"] += "x"
        taken.add(cell["id"])


def _check_language(notebook: Notebook, name: str) -> None:
    metadata = notebook["metadata"]
    language = metadata.get("kernelspec", {}).get("language") or metadata.get("language_info", {}).get("name")
    if language and not str(language).lower().startswith(("python", "ipython")):
        raise InputError(
            "notebook-language",
            f"{name} is written in {str(language)[:40]}. Only Python notebooks can be run.",
        )


def _check_ours(notebook: Notebook, name: str) -> None:
    stored = notebook["metadata"].get("modelnb")
    found = header.find(notebook)
    formats = [stored.get("format") if isinstance(stored, dict) else None, found.format if found else None]
    if newer := [number for number in formats if isinstance(number, int) and number > FORMAT]:
        raise InputError(
            "notebook-newer",
            f"{name} has format {newer[0]}, and this version reads format {FORMAT}. Upgrade modelnb.",
        )
    masks.DeclaredMasks(found.masks if found else ())
    import fastjsonschema

    try:
        _validator()(notebook)
    except fastjsonschema.JsonSchemaException as error:
        raise _invalid(name, str(error).removeprefix("data.")[:200]) from None


@cache
def _validator() -> Any:
    import fastjsonschema

    return fastjsonschema.compile(json.loads(SCHEMA.read_bytes()))


def _invalid(name: str, reason: str) -> InputError:
    return InputError("notebook-invalid", f"{name} is not a valid notebook: {reason}. Repair it, or name another file.")


def _conflict(path: Path, where: str) -> InputError:
    return InputError(
        "notebook-invalid",
        f"{path} has a merge conflict {where}. Resolve it in an editor or with `nbdime mergetool`, and then run "
        "`modelnb record`. In outputs and in the metadata, either side will do.",
    )


def _too_large(name: object, size: str, limit: str) -> InputError:
    return InputError("too-large", f"{name} {size}; the limit is {limit}. Clear its outputs, or split it.")


def free_name(question: str, taken: Callable[[Path], bool]) -> Path:
    """Return an unused name for a notebook, made from the question's first words."""
    stem = "-".join(re.findall(r"[^\W_]+", question.lower())[:8])[:60].rstrip("-") or "notebook"
    names = (Path(f"{stem}.ipynb" if number == 1 else f"{stem}-{number}.ipynb") for number in itertools.count(1))
    return next(name for name in names if not taken(name))
