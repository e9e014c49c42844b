"""Matches the rows and columns of two versions of a table by their labels, and tells what has changed."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from .pairing import moved, paired
from .table_shapes import Label, Table
from .text import excerpts, really_differ

_NUMBER = re.compile(r"[-+]?[$€£]?\d[\d,]*+(?:\.\d++)?(?:e[-+]?\d++)?%?|NaN|nan|None|<NA>|")
_DECIMAL = re.compile(r"-?\d{1,15}(?:\.(\d{1,12}))?")
_MAX_KEY_COLUMNS = 4


@dataclass(frozen=True)
class TableChange:
    """`rows` and `columns` lead from a place in the new table to the place in the old one."""

    old: Table
    new: Table
    rows: dict[int, int]
    columns: dict[int, int]
    # The columns of the new table that name its rows, if its index doesn't.
    key: tuple[int, ...] = ()

    @cached_property
    def lost_rows(self) -> list[int]:
        return sorted(set(range(len(self.old.rows))) - set(self.rows.values()))

    @cached_property
    def new_rows(self) -> list[int]:
        return [row for row in range(len(self.new.rows)) if row not in self.rows]

    @cached_property
    def lost_columns(self) -> list[int]:
        return sorted(set(range(len(self.old.columns))) - set(self.columns.values()))

    @cached_property
    def new_columns(self) -> list[int]:
        return [column for column in range(len(self.new.columns)) if column not in self.columns]

    @cached_property
    def moved_rows(self) -> set[int]:
        if list(self.rows.values()) == sorted(self.rows.values()):
            return set()
        return moved(self.rows, suspects={row for row, _ in self.changed_cells()})

    def changed_cells(self) -> Iterator[tuple[int, int]]:
        """Yield the row and the column, in the new table, of each value that differs by more than rounding."""
        for row in self.rows:
            for column in self.columns:
                was, now = self.old_value(row, column), self.new.rows[row][column]
                is_padded = was != now and column in self._padded_columns and _as_decimal(was) == _as_decimal(now)
                if was != now and not is_padded and really_differ(was, now):
                    yield row, column

    def old_value(self, row: int, column: int) -> str:
        return self.old.rows[self.rows[row]][self.columns[column]]

    def lines(self, *, brief: bool = False) -> Iterator[str]:
        """Yield a line for each change. A `brief` one is for a reader who sees the table."""
        old_names = _row_names(self.old, [self.columns[column] for column in self.key])
        names, old_columns, columns = _row_names(self.new, self.key), _column_names(self.old), _column_names(self.new)
        yield from (f"column {old_columns[column]} is gone" for column in self.lost_columns)
        yield from (f"column {columns[column]} is new" for column in self.new_columns)
        yield from (f"column {columns[column]} has moved" for column in sorted(moved(self.columns)))
        is_cut = self.old.is_abbreviated or self.new.is_abbreviated
        if len(self.old.rows) != len(self.new.rows) and not is_cut:
            yield f"rows: {len(self.old.rows)} → {len(self.new.rows)}"
        has_one_value = len(columns) - len(self.key) == 1
        for row, column in self.changed_cells():
            was, now = (each or "(empty)" for each in excerpts(self.old_value(row, column), self.new.rows[row][column]))
            place = names[row] if brief and not names[row].isdecimal() else f"row {names[row]}"
            if not has_one_value or (not brief and self.new.columns[column]):
                place += f", {columns[column]}" if brief else f", column {columns[column]}"
            yield f"{place}: {was} → {now}"
        yield from (f"row {old_names[row]} is {'no longer shown' if is_cut else 'gone'}" for row in self.lost_rows)
        yield from (f"row {names[row]} is {'now shown' if is_cut else 'new'}" for row in self.new_rows)
        for row in sorted(self.moved_rows):
            # Rows that came or went above it may have put it back in its old place.
            has_places = not is_cut and self.rows[row] != row
            yield f"row {names[row]} has moved" + (
                f" from place {self.rows[row] + 1} to {row + 1}" if has_places else ""
            )

    @cached_property
    def _padded_columns(self) -> set[int]:
        """The columns whose numbers all have as many decimals. One new value can turn 212.5 into 212.50 there."""
        return {
            column
            for column, old_column in self.columns.items()
            if _has_even_decimals(self.new, column) and _has_even_decimals(self.old, old_column)
        }


def change_of(old: Table, new: Table, *, any_order: bool = False) -> TableChange:
    """Match two tables. With `any_order`, rows that nothing names are looked for in the whole table."""
    columns = paired(old.columns, new.columns)
    old_values = [tuple(row[column] for column in columns.values()) for row in old.rows]
    new_values = [tuple(row[column] for column in columns) for row in new.rows]

    def by(old_labels: Sequence[Label], new_labels: Sequence[Label], key: tuple[int, ...] = ()) -> TableChange:
        # Among rows with one label, the unchanged ones find each other first.
        rows = paired(list(zip(old_labels, old_values, strict=True)), list(zip(new_labels, new_values, strict=True)))
        return TableChange(old, new, paired(old_labels, new_labels, rows), columns, key)

    def equal_cells(change: TableChange) -> int:
        pairs = (zip(old_values[was], new_values[now], strict=True) for now, was in change.rows.items())
        return sum(one == other for pair in pairs for one, other in pair)

    by_index = by(_labels_or_places(old), _labels_or_places(new))
    if not (_is_numbered(old) and _is_numbered(new)):
        return by_index
    candidates = []
    if key := _key(old, new, columns):
        candidates.append(by(_values(old, [columns[column] for column in key]), _values(new, key), key))
    candidates.append(by_index)
    if any_order or len(old.rows) != len(new.rows):
        candidates.append(by([()] * len(old.rows), [()] * len(new.rows)))
    best = max(candidates, key=equal_cells)
    # Where a key has lost one row and gained another, pairing those two would only seem to fit better.
    is_key_sound = key and 2 * len(candidates[0].rows) > min(len(old.rows), len(new.rows))
    return candidates[0] if is_key_sound else best


def _is_numbered(table: Table) -> bool:
    """Return whether the index only counts the rows, or is not shown."""
    is_plain = all(len(label) <= 1 and all(map(str.isdecimal, label)) for label in table.labels)
    return is_plain and not any(table.index_names)


def _key(old: Table, new: Table, columns: dict[int, int]) -> tuple[int, ...]:
    """Return the first columns that tell all rows apart: those of text, or else a first one of whole numbers."""

    def is_unique(key: Sequence[int]) -> bool:
        sides = (_values(new, key), _values(old, [columns[column] for column in key]))
        return all(len(set(values)) == len(values) for values in sides)

    texts = [column for column in columns if not all(_NUMBER.fullmatch(row[column]) for row in new.rows)]
    choices = [texts[:count] for count in range(1, min(len(texts), _MAX_KEY_COLUMNS) + 1)]
    if 0 in columns and len(columns) > 1 and all(row[0].isdecimal() for row in new.rows):
        choices += [[0], [0, *texts[:_MAX_KEY_COLUMNS]]]
    return next((tuple(key) for key in choices if is_unique(key)), ())


def _values(table: Table, columns: Sequence[int]) -> list[Label]:
    return [tuple(row[column] for column in columns) for row in table.rows]


def _labels_or_places(table: Table) -> list[Label]:
    return [label or (str(place),) for place, label in enumerate(table.labels, 1)]


def _row_names(table: Table, key: Sequence[int]) -> list[str]:
    return _told_apart([", ".join(label) for label in (_values(table, key) if key else _labels_or_places(table))])


def _column_names(table: Table) -> list[str]:
    return _told_apart([", ".join(label) or str(place) for place, label in enumerate(table.columns, 1)])


def _told_apart(names: list[str]) -> list[str]:
    """Number the names that stand more than once."""
    counts, seen, found = Counter(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        found.append(f"{name} ({seen[name]} of {counts[name]})" if counts[name] > 1 else name)
    return found


def _has_even_decimals(table: Table, column: int) -> bool:
    numbers = (_DECIMAL.fullmatch(row[column]) for row in table.rows)
    return len({len(number[1] or "") for number in numbers if number}) == 1


def _as_decimal(text: str) -> str:
    return text.rstrip("0").removesuffix(".") if "." in text and _DECIMAL.fullmatch(text) else text
