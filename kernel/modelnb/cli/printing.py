"""Results go to stdout, and all else to stderr. No text reaches a terminal with its control codes."""

import json
import sys
from pathlib import Path
from typing import Any, TextIO

from modelnb.errors import Error


def show(text: str, stream: TextIO | None = None) -> None:
    from modelnb.sanitize import clean_terminal

    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    stream.write(clean_terminal(text).encode(encoding, "replace").decode(encoding) + "\n")
    stream.flush()


def tell(text: str) -> None:
    show(text, sys.stderr)


def to_json(value: object) -> str:
    return json.dumps(value, default=_plain)


def show_json(value: object) -> None:
    print(to_json(value), flush=True)


def fail(error: Error, *, as_json: bool, **more: object) -> int:
    tell(f"modelnb: {error.message}")
    if as_json:
        show_json({**more, "error": {"code": error.code, "message": error.message}})
    return error.exit_code


def _plain(value: Any) -> object:
    if isinstance(value, Path) or not hasattr(value, "__dict__"):
        return str(value)
    return {name: each for name, each in vars(value).items() if not name.startswith("_")}
