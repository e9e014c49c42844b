"""Finding where a table starts among the first rows of a file or sheet, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from .columns import GAPS, NUMBER, untagged
from .inference import kind_of
from .numbers import UNIT

# A row's number, and its cells.
Row = tuple[int, list[str]]
MAX_TITLE_ROWS = 50
_YEAR = re.compile(r"(19|20)\d\d")
_UNIT = re.compile(rf"[(\[].*[)\]]|{UNIT}|-|(?i:units?|text)")


@dataclass
class Header:
    """Rows count from 0. `explicit` is set when pandas must be given `names`, as it can't take them from `row`."""

    row: int
    first_data: int
    names: list[str]
    explicit: bool = False
    units_row: int | None = None
    cells: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find(rows: Sequence[Row]) -> Header:
    """Return the header of a table, given its first rows that are not empty."""
    kinds = _column_kinds(rows)
    place = _header_index(rows, kinds)
    (number, cells), below = rows[place], rows[place + 1 :]
    if _is_data(cells, kinds):
        names = [f"column_{index + 1}" for index in range(max(len(row) for _, row in rows[place:]))]
        note = "Ambiguous: the first row looks like data, not names, so it is kept and the columns are numbered."
        header = Header(number, number, names, explicit=True, notes=[note])
    else:
        header = Header(number, number + 1, [untagged(cell) for cell in cells], cells=cells)
        if place and rows[place - 1][0] == number - 1 and _are_group_names(rows[place - 1][1], cells):
            _join_names(header, rows[place - 1][1], cells)
        elif len(below) > 1 and (_is_heading(below[0][1], kinds) or _only_units(below[0][1], kinds)):
            _read_second_row(header, cells, below[0], kinds)
    if place:
        header.notes.insert(0, f"The table starts in row {number + 1}; the rows above it are not loaded.")
    _make_distinct(header)
    return header


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _column_kinds(rows: Sequence[Row]) -> dict[int, str]:
    """Return the kind of each column of numbers or dates, judged from the lower rows, which are surely data."""
    lower = [cells[:200] for _, cells in rows[max(len(rows) // 2, min(2, len(rows) - 1)) :][-20:]]
    kinds = {}
    for index, cells in enumerate(zip_longest(*lower, fillvalue="")):
        found = [_kind(cell.strip()) for cell in cells if cell.strip() not in GAPS]
        for kind, count in Counter(found).most_common(1):
            if kind and count * 2 > len(found):
                kinds[index] = kind
    return kinds


def _kind(cell: str) -> str:
    return "year" if _YEAR.fullmatch(untagged(cell)) else kind_of(cell)


def _typed_cells(cells: Sequence[str], kinds: dict[int, str]) -> list[tuple[str, str]]:
    """Return the row's cells in the columns of numbers and dates, each with its column's kind."""
    pairs = [(cells[index].strip(), kind) for index, kind in kinds.items() if index < len(cells)]
    return [(cell, kind) for cell, kind in pairs if cell not in GAPS]


def _is_heading(cells: Sequence[str], kinds: dict[int, str], *, years: bool = False) -> bool:
    """Return whether the row has only words above the numbers and dates. With `years`, years and dates count too."""
    over = [(_kind(cell), kind) for cell, kind in _typed_cells(cells, kinds)]
    return bool(over) and all(not own or (years and own not in (kind, NUMBER)) for own, kind in over)


def _only_units(cells: Sequence[str], kinds: dict[int, str]) -> bool:
    return bool(kinds) and all(_UNIT.fullmatch(cell.strip()) for cell in cells if cell.strip())


def _header_index(rows: Sequence[Row], kinds: dict[int, str]) -> int:
    """Return the index of the header: the row that is wider than the titles above it, or that follows a preamble."""
    counts = [filled(cells) for _, cells in rows]
    usual = Counter(counts[len(counts) // 2 :]).most_common(1)[0][0]
    if max(counts) == 1 and len(rows) > 2 and rows[1][0] > rows[0][0] + 1 and not kinds and _has_no_gap(rows[1:]):
        return 1
    place = 0
    for index in range(1, min(len(rows) - 1, MAX_TITLE_ROWS)):
        above, (number, cells) = counts[:index], rows[index]
        heads = _is_heading(cells, kinds, years=True)
        if counts[index] > max(above):
            slight = max(above) == 1 or (max(above) * 2 <= counts[index] and not kinds)
            settled = _is_heading(rows[place][1], kinds, years=True) and counts[place] >= max(usual, 2)
            if (heads or slight) and not settled and not (max(above) > 1 and _lacks_only_index(rows[place][1], cells)):
                place = index
        elif heads and counts[index] == max(above) and _is_preamble(rows[:index], number, kinds):
            place = index
    return place


def _has_no_gap(rows: Sequence[Row]) -> bool:
    return rows[-1][0] - rows[0][0] == len(rows) - 1


def _lacks_only_index(upper: Sequence[str], lower: Sequence[str]) -> bool:
    return not upper[0].strip() and filled(upper) == filled(lower) - 1 and len(set(upper)) == len(upper)


def _is_preamble(rows: Sequence[Row], next_number: int, kinds: dict[int, str]) -> bool:
    """Return whether `rows` are details such as `Exported:, 2025-01-31`, which can be as wide as a narrow table."""
    if all(cells[0].strip().endswith(":") or cells[0].startswith(("#", "```")) for _, cells in rows):
        return True
    apart = rows[-1][0] < next_number - 1 and all(filled(cells) <= 2 for _, cells in rows)
    return apart and not (len(rows) > 2 and all(_is_data(cells, kinds) for _, cells in rows[1:]))


def _is_data(cells: Sequence[str], kinds: dict[int, str]) -> bool:
    over = _typed_cells(cells, kinds)
    texts = [untagged(cell) for cell, _ in over]
    counting = len(texts) > 1 and texts in ([str(start + n) for n in range(len(texts))] for start in (0, 1))
    return bool(over) and not counting and all(_kind(cell) == kind for cell, kind in over)


def _are_group_names(upper: Sequence[str], lower: Sequence[str]) -> bool:
    names = [cell.strip() for cell in lower if cell.strip()]
    only_above = any(a.strip() and not b.strip() for a, b in zip(upper, lower, strict=False))
    return filled(upper) > 1 and (len(set(names)) < len(names) or only_above)


def _join_names(header: Header, upper: Sequence[str], lower: Sequence[str]) -> None:
    group, header.names, header.explicit = "", [], True
    for above, name in zip_longest(upper, lower, fillvalue=""):
        group = untagged(above).strip() or group
        header.names.append(f"{group} {untagged(name).strip()}".strip() if above.strip() or name.strip() else "")
    header.notes.append("The column names are joined from two header rows.")


def _read_second_row(header: Header, cells: list[str], row: Row, kinds: dict[int, str]) -> None:
    number, lower = row
    words = [cell.strip() for index, cell in enumerate(lower[:200]) if index not in kinds and cell.strip()]
    has_groups = len(set(cells)) < len(cells) or filled(cells) < len(cells)
    if has_groups and filled(lower) > 1 and not _only_units(lower, kinds):
        _join_names(header, cells, lower)
    elif len(cells) > 1 and (all(map(_UNIT.fullmatch, words)) or len(_typed_cells(lower, kinds)) > 2):
        header.units_row = number
        header.notes.append(f"Row {number + 1} has words above numbers, like a row of units, and is not loaded.")
    else:
        header.notes.append(f"Row {number + 1} has words above numbers. It is kept, but could be part of the header.")
        return
    header.first_data = number + 1


def _make_distinct(header: Header) -> None:
    """Name the unnamed columns and number the repeated ones, as pandas does."""
    names = [name.strip() or f"Unnamed: {index}" for index, name in enumerate(header.names)]
    taken, seen = set(names), Counter[str]()
    header.explicit |= len(taken) < len(names) or any(name and not name.strip() for name in header.names)
    for index, name in enumerate(names):
        while seen[name] and (new := f"{name}.{seen[name]}") in taken:
            seen[name] += 1
        if seen[name]:
            names[index] = new
            taken.add(new)
        seen[name] += 1
    header.names = names
