"""The arguments of the commands, checked in the one place that all ways in pass."""

import textwrap
from dataclasses import dataclass, replace
from typing import Any, cast

from modelnb.config import Settings, load_settings
from modelnb.config.settings import tightened
from modelnb.errors import InputError
from modelnb.holders import Json
from modelnb.text import clip
from modelnb.turn.actions import Kind
from modelnb.turn.door import check_question

MAX_CHARACTERS = 200_000
OPTIONS = ("privacy", "seed", "proof", "max_steps", "cell_timeout")
_KINDS = {"step": ("python", "sql", "bash", "retract"), "answer": ("answer", "ask", "unanswerable", "intended")}


@dataclass(frozen=True)
class Submission:
    """What `step` or `answer` is given. `text` is the code or the answer."""

    text: str
    kind: Kind
    plan: str
    parameters: str
    replaces: str | None
    is_scratch: bool


def submission(command: str, given: Json) -> Submission:
    name, kinds = "code" if command == "step" else "text", _KINDS[command]
    text, kind, lines = _text(given, name), _text(given, "kind") or kinds[0], _text(given, "parameters")
    replaces = _text(given, "replace") if given.get("replace") is not None else None
    if kind not in kinds:
        raise InputError("usage", f"There is no kind {clip(kind, 40)!r}. Choose one of: {', '.join(kinds)}.")
    if not text and not (lines and replaces):
        raise InputError("usage", f"The {name} is empty. Give it as an argument, or as - with standard input.")
    if replaces is not None and kind in ("retract", "ask", "unanswerable", "intended"):
        raise InputError("usage", f"The kind {kind} replaces no cell. Leave `replace` out.")
    if given.get("scratch") and (replaces is not None or kind == "retract"):
        raise InputError("usage", "A scratch step changes nothing, so it can't replace or retract. Choose one.")
    return Submission(text, cast(Kind, kind), _text(given, "plan"), lines, replaces, bool(given.get("scratch")))


def check_opening(given: Json) -> None:
    if not isinstance(given["question"], str):
        raise InputError("usage", f"The question must be text, not {type(given['question']).__name__}.")
    check_question(given["question"])


def settings_for(opening: Json, *, is_confined: bool) -> Settings:
    """Return the user's settings with the options of `open`. None of those can loosen the privacy."""
    options = {name: opening.get(name) for name in OPTIONS}
    users, theirs = load_settings(), load_settings(**options)
    chosen: dict[str, Any] = {name: getattr(theirs, name) for name in OPTIONS if name != "privacy"}
    if is_confined:
        chosen |= {name: min(getattr(users, name), chosen[name]) for name in ("max_steps", "cell_timeout")}
    return replace(tightened(users, options), **chosen)


def _text(given: Json, name: str) -> str:
    value = given.get(name) or ""
    if not isinstance(value, str):
        raise InputError("usage", f"`{name}` must be text, not {type(value).__name__}.")
    if len(value) > MAX_CHARACTERS:
        raise InputError(
            "too-large", f"`{name}` has {len(value):,} characters; the limit is {MAX_CHARACTERS:,}. Put data in a file."
        )
    lines = value.replace("\r\n", "\n").removeprefix("\ufeff").replace("\0", "\ufffd").encode(errors="replace").decode()
    return textwrap.dedent(lines).strip("\n").rstrip() if lines.lstrip("\n")[:1] in " \t" else lines.strip()
