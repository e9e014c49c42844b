"""Findings in words. All of a finding comes from the sandbox, the model or the file, so it stays text in markdown."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from modelnb.sanitize import clean_markdown
from modelnb.sanitize.tex import JOINER
from modelnb.text import clip, printable_line

from . import answer, questions
from .cells import Cell, fenced, role_of
from .helpers.answer_template import Field

# A finding as its cell's metadata holds it. See `findings` in schema.json.
Entry = dict[str, Any]

TITLES = {
    "join-repeats": "A join repeats rows",
    "join-loses": "A join loses rows",
    "duplicate-rows": "Rows stand twice",
    "total-row": "A total stands among the rows",
    "dropped-keys": "A grouping leaves out rows",
    "converted-to-gaps": "A conversion loses values",
    "summed-gaps": "A sum takes gaps for zero",
    "spellings": "A category has several spellings",
    "placeholder": "A value may stand for a gap",
    "partial-period": "A period is only partly there",
    "scored-on-training-rows": "A model is scored on its training rows",
    "preprocessed-with-test-rows": "A model's preparation has seen its test rows",
    "loader-doubt": "The data may have been misread",
}
_MOST_LINES, _SHORT_VALUE, _LONGEST_SENTENCE = 6, 60, 400
_SENTENCE_END = re.compile(r"\n|(?<=[.!?]) +(?=[A-Z\0])")
_ADDRESS = re.compile(r"(?<=:)(?=//)|(?<=www)(?=\.)|(?<=@)(?=\w)", re.IGNORECASE)
_SETUP_LINE = re.compile(r"(#|import |from \S+ import |$)")


def title_of(kind: str) -> str:
    return TITLES.get(kind) or printable_line(kind).replace("-", " ").capitalize()


def change(what: str, old: str, new: str) -> str:
    """Say how a result differs under the other reading. For a long one, the lines that differ follow the first."""
    if old == new:
        return f"{what} is drawn otherwise"
    if _is_short(old, new):
        return f"{what} is {new}, not {old}"
    was, now = old.split("\n"), new.split("\n")
    # One wider number pads all the other rows of a table.
    old_words, new_words = ([tuple(line.split()) for line in side] for side in (was, now))
    matcher = difflib.SequenceMatcher(None, old_words, new_words)
    changed = [opcode for opcode in matcher.get_opcodes() if opcode[0] != "equal"]
    removed = [f"-{line}" for _, start, end, _, _ in changed for line in was[start:end]]
    added = [f"+{line}" for _, _, _, start, end in changed for line in now[start:end]]
    return "\n".join([f"{what} changes:", *_first_lines(removed), *_first_lines(added)])


def _first_lines(lines: Sequence[str]) -> list[str]:
    return [*(clip(line, 200) for line in lines[:_MOST_LINES]), *(["…"] if len(lines) > _MOST_LINES else [])]


def sentences(cell: Cell, moved: Mapping[str, tuple[str, str]]) -> tuple[list[str], set[str]]:
    """Return an answer's sentences with the other reading's values, and the fields that those sentences hold.

    `moved` has the old and the new text of each field. A field in a loop or a table has no sentence.
    """
    try:
        parts = answer.parts_of(answer.template_in(cell["source"]) or "")
    except ValueError:
        return [], set()
    names = [part.expression if isinstance(part, Field) else None for part in parts]
    words = [part.replace("\0", "") if isinstance(part, str) else "" for part in parts]
    marked = "".join(f"\0{index}\0" if name else words[index] for index, name in enumerate(names))
    old = answer.shown_fields_in(cell["outputs"])
    new = {name: f"{now} (not {was})" for name, (was, now) in moved.items() if _is_short(was, now) and was != now}
    shown = _plain(answer.text_in(cell["outputs"]) or "")
    found, quoted = [], set[str]()
    for sentence in _SENTENCE_END.split(marked):
        pieces = sentence.split("\0")
        fields = [str(names[int(index)]) for index in pieces[1::2]]
        if new.keys().isdisjoint(fields) or not old.keys() >= set(fields):
            continue
        was, now = (_filled(pieces, [values[name] for name in fields]) for values in (old, old | new))
        # The parts are those of all branches, so only the answer's own text tells which of them it shows.
        if was in shown and len(now) <= _LONGEST_SENTENCE and re.search(r"[^\W\d]", "".join(pieces[::2])):
            found.append(now)
            quoted.update(new.keys() & fields)
    return found, quoted


def place_of(cell: Cell | None) -> str:
    """Say where a finding is, in words that still hold when cells are added above."""
    if cell is None:
        return ""
    if role_of(cell) in ("loader", "answer"):
        return f"in the {role_of(cell)}"
    lines = (line.strip() for line in cell["source"].splitlines())
    first = next((line for line in lines if not _SETUP_LINE.match(line)), "")
    return f"in the cell with {code(clip(first, 60))}"


def code(text: str) -> str:
    return "`" + (printable_line(text).replace("`", "'") or " ") + "`"


def markdown(entries: Sequence[Entry], run: str | None, *, for_reader: bool = False) -> str:
    """Return the text of a findings cell. `run` names the run's inputs, and is None if that run is an earlier one.

    A reader, who has no notebook, gets no code, no command and no accepted finding.
    """
    pending = [each for each in entries if not each.get("accepted")]
    paragraphs = [_headline(pending, is_current=run is not None)] if pending else []
    for entry in pending:
        paragraphs += _finding(entry, for_reader=for_reader)
    if for_reader:
        return clean_markdown("\n\n".join(paragraphs))
    if pending and run is None:
        paragraphs.append("*`modelnb record NOTEBOOK --in-place` audits the present run, and renews this cell.*")
    elif pending:
        inputs = f", with {_text(run)}" if run else ""
        paragraphs.append(
            f"These numbers are from one run{inputs}. If the data, the parameters or the code have changed since, "
            "`modelnb audit NOTEBOOK` checks again."
        )
    for entry in entries:
        if entry.get("accepted"):
            command = code(f"modelnb audit NOTEBOOK --unaccept {entry['id']}")
            paragraphs.append(f"*Accepted:* {_text(title_of(entry['kind']))}. {command} takes that back.")
    return clean_markdown("\n\n".join(paragraphs))


def _headline(entries: Sequence[Entry], *, is_current: bool) -> str:
    moving = sum(bool(each.get("moves_answer")) for each in entries)
    count = moving or len(entries)
    findings = "a finding" if count == 1 else f"{count} findings"
    if is_current and moving:
        return f"**⚠ The audit has {findings} that {'changes' if count == 1 else 'change'} this answer.**"
    if is_current:
        return f"*The audit has {findings} that it could not check.*"
    since = "The data, the parameters or the code have changed since, and this run has not been audited."
    if moving:
        return f"**⚠ In an earlier run, the audit had {findings} that changed this answer.** {since}"
    return f"*In an earlier run, the audit had {findings} that it could not check.* {since}"


def _finding(entry: Entry, *, for_reader: bool) -> list[str]:
    title = _text(title_of(entry["kind"]))
    first = f"**{title}**" if entry.get("moves_answer") else title
    if entry.get("where") and not for_reader:
        first += f", {_text(entry['where'])}"
    paragraphs = [f"{first}."]
    if "message" in entry:
        example = f" For example: {code(entry['example'])}." if entry.get("example") else ""
        paragraphs.append(_text(entry["message"] + example))
        if entry.get("moves_answer"):
            paragraphs.append(_text(f"{entry.get('reading') or 'Under the other reading'}:"))
        else:
            paragraphs.append("Whether that changes the answer is not known.")
    for each in entry.get("changes", ()):
        line, _, lines = each.partition("\n")
        paragraphs += [_text(line), fenced(lines, "diff")] if lines else [f"> {_text(line)}"]
    if entry.get("intended"):
        paragraphs.append("The model says that this is intended. In its words: " + _text(f"“{entry['intended']}”"))
    if not for_reader:
        command = code(f"modelnb audit NOTEBOOK --accept {entry['id']}")
        paragraphs.append(f"If that is as it should be, accept it: {command}")
    return paragraphs


def _text(untrusted: str) -> str:
    """Return one line of markdown that shows this text, and makes no link of an address."""
    line = _ADDRESS.sub(JOINER, clip(printable_line(untrusted), 2000))
    # At the start of a line, these would open a fence.
    return questions.escaped(JOINER + line if line.startswith(("```", "~~~")) else line)


def _is_short(old: str, new: str) -> bool:
    return "\n" not in old + new and max(len(old), len(new)) <= _SHORT_VALUE


def _filled(pieces: Sequence[str], values: Sequence[str]) -> str:
    return _plain("".join(words + value for words, value in zip(pieces[::2], [*values, ""], strict=True)))


def _plain(text: str) -> str:
    return " ".join(re.sub(r"[*`]|^\s*(?:[#>]+|-) ", "", text).split())
