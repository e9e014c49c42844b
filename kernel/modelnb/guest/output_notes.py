"""Tells the host what an output doesn't show: the rest of an abbreviated table, and which times the log put there.

A display carries its note in its metadata, so the note is saved with it. A stream has no metadata in a notebook, so
its notes go in the metadata of the message.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import re
import zlib
from collections import defaultdict, deque
from typing import Any, Callable

from . import after_import
from .table_digest import TableDigest, TooLarge

MAX_VALUES_PER_CELL = 4_000_000
TABLES_KEY = "modelnb_tables"
# The functions that may abbreviate, by their module. Each takes the table first, and returns its text.
_ABBREVIATING = {
    "pandas": [
        "DataFrame.__repr__",
        "Series.__repr__",
        "Index.__repr__",
        "Categorical.__repr__",
        "api.extensions.ExtensionArray.__repr__",
    ],
    "pandas.io.formats.style": ["Styler._repr_html_"],
    "polars": ["DataFrame.__str__", "Series.__str__"],
    "numpy._core.arrayprint": ["_array2string"],
    "numpy.core.arrayprint": ["_array2string"],
    # A masked array drops its middle before NumPy's printer sees it.
    "numpy.ma.core": ["MaskedArray.__repr__", "MaskedArray.__str__"],
}
# How libraries show that they have left something out. It is looked for in the text that no digest covers.
_LEFT_OUT = re.compile(
    r"""(?x)
      \[\d+\ rows\ x\ \d+\ columns\] | Length:\ \d+,\ dtype       # pandas
    | [\d.'"\]],?\s{0,80}\.\.\.,\s{0,80}[-\d'"\[][^\]\n]{0,400}[\]\n]   # arrays, tensors, Arrow
    | [\d.\]]\s{1,80}\.\.\.\s{1,80}(?:-?\d|\[\s{0,20}-?\d)        # printed arrays, xarray
    | (?:[Tt]rue|[Ff]alse|nan|null),\s{0,80}\.\.\.,                # the same, next to a word
    | ['"]\ \.\.\.\ ['"] | [\d'"],\ \.\.\.[\]})]                    # xarray's texts, reprlib
    | ,\n\ {1,80}\.\.\.[\]})\n]                                   # IPython's long lists, Arrow's arrays
    | \n\.{2,3}\ {1,200}\.{2,3}[\ \n] | \n\ \ :\t:\n               # pandas' to_string, SciPy's sparse matrices
    | …\ {0,200}[│┆] | │\ {1,200}·\ {1,200}│                      # polars, DuckDB
    | >(?:\.\.\.|&hellip;)</t[dh]>
    | \.\.\.</td>(?<=[^<>]{40}\.\.\.</td>)                        # a long cell in pandas' HTML
    """
)
_DISPLAYS = ("display_data", "execute_result", "update_display_data")
_AFTER_TIME = 12


class _State:
    def __init__(self) -> None:
        self.in_cell = False
        self.in_repr = False
        self.budget = 0
        # The abbreviated texts that have been made and not yet shown, without white space, and their digests.
        self.tables: deque[tuple[str, dict[str, str]]] = deque(maxlen=100)
        # The latest lines of the log, and where the time stands in each.
        self.logged: deque[tuple[str, int, int]] = deque(maxlen=8)
        self.unsent: dict[str, deque[dict[str, Any]]] = defaultdict(deque)


_state = _State()
# Each is called with the text and the table whenever a library abbreviates one.
on_abbreviated: list[Callable[[str, Any], None]] = []


def install(shell: Any, session: Any) -> None:
    """Start noting, also in the libraries that are imported later."""
    shell.events.register("pre_execute", _begin_cell)
    shell.events.register("post_execute", _end_cell)
    session.serialize = _adding_notes(session.serialize)
    logging.Formatter.format = _noting_time(logging.Formatter.format)  # type: ignore[method-assign,assignment]
    plain_text = type(shell.display_formatter.formatters["text/plain"])
    plain_text.__call__ = _noting_long_list(plain_text.__call__)
    for name in _ABBREVIATING:
        after_import.register(name, _wrap_functions)


def before_write(stream: str, text: str) -> None:
    """Note what is about to be written to a stream. The notes leave with its next message."""
    if len(text) > 2 and _may_be_abbreviated(text) and (tables := _tables_in(text)):
        _state.unsent[stream].append({"tables": tables})
    if not _state.logged:
        return
    for line, start, end in tuple(_state.logged):
        if text.startswith(line):
            # A checksum, since the host masks secrets only in a message's content.
            sign = zlib.crc32(line[: end + _AFTER_TIME].encode("utf-8", "replace"))
            _state.unsent[stream].append({"log_time": [start, end, sign]})
            break


def _begin_cell() -> None:
    _state.in_cell, _state.budget = True, MAX_VALUES_PER_CELL


def _end_cell() -> None:
    _state.in_cell = False
    _state.logged.clear()


def _wrap_functions(module: Any) -> None:
    for path in _ABBREVIATING[module.__name__]:
        # Where a version has no such function, its abbreviations are still found in the text, and named as unchecked.
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            *owners, name = path.split(".")
            owner = functools.reduce(getattr, owners, module)
            function = getattr(owner, name) if owners else vars(module)[name]
            setattr(owner, name, _noting_table(function))


def _noting_table(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def noting(table: Any, *arguments: Any, **options: Any) -> Any:
        if _state.in_repr or not _state.in_cell:
            return original(table, *arguments, **options)
        _state.in_repr = True
        try:
            text = original(table, *arguments, **options)
            if original.__name__ == "_repr_html_":
                if text and "_trim" in text:
                    _note_table(text, table.data)
            elif ".." in text or "…" in text:
                _note_table(text, table)
                for listener in on_abbreviated:
                    with contextlib.suppress(Exception):
                        listener(text, table)
            return text
        finally:
            _state.in_repr = False

    return noting


def _noting_long_list(original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(original)
    def noting(formatter: Any, value: Any) -> Any:
        text = original(formatter, value)
        if type(value) in (list, tuple, dict, set) and text and 0 < formatter.max_seq_length < len(value):
            _note_table(text, value)
        return text

    return noting


def _note_table(text: str, table: Any) -> None:
    digest = TableDigest(_state.budget)
    # A table may hold any object, and the cell must not fail because of us.
    try:
        note = digest.of(table)
    except TooLarge:
        note = {"unchecked": "too-large"}
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException:  # A panic in polars is no Exception.
        note = {"unchecked": "unreadable"}
    _state.budget = digest.budget
    _state.tables.append(("".join(text.split()), note))


def _tables_in(text: str) -> list[dict[str, str]]:
    """Return a note for each abbreviated table in `text`. Its white space may have changed, as in a list of tables."""
    notes, squeezed = [], "".join(text.split())
    for table in reversed(tuple(_state.tables)):
        start = squeezed.find(table[0])
        if start >= 0:
            text = "" if table[0] == squeezed else _without(text, start, len(table[0]))
            squeezed = "".join(text.split())
            notes.append(table[1])
            with contextlib.suppress(ValueError):
                _state.tables.remove(table)
    if _LEFT_OUT.search(text):
        notes.append({"unchecked": "unreadable"})
    return notes


def _without(text: str, start: int, length: int) -> str:
    """Cut a part out of `text`. Its start and its length don't count white space."""
    places = [place for place, char in enumerate(text) if not char.isspace()]
    return f"{text[: places[start]]} {text[places[start + length - 1] + 1 :]}"


def _noting_time(original: Callable[[Any, Any], str]) -> Callable[[Any, Any], str]:
    @functools.wraps(original)
    def format(formatter: Any, record: Any) -> str:
        text = original(formatter, record)
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            if formatter.usesTime():
                line = text.partition("\n")[0]
                start = line.index(record.asctime)
                end = start + len(record.asctime)
                if "msecs" in formatter._fmt and line[end + 1 : end + 4] == f"{int(record.msecs):03d}":
                    end += 4
                _state.logged.append((line, start, end))
        return text

    return format


def _adding_notes(serialize: Callable[..., Any]) -> Callable[..., Any]:
    def serialize_with_notes(message: dict[str, Any], *arguments: Any, **options: Any) -> Any:
        # Notebook code may publish anything, and the message must leave as it would without us.
        with contextlib.suppress(AttributeError, LookupError, TypeError):
            message = _with_notes(message)
        return serialize(message, *arguments, **options)

    return serialize_with_notes


def _with_notes(message: dict[str, Any]) -> dict[str, Any]:
    kind, content = message["msg_type"], message["content"]
    notes: list[dict[str, Any]] = []
    if kind == "stream":
        unsent = _state.unsent[content["name"]]
        notes = [unsent.popleft() for _ in range(len(unsent))]
    elif kind in _DISPLAYS:
        # The types of one output repeat each other.
        texts = (content["data"].get(f"text/{name}") for name in ("plain", "html", "markdown"))
        found = (_tables_in(text) for text in texts if isinstance(text, str) and _may_be_abbreviated(text))
        if tables := next(filter(None, found), None):
            metadata = {**(content.get("metadata") or {}), TABLES_KEY: tables}
            return {**message, "content": {**content, "metadata": metadata}}
    elif kind in ("comm_open", "comm_msg"):
        state = content["data"]["state"]
        shown = [
            state.get("value"),
            *(each.get("text") or each.get("data", {}).get("text/plain") for each in state.get("outputs", ())),
        ]
        texts = (text for text in shown if isinstance(text, str) and _may_be_abbreviated(text))
        notes = [{"tables": tables} for tables in map(_tables_in, texts) if tables]
    return {**message, "metadata": {**message["metadata"], "modelnb": notes}} if notes else message


def _may_be_abbreviated(text: str) -> bool:
    return ".." in text or "…" in text or "·" in text or "&hellip;" in text or ":\t:" in text
