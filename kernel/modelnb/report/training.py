"""Exports proved turns as training data in chat format, in which only the model's own words carry loss."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from modelnb import trace
from modelnb.config import Settings
from modelnb.errors import Error, InputError
from modelnb.files import digest
from modelnb.notebook import file
from modelnb.notebook.cells import Notebook, ours, role_of
from modelnb.proof.replay import ReplayOptions, replay
from modelnb.trace import Event

from . import findings

Message = dict[str, Any]
Example = dict[str, Any]
# Returns the part of a reply that the agent acted on.
Said = Callable[[str], str]
# Reviews, lessons and summaries are other conversations, which no replay proves.
_PURPOSES = ("step", "plan", "candidate")


async def export(
    path: Path, settings: Settings, said: Said, on_note: Callable[[str], None], data: Sequence[Path] = ()
) -> list[Example]:
    notebook, examples = file.read(path), []
    for entry in ours(notebook).get("turns", []):
        events = trace.read(entry.get("trace"))
        if why := _why_left_out(notebook, entry, events):
            on_note(f"Turn {entry['turn']} {why}")
        else:
            examples += conversations(events, said)
    if not examples:
        raise InputError("no-trace", f"{path} has no answered turn with a usable trace. Ask a question in it first.")
    result = await replay(path, settings, ReplayOptions(data, on_note=on_note))
    if result.verdict != "reproduced":
        raise Error("not-reproduced", f"Nothing was exported: mend {path} first. Its replay gave: {result.describe()}")
    return examples


def conversations(events: Sequence[Event], said: Said) -> list[Example]:
    """Return a turn's conversations: one, and another each time that its prompt was rewritten, as by a summary."""
    calls = [each for each in events if each["kind"] == "call" and each["outcome"] in ("ok", "cached")]
    calls = [call for call in calls if call["purpose"] in _PURPOSES]
    # The calls that are still to be exported, by the messages that they replied to.
    pending: dict[str, list[Event]] = defaultdict(list)
    for call in calls:
        pending[_keys(_prompt(call))[-1]].append(call)
    found = [_conversation(call, pending, said) for call in reversed(calls) if _keys(_prompt(call))[-1] in pending]
    return [example for example in reversed(found) if example["messages"]]


def _conversation(last: Event, pending: dict[str, list[Event]], said: Said) -> Example:
    messages = _prompt(last)
    keys = _keys(messages)
    # Of candidates that differ, only a later request shows which one was taken.
    if len({_text_and_calls(_as_message(call, said)) for call in pending[keys[-1]]}) == 1:
        messages.append(_as_message(last, said))
    weighted: list[Message] = []
    for key, message in zip(keys, messages, strict=False):
        weighted += _weighted(message, pending.pop(key, []), said) if message["role"] == "assistant" else [message]
    pending.pop(keys[-1], None)
    while weighted and not weighted[-1].get("weight"):
        weighted.pop()
    return {"messages": weighted} | ({"tools": tools} if (tools := last["request"].get("tools")) else {})


def _weighted(message: Message, calls: list[Event], said: Said) -> list[Message]:
    """Give a message the weight 1 only if it is the model's reply to the very messages before it."""
    own = next((call for call in calls if _wrote(call, message, said)), None)
    if own is None:
        return [message | {"weight": 0}]
    content = message["content"] or ""
    # The agent may have trimmed the space around a reply.
    prefill = next((each for each in (own["prefill"], own["prefill"].lstrip()) if content.startswith(each)), None)
    if prefill is None or not (content.removeprefix(prefill).strip() or message.get("tool_calls")):
        return [message | {"weight": 0}]
    if not prefill:
        return [message | {"weight": 1}]
    # A weight covers a whole message.
    rest = message | {"content": content.removeprefix(prefill), "weight": 1}
    return [{"role": "assistant", "content": prefill, "weight": 0}, rest]


def _wrote(call: Event, message: Message, said: Said) -> bool:
    text, functions = _text_and_calls(message)
    written = {(each["name"], each["arguments"]) for each in call["calls"]}
    forms = (call["reply"], said(call["reply"]))
    return set(functions) <= written and any(each.strip().startswith(text) for each in forms)


def _text_and_calls(message: Message) -> tuple[str, tuple[tuple[str, str], ...]]:
    functions = (call["function"] for call in message.get("tool_calls", []))
    return (message["content"] or "").strip(), tuple((each["name"], each["arguments"]) for each in functions)


def _as_message(call: Event, said: Said) -> Message:
    calls = [
        {"id": each["id"], "type": "function", "function": {"name": each["name"], "arguments": each["arguments"]}}
        for each in call["calls"]
    ]
    return {"role": "assistant", "content": said(call["reply"]) or None} | ({"tool_calls": calls} if calls else {})


def _prompt(call: Event) -> list[Message]:
    messages: list[Message] = call["request"]["messages"]
    return messages[:-1] if call["prefill"] else messages[:]


def _keys(messages: Sequence[Message]) -> list[str]:
    """Return a digest for each prefix of the messages: the one at index n stands for the first n."""
    keys = [""]
    for message in messages:
        keys.append(digest([keys[-1], message]))
    return keys


def _why_left_out(notebook: Notebook, entry: dict[str, Any], events: Sequence[Event]) -> str | None:
    if entry.get("status") != "answered":
        return "was not answered, so it is left out."
    if not events:
        return trace.MISSING
    if not any(event["kind"] == "end" and event["outcome"] == "answered" for event in events):
        return "is left out, since its trace does not end in an answer. Ask the question again."
    own = (ours(cell) for cell in notebook["cells"] if ours(cell).get("turn") == entry["turn"])
    if any(each.get("revised_in", entry["turn"]) != entry["turn"] for each in own):
        return "is left out: a later turn has revised it, so a replay can't prove it."
    doubted = {each.answer for each in findings.shown_in(notebook) if each.moving}
    if any(cell["id"] in doubted and ours(cell).get("turn") == entry["turn"] for cell in notebook["cells"]):
        return "is left out: a finding of the audit moves its answer. Mend that, or accept the finding."
    if not _cells_are_traced(notebook, entry["turn"], events):
        return "is left out: its cells are not those in its trace, so a replay can't prove it. Ask the question again."
    if not any(event["kind"] == "call" for event in events):
        return "is left out: its author was a coding agent or a program, whose prompts are not in the trace."
    return None


def _cells_are_traced(notebook: Notebook, turn: int, events: Sequence[Event]) -> bool:
    cells = [cell for cell in notebook["cells"] if turn in (ours(cell).get("turn"), ours(cell).get("revised_in"))]
    known = [_squeezed(text) for text in set(_texts(list(events)))]
    steps = [_squeezed(cell["source"]) for cell in cells if role_of(cell) == "step"]
    has_answer = any(role_of(cell) == "answer" for cell in cells)
    return has_answer and all(any(step in text for text in known) for step in steps)


def _squeezed(text: str) -> str:
    """Remove white space and backslashes, which a fence's indent or quoting may have changed."""
    return re.sub(r"[\s\\]+", "", text)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict):
        yield from _texts([*value.values(), _decoded(value.get("arguments"))])


def _decoded(arguments: Any) -> object:
    try:
        return json.loads(arguments)
    except (TypeError, ValueError, RecursionError):
        return None
