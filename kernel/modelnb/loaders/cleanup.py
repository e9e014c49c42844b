"""Turning a scanned table into the arguments of a pandas reader, and the statements that follow the reader."""

from dataclasses import dataclass

from . import inference
from .columns import MISSING, PANDAS_MISSING, TYPED, WORDS, Column
from .conversions import ISO, Conversion, statements
from .reading import FRAME, python
from .scanning import Scan


@dataclass
class Cleanup:
    arguments: dict[str, object]
    statements: list[str]
    notes: list[str]
    conversions: dict[str, Conversion]
    # The texts that the reader takes for missing values.
    missing: list[str]


def plan(scan: Scan, separator: str = "", *, whole: bool = True) -> Cleanup:
    """Plan the loading of a table. A sheet has no `separator`. `whole` is false if only the start was scanned."""
    columns = [scan.columns[index] for index in scan.used]
    found = inference.infer(columns, separator)
    arguments, missing = _position_arguments(scan), sorted(PANDAS_MISSING)
    if not whole or any(each.gaps & WORDS and found[each.name].kind in ("text", "id") for each in columns):
        missing = MISSING
        arguments |= {"keep_default_na": False, "na_values": missing}
    inference.add_cleaning(columns, found, missing)
    padded_names = not scan.header.explicit and any(cell != cell.strip() for cell in scan.header.cells)
    lines = []
    if separator and whole and not (padded_names or scan.filters or scan.has_blank_rows):
        later = {name: each for name, each in found.items() if each.edits or each.kind == "date"}
        as_text = [name for name, each in found.items() if each.kind == "id" or (name in later and each.kind != "text")]
        if as_text := [name for name in as_text if found[name].format != ISO]:
            arguments["dtype"] = dict.fromkeys(as_text, "str")
        lines += statements(later)
    else:
        # Rows that are not data would spoil the types that pandas infers, so types come after they are gone.
        arguments["dtype"] = "object"
        if padded_names or any(cell.startswith(TYPED) for cell in scan.header.cells):
            lines.append(f"{FRAME} = {FRAME}.rename(columns=lambda name: str(name).strip())")
        lines += _drop_rows(scan, columns)
        if not whole and (names := [name for name, each in found.items() if each.kind == "whole"]):
            # Any other surprise in the rows that were not scanned makes a conversion fail by itself.
            test = rf'{FRAME}[{python(names)}].apply(lambda values: values.str.match(r"0\d").any()).any()'
            lines.append(f'assert not {test}, "A column of numbers has leading zeros further down: keep it as text."')
        lines += inference.cast_to_text(columns, found) + statements(found)
    return Cleanup(arguments, lines, scan.notes + inference.notes(found), found, missing)


def _position_arguments(scan: Scan) -> dict[str, object]:
    header, used = scan.header, scan.used
    arguments: dict[str, object] = {}
    if header.explicit:
        arguments = {"skiprows": header.first_data, "header": None, "names": [scan.columns[i].name for i in used]}
    elif header.units_row is not None:
        arguments = {"skiprows": [*range(header.row), header.units_row]}
    elif header.row:
        arguments = {"skiprows": header.row}
    if len(used) < max(len(scan.columns), scan.widest):
        arguments["usecols"] = used
    return arguments


def _drop_rows(scan: Scan, columns: list[Column]) -> list[str]:
    lines = [each.pandas for each in scan.filters]
    if scan.has_blank_rows:
        spaces = r'.replace(r"^\s+$", None, regex=True)' if any(each.padded for each in columns) else ""
        lines.insert(0, f'{FRAME} = {FRAME}{spaces}.dropna(how="all")')
    return [*lines, f"{FRAME} = {FRAME}{'.reset_index(drop=True)' if lines else ''}.infer_objects()"]
