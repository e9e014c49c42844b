"""Under the user's `privacy = "schema"`, keeps a client from getting the values of its own code through other tools."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from modelnb.audit.findings import AuditResult
from modelnb.config import load_settings
from modelnb.errors import Error, InputError
from modelnb.notebook import file
from modelnb.notebook.cells import ours
from modelnb.notebook.findings import Finding
from modelnb.proof.record import RecordResult
from modelnb.report import bundle
from modelnb.sandbox import OUTPUTS

from .folder import Folder

_RULE = "The data is private, and this tool would show you its values. The user can run it on the command line."


def check_notebook(path: Path, folder: Folder) -> None:
    """Refuse a notebook that the client may have written."""
    if _is_private() and path.is_file():
        check_place(path, folder)
        _check_authors(path, path)


def check_bundle(path: Path, folder: Folder) -> None:
    if _is_private():
        check_place(path, folder)
        with tempfile.TemporaryDirectory(prefix="modelnb-bundle-") as unpacked:
            _check_authors(bundle.unpack(path, Path(unpacked)), path)


def check_place(path: Path, folder: Folder) -> None:
    """Refuse a file that a step may have written."""
    if _is_private() and folder.is_under_outputs(folder.admit(str(path))):
        raise InputError("data-private", f"{path} is under {OUTPUTS}/, where your code can write. {_RULE}")


def shown_of_audit(result: AuditResult) -> object:
    """Return the result, or under private data only where each finding is, its kind and what it moves."""
    if not _is_private():
        return result
    return {"notebook": result.notebook, "findings": list(map(_without_values, result.findings)), "notes": result.notes}


def shown_of_record(result: RecordResult) -> object:
    """Return the result, with no more of its findings than `shown_of_audit` gives."""
    if not _is_private() or not result.findings:
        return result
    shown = {name: value for name, value in vars(result).items() if not name.startswith("_")}
    return shown | {"findings": list(map(_without_values, result.findings))}


def _without_values(finding: Finding) -> dict[str, object]:
    return {
        "kind": finding.kind,
        "cell": finding.cell,
        "message": "The data is private. The user can see this finding with `modelnb audit`.",
        # A file may be named after a value.
        "moves": [
            {"expression": "(a file)" if move.expression.startswith("(the file ") else move.expression}
            | {"old": None, "new": None, "cell": move.cell}
            for move in finding.moves
        ],
        "checked": finding.checked,
        "accepted": finding.accepted,
    }


@contextlib.contextmanager
def hiding_errors() -> Iterator[None]:
    """Under private data, keep only the line that names a failed cell, since its error may quote a value."""
    try:
        yield
    except Error as error:
        if error.code != "cell-failed" or not _is_private():
            raise
        raise Error(error.code, f"{error.message.splitlines()[0]} `modelnb audit` shows the user why.") from None


def _check_authors(notebook: Path, named: Path) -> None:
    from modelnb.agent_door.session import AUTHOR

    stored = ours(file.read(notebook))
    if "open_turn" in stored or any(turn.get("model") == AUTHOR for turn in stored.get("turns", [])):
        raise InputError("data-private", f"A coding agent has written in {named}. {_RULE}")


def _is_private() -> bool:
    return load_settings().privacy == "schema"
