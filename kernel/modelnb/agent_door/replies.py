"""Results and errors as the JSON that an author gets: without control codes, and without what it may not see."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from modelnb.errors import Error, as_parts
from modelnb.holders import Json
from modelnb.notebook.findings import Finding
from modelnb.sanitize import clean_terminal
from modelnb.text import clip_middle, map_strings

from .results import AnswerResult, OpenResult, Result, StepResult

WITHHELD = "(withheld)"
_PRIVATE = (
    "The data is private, so the answer, its marks and its findings are withheld. They are in the user's notebook."
)
# The messages of other errors may quote the data.
_PLAIN_ERRORS = frozenset(
    {"usage", "no-turn", "too-large", "data-missing", "data-hidden", "notebook-missing", "cannot-write", "cannot-undo"}
    | {"config-invalid", "no-sandbox", "system", "environment-unavailable"}
)
_MAX_TEXT, _MAX_LINES = 60_000, 50


def of(result: Result) -> Json:
    plain: Json = json.loads(json.dumps(asdict(result, dict_factory=_public), default=str))
    bounded = {name: value[:_MAX_LINES] if name == "notes" else value for name, value in plain.items()}
    if len(plain.get("answer") or "") > _MAX_TEXT:
        bounded["notes"].append(f"Only {_MAX_TEXT:,} characters of the answer are given. The notebook has all of it.")
    return {"result": map_strings(bounded, lambda text: clean_terminal(clip_middle(text, _MAX_TEXT)))}


def _public(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if not name.startswith("_")}


def of_error(error: Error, *, shows_values: bool) -> Json:
    if not shows_values and error.code not in _PLAIN_ERRORS:
        text = f"That failed with {error.code}. The data is private, so the message is withheld. Tell the user."
        error = type(error)(error.code, text)
    return {"error": as_parts(error)}


def private(result: AnswerResult, reason: str) -> AnswerResult:
    """Return a finished turn's result with nothing of the data. Each line of its lists still counts."""
    names = ("unsupported_numbers", "input_changes", "doubts", "false_claims", "unchecked_claims", "computed")
    lists: dict[str, Any] = {name: [WITHHELD] * len(getattr(result, name)) for name in names}
    lists["findings"] = [Finding(WITHHELD, WITHHELD, each.cell, WITHHELD) for each in result.findings]
    return replace(result, answer=None, reason=reason, notes=[*result.notes, _PRIVATE], figures=[], **lists)


def bare(command: str, status: Any, notebook: Path, text: str) -> Result:
    """Return a command's result with only a status and a text."""
    if command == "answer":
        return AnswerResult(status=status, notebook=notebook, reason=text)
    return (OpenResult if command == "open" else StepResult)(status, notebook, output=text)


def running(command: str, notebook: Path) -> Json:
    text = f"The `{command}` is still running. Get its result with `wait`, or stop it with `undo`."
    result: Json = of(bare(command, "running", notebook, text))["result"]
    return result


def stopped(command: str, reply: Json) -> Json:
    """Return the reply to an undo that was to stop a running command, which gave `reply`."""
    result = reply.get("result", {})
    notebook = Path(result.get("notebook", ""))
    if result.get("status") == "interrupted":
        return of(StepResult("ok", notebook, output=f"The running `{command}` is stopped.", notes=result["notes"]))
    return of(StepResult("refused", notebook, output=f"{note_on_unread(command, reply)} Nothing is undone yet."))


def note_on_unread(command: str, reply: Json) -> str:
    if "result" not in reply:
        return f"An earlier `{command}` ended while nobody waited for it, with the error {reply['error'][1]}."
    result = reply["result"]
    cell = f", as cell {result['cell']}" if result.get("cell") else ""
    return f"An earlier `{command}` ended while nobody waited for it: {result['status']}{cell}."


def without_values(command: str, reply: Json, notebook: Path) -> Json:
    """Return an unread reply as a refusal that only says how it ended."""
    text = f"{note_on_unread(command, reply)} The settings have changed since, so its result is not shown."
    return of(bare(command, "interrupted", notebook, text))
