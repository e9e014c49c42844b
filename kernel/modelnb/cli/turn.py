"""`modelnb turn`. Its caller is a program, so it asks for no approval, even on a terminal."""

import argparse
import os
import sys
from types import SimpleNamespace
from typing import Any

from modelnb.agent_door.client import Call
from modelnb.errors import InputError, UnavailableError

from . import INTERRUPTED
from .printing import exit_code_of_answer, show_cleaned, show_json

_ARGUMENTS = {
    "open": ("question", "data", "privacy", "seed", "proof", "max_steps", "cell_timeout"),
    "step": ("code", "kind", "plan", "parameters", "replace", "scratch"),
    "answer": ("text", "kind", "plan", "parameters", "replace"),
}
_EXIT_CODES = {"open": 0, "ok": 0, "revised": 0, "closed": 0, "interrupted": INTERRUPTED}
_EXIT_CODES |= {"running": UnavailableError.exit_code}
# More than the longest argument may have, so that its own limit is what refuses it.
_MAX_INPUT_BYTES = 1_000_000


def run(arguments: argparse.Namespace) -> int:
    given = {name: _value(name, getattr(arguments, name)) for name in _ARGUMENTS.get(arguments.action, ())}
    result = Call(arguments.notebook, arguments.action, given, wait=getattr(arguments, "wait", None)).result()
    if arguments.json:
        show_json(result)
    else:
        _show(result)
    if result["status"] == "answered":
        return exit_code_of_answer(result)
    return _EXIT_CODES.get(result["status"], 1)


def _value(name: str, value: Any) -> object:
    if name == "data":
        return [os.path.abspath(each) for each in value]
    if name == "parameters":
        return "\n".join(value or ())
    if name not in ("question", "code", "text") or value != "-":
        return value
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("usage", f"The {name} is -, but nothing is piped in. Pipe it in, or give it as an argument.")
    return sys.stdin.buffer.read(_MAX_INPUT_BYTES).decode(errors="replace")


def _show(result: dict[str, Any]) -> None:
    for note in result["notes"]:
        show_cleaned(f"Note: {note}", sys.stderr)
    if "answer" in result:
        _show_answer(result)
    elif result.get("output"):
        show_cleaned(result["output"])
    for path in result.get("figures", ()):
        show_cleaned(f"Figure: {path}", sys.stderr if "answer" in result else sys.stdout)


def _show_answer(result: dict[str, Any]) -> None:
    """As with `ask`, stdout has the answer alone. Without one, it has what to do next."""
    from modelnb.notebook import answer, table_notes

    if result["status"] != "answered":
        show_cleaned(f"{result['status']}: {result['reason']}")
        return
    if result["answer"] is not None:
        show_cleaned(result["answer"])
    marked: Any = SimpleNamespace(**result)
    lines = [*table_notes.as_text(marked), *answer.marks_as_text(marked)]
    if result["unsupported_numbers"]:
        lines.append("Not computed by the notebook: " + ", ".join(result["unsupported_numbers"]))
    causes = f" ({', '.join(result['causes'])})" if result["causes"] else ""
    for line in (*lines, f"{result['verdict']}{causes}: {result['reason']}".removesuffix(": ")):
        show_cleaned(line, sys.stderr)
