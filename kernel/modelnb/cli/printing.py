"""Prints results on stdout, and all else on stderr. Control codes are removed from all text."""

import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TextIO

from modelnb.errors import Error, refused_by_system


def show(text: str, stream: TextIO | None = None) -> None:
    from modelnb.sanitize import clean_terminal

    show_cleaned(clean_terminal(text), stream)


def show_cleaned(text: str, stream: TextIO | None = None) -> None:
    """Print text that has no control codes. This spares the import of the output filter."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding) + "\n")
    stream.flush()


def tell(text: str) -> None:
    show(text, sys.stderr)


def to_json(value: object) -> str:
    return json.dumps(value, default=_plain)


def show_json(value: object) -> None:
    print(to_json(value), flush=True)


def show_result(result: object, text: str, notes: Iterable[str] = (), *, as_json: bool) -> None:
    """Tell the notes, and then show the result: as JSON, or else as `text`."""
    for note in notes:
        tell(note)
    if as_json:
        show_json(result)
    else:
        show(text)


def exit_code_of_answer(result: Mapping[str, Any]) -> int:
    """Return 0 for an answer with no unsupported number or false claim that no proof has contradicted, or else 1."""
    is_supported = result["status"] == "answered" and not result["unsupported_numbers"] and not result["false_claims"]
    return 0 if is_supported and result["verdict"] in ("reproduced", "unverified") else 1


def fail(error: Error, *, as_json: bool, **more: object) -> int:
    """Print an error, and return its exit code."""
    tell(f"modelnb: {error.message}")
    if as_json:
        show_json(more | error_json(error))
    return error.exit_code


def error_json(error: Error | OSError) -> dict[str, Any]:
    if isinstance(error, OSError):
        error = refused_by_system(error)
    return {"error": {"code": error.code, "message": error.message}}


def _plain(value: Any) -> object:
    if isinstance(value, Path) or not hasattr(value, "__dict__"):
        return str(value)
    return {name: each for name, each in vars(value).items() if not name.startswith("_")}
