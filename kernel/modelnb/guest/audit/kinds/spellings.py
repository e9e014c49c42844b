"""One category in several spellings: in case, spaces, accents, dots, or the marks between its words."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from .. import wording
from ..queries import with_column
from ..watcher import Found, Table, Watcher

_MOST_CATEGORIES = 2000


def install(watcher: Watcher) -> None:
    watcher.on_table(_check)


def _check(table: Table) -> Iterator[Found]:
    for name, values in table.result.items() if table.result.columns.is_unique else ():
        if values.dtype.kind in "OU" and (usual := _usual_spellings(values)):
            odd, example = values.isin(list(usual)), next(iter(usual))
            yield Found(
                "spellings",
                f"{table.name} {name}",
                f"In {table.name}, {wording.count(odd.sum(), 'value')} of {wording.column(name)} "
                f"{'is' if odd.sum() == 1 else 'are'} spelt otherwise than the rest of the category.",
                {"rows": len(values), "values": int(odd.sum()), "spellings": len(usual)},
                f"{wording.value(example)} beside {wording.value(usual[example])}",
                "With one spelling for each",
                lambda name=name, usual=usual: _respelt(table.result, name, usual),  # type: ignore[misc]
            )


def _usual_spellings(values: Any) -> dict[str, str]:
    """Return for each rarer spelling the most frequent one."""
    try:
        counts = values.value_counts()
    except TypeError:
        return {}
    if len(counts) > _MOST_CATEGORIES:
        return {}
    first: dict[str, str] = {}
    for text in (each for each in counts.index if isinstance(each, str)):
        first.setdefault(_plain(text), text)
    # Names and free text are no categories.
    if len(first) > counts.sum() / 2:
        return {}
    spelt = ((text, first[_plain(text)]) for text in counts.index if isinstance(text, str))
    return {text: usual for text, usual in spelt if text != usual}


def _plain(text: str) -> str:
    # Single letters and short codes may differ by their case alone.
    if len(text.strip()) < 2 or any(map(str.isdigit, text)):
        return " ".join(text.split())
    letters = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return re.sub(r"[\s._]|(?<=\w)-(?=\w)", "", letters.casefold())


def _respelt(frame: Any, name: Any, usual: dict[str, str]) -> Any:
    return with_column(
        frame, name, frame[name].mask(frame[name].isin(list(usual)), frame[name].astype(object).map(usual))
    )
