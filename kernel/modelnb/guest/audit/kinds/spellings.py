"""One category in several spellings: in case, spaces, accents or marks, by a slip of one letter, or abbreviated."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from .. import abbreviations, frames, wording
from ..subjects import Call, Found, Table
from ..watcher import Watcher

# Among more categories, or in shorter words, real names differ by a letter.
_MOST_FOR_SLIPS, _SHORTEST_SLIP = 50, 5
_TIMES_A_SLIP = 5
_LONGEST_CATEGORY = 100


def install(watcher: Watcher) -> None:
    # The spellings that were found in a file, as pairs of a column and a text.
    known: set[tuple[Any, str]] = set()

    def check_table(table: Table) -> Iterator[Found]:
        for name, counts in table.texts.items():
            if usual := _usual_spellings(counts):
                known.update((name, text) for pair in usual.items() for text in pair)
                yield _found(table.name, table, name, counts, usual)

    def check_concat(call: Call) -> Iterator[Found]:
        texts = Table("", call.result.copy(deep=False)).texts if frames.is_frame(call.result) else {}
        for name, counts in texts.items():
            usual = _usual_spellings(counts)
            if any((name, text) not in known for text in usual):
                yield _found(wording.CONCATENATED, call, name, counts, usual)

    watcher.on_table(check_table)
    watcher.on_call("pandas:concat", check_concat)


def _found(where: str, source: Table | Call, name: Any, counts: dict[str, int], usual: dict[str, str]) -> Found:
    odd, example = sum(counts[text] for text in usual), next(iter(usual))
    return Found(
        "spellings",
        f"{where} {name}",
        [name],
        f"In {where}, {wording.count(odd, 'value')} of {wording.column(name)} "
        f"{'is' if odd == 1 else 'are'} spelt otherwise than the rest of the category.",
        {"rows": len(source.result), "values": odd, "spellings": len(usual)},
        f"{wording.value(example)} beside {wording.value(usual[example])}",
        "With one spelling for each",
        lambda: _respelt(source.result, name, usual),
    )


def _usual_spellings(counts: dict[str, int]) -> dict[str, str]:
    """Return for each rarer spelling the most frequent one."""
    rows = sum(counts.values())
    # Names and free text are no categories.
    if len(counts) > 0.75 * rows:
        return {}
    first: dict[str, str] = {}
    usual = {}
    for text in (each for each in counts if len(each) <= _LONGEST_CATEGORY):
        other = first.setdefault(_plain(text), text)
        # Codes of one letter may differ by their case alone.
        is_code = len(text) == len(other) == 1 and counts[text] > counts[other] / 2
        if other != text and not is_code:
            usual[text] = other
    if len(first) <= _MOST_FOR_SLIPS:
        slips = {slip: text for text in reversed(first.values()) for slip in _slips(text)}
        for text in first.values():
            if (meant := slips.get(text.casefold())) and counts[meant] >= _TIMES_A_SLIP * counts[text]:
                usual[text] = meant
    for pair in abbreviations.full_names({text: counts[text] for text in first.values() if text not in usual}).items():
        rare, frequent = sorted(pair, key=counts.__getitem__)
        usual = {text: frequent if meant == rare else meant for text, meant in usual.items()}
        usual[rare] = usual.get(frequent, frequent)
    return usual if len(first) <= rows / 2 else {}


def _plain(text: str) -> str:
    if any(map(str.isdigit, text)):
        return " ".join(text.casefold().split())
    if not text.isascii():
        text = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return re.sub(r"[\s._,']|(?<=\w)[-/](?=\w)", "", text.casefold().replace("&", "and")) or text


def _slips(text: str) -> Iterator[str]:
    """Yield the text with a letter left out, doubled, or swapped with the next. A word's first letter is left alone."""
    text = text.casefold()
    for word in re.finditer(rf"[^\W\d_]{{{_SHORTEST_SLIP},}}", text):
        for place in range(word.start() + 1, word.end()):
            before, letter, after = text[:place], text[place], text[place + 1 :]
            yield from (before + after, before + letter * 2 + after, before + after[:1] + letter + after[1:])


def _respelt(frame: Any, name: Any, usual: dict[str, str]) -> Any:
    values = frame[name].mask(frame[name].isin(list(usual)), frame[name].astype(object).map(usual))
    if values.dtype == "category":
        values = values.cat.remove_categories(list(usual))
    return frames.with_column(frame, name, values)
