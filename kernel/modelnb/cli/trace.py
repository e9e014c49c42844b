"""`modelnb trace`: show the events of a turn."""

import argparse
import json
import textwrap
from datetime import datetime
from pathlib import Path

from modelnb import trace
from modelnb.errors import InputError
from modelnb.notebook import file
from modelnb.notebook.cells import ours
from modelnb.text import clip
from modelnb.trace import Event

from .printing import show, show_json

_IN_COLUMNS = ("kind", "outcome", "seconds", "time")
_LONGEST_DETAIL = 70


def run(arguments: argparse.Namespace) -> int:
    if arguments.notebook:
        id, events = _of_notebook(arguments.notebook, arguments.turn)
    elif arguments.turn is not None:
        raise InputError("usage", "--turn counts the turns of a notebook. Name the notebook too.")
    elif not (events := trace.read(id := trace.latest())):
        raise InputError("no-trace", "There is no trace yet. Ask a question, with the setting `trace` on.")
    if arguments.json:
        shown = events if arguments.full else list(map(_without_request, events))
        show_json({"trace": id, "totals": _totals(events), "events": shown})
    else:
        _show_turn(events, full=arguments.full)
    return 0


def _of_notebook(path: Path, number: int | None) -> tuple[str | None, list[Event]]:
    turns = {entry["turn"]: entry for entry in ours(file.read(path)).get("turns", [])}
    if not turns:
        raise InputError("no-trace", f"{path} has no turn, so it has no trace. Ask a question in it first.")
    number = max(turns) if number is None else number
    if number not in turns:
        raise InputError("usage", f"{path} has no turn {number}. Choose one of: {', '.join(map(str, turns))}.")
    if not (events := trace.read(turns[number].get("trace"))):
        raise InputError("no-trace", f"Turn {number} of {path} {trace.MISSING}")
    return turns[number]["trace"], events


def _show_turn(events: list[Event], *, full: bool) -> None:
    start, totals = events[0], _totals(events)
    when = datetime.fromtimestamp(start.get("time", 0))
    what = f"Turn {start['turn']}" if start.get("turn") else "Calls to tools"
    show(", ".join(filter(None, [f"{what} in {start.get('folder')}", start.get("model"), f"{when:%Y-%m-%d %H:%M:%S}"])))
    show(textwrap.indent(str(start.get("question")), "> ") + "\n")
    for event in events[1:]:
        about = _about_call(event) if event["kind"] == "call" else _details(event)
        show(f"{event['kind']:<9} {event['outcome']:<12} {event['seconds']:>7.2f} s  {about}".rstrip())
        if full and (whole := _whole(event)):
            show(textwrap.indent(whole, "    "))
    show(
        f"\nCalls: {totals['calls']}, of which {totals['cached']} cached and {totals['left_machine']} left this "
        f"machine. Tokens: {totals['prompt_tokens']:,} in, {totals['completion_tokens']:,} out."
    )


def _about_call(call: Event) -> str:
    tokens = f"{call.get('prompt_tokens', 0):,} + {call.get('completion_tokens', 0):,} tokens"
    place = f"sent to {call.get('endpoint')}" if call.get("left_machine") else "on this machine"
    error = f": {call['error']['message']}" if call.get("error") else ""
    return f"{call.get('purpose')}, {tokens}, {place}{error}"


def _details(event: Event) -> str:
    return ", ".join(f"{key}: {_one_line(value)}" for key, value in event.items() if key not in _IN_COLUMNS and value)


def _one_line(value: object) -> str:
    text = " ".join((value if isinstance(value, str) else json.dumps(value)).split())
    return clip(text, _LONGEST_DETAIL)


def _whole(event: Event) -> str:
    """Return an event's details as ASCII JSON, which hides no character and loses none to the terminal's filter."""
    names = ("request", "reply", "calls") if event["kind"] == "call" else event.keys() - _IN_COLUMNS
    whole = {name: value for name, value in event.items() if name in names and value}
    return json.dumps(whole, indent=2) if whole else ""


def _without_request(event: Event) -> Event:
    return {name: value for name, value in event.items() if name != "request"}


def _totals(events: list[Event]) -> dict[str, int]:
    calls = [event for event in events if event["kind"] == "call"]
    counted = ("left_machine", "prompt_tokens", "completion_tokens")
    totals = {"calls": len(calls), "cached": sum(call["outcome"] == "cached" for call in calls)}
    return totals | {name: sum(call.get(name, 0) for call in calls) for name in counted}
