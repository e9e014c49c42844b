"""The header cell: a PEP 723 block with the pins, the statements that do all of the seeding, and our helpers."""

import json
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from typing import Any

from modelnb.errors import InputError

from . import helper_source, seeding
from .cells import FORMAT, Cell, Notebook, code_cells, new_cell, role_of
from .edits import Edit, Insert, Replace

MAX_PINS = 2000
_OPENING, _CLOSING = "# /// script", "# ///"
_COMMENT_OR_STRING = re.compile(
    r"""(?s)\#[^\n]*|('''|\"\"\")(?:\\.|[^\\])*?\1|(?P<open>'''|\"\"\").*|(['"])(?:\\.|(?!\3)[^\\\n])*\3?"""
)


@dataclass(frozen=True)
class Header:
    """What a header's block says. `seed` and `format` are None in a block that a user typed."""

    pins: tuple[str, ...] = ()
    python: str | None = None
    seed: int | None = None
    format: int | None = None
    masks: tuple[str, ...] = ()
    # Format 1 did not seed worker processes, and a notebook from then keeps its numbers.
    seed_workers: bool = True


def parse(source: str) -> Header | None:
    """Return the header of a cell that has such a block, or None. Keys that `Header` lacks are ignored."""
    block = _block(source) if _OPENING in source else None
    if block is None:
        return None
    try:
        table = tomllib.loads(block)
    except (ValueError, RecursionError) as error:
        raise _invalid(f"it is not TOML ({error})") from None
    pins, python = table.get("dependencies", []), table.get("requires-python")
    if not isinstance(pins, list) or len(pins) > MAX_PINS or not all(isinstance(pin, str) for pin in pins):
        raise _invalid(f"`dependencies` must be a list of at most {MAX_PINS} strings")
    if not isinstance(python, str | None):
        raise _invalid("`requires-python` must be a string")
    own = _table(_table(table, "tool"), "modelnb")
    for key in ("seed", "format"):
        if key in own and (type(own[key]) is not int or not 0 <= own[key] < 2**32):
            raise _invalid(f"`{key}` must be a whole number from 0 to {2**32 - 1}")
    seed_workers = own.get("seed-workers", own.get("format") != 1)
    if not isinstance(seed_workers, bool):
        raise _invalid("`seed-workers` must be true or false")
    masks = own.get("masks", [])
    if not isinstance(masks, list) or not all(isinstance(mask, str) for mask in masks):
        raise _invalid("`masks` must be a list of strings")
    return Header(tuple(pins), python, own.get("seed"), own.get("format"), tuple(masks), seed_workers)


def find(notebook: Notebook) -> Header | None:
    """Return the first block in any code cell, since papermill may put a cell of its own above the header."""
    return next(filter(None, (parse(cell["source"]) for _, cell in code_cells(notebook))), None)


def typed(notebook: Notebook) -> Header:
    """Return what the blocks that a user typed ask for, taken together. They stay when we add a header above."""
    blocks = [found for _, cell in code_cells(notebook) if (found := parse(cell["source"])) and found.format is None]
    pythons = dict.fromkeys(each.python for each in blocks if each.python)
    return Header(tuple(pin for each in blocks for pin in each.pins), ",".join(pythons) or None)


def own_cell(notebook: Notebook) -> Cell | None:
    return next((cell for _, cell in code_cells(notebook) if role_of(cell) == "header"), None)


def render(header: Header, *sources: str, keep: str = "") -> str:
    """Return a header cell's source. It seeds the libraries that `sources` use, and those that `keep` seeds."""
    assert header.seed is not None
    statements = seeding.statements(header.seed, *sources, keep=keep, workers=header.seed_workers)
    return "\n".join([_render_block(header), *statements])


def merged_pins(old: Iterable[str], new: Iterable[str]) -> tuple[str, ...]:
    """Return the pins of both. Where both pin a package, `new` wins."""
    by_name = {name_in(pin): pin for pin in (*old, *new)}
    return tuple(sorted(by_name.values()))


def name_in(pin: str) -> str:
    """Return the canonical name of a dependency's package."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", pin.strip())[0]).lower()


def by_initial(pins: Iterable[str]) -> list[list[str]]:
    """Group neighbouring pins by their first letter. With a line for each group, a new pin changes only one line."""
    return [list(group) for _, group in groupby(pins, key=lambda pin: pin[:1])]


def with_block(source: str, header: Header) -> str:
    """Return a header cell's source with another block and the same statements."""
    return f"{_render_block(header)}\n{statements_in(source)}"


def statements_in(source: str) -> str:
    """Return the source without the block. An editor may have changed the line ends, or left spaces."""
    above, *below = re.split(rf"\n{_CLOSING}[^\S\n]*\n", source.replace("\r\n", "\n"), maxsplit=1)
    above = above.partition(_OPENING)[0]
    return "".join([above, *below] if below and _has_code(above) else below)


def edit_for(
    notebook: Notebook, seed: int, turn: int = 0, new_code: str = "", *, keep_statements: bool = False
) -> Edit:
    """Return the edit that adds the header, or brings its statements up to date. A notebook keeps its own seed.

    With `keep_statements` none is taken out: the notebook is only the upper part of a document.
    """
    found, cell = find(notebook) or Header(), own_cell(notebook)
    seeded = found if found.seed is not None else replace(found, seed=seed)
    sources = [each["source"] for _, each in code_cells(notebook) if each is not cell]
    if found.format == 1 and not any(map(seeding.may_start_workers, sources)):
        seeded = replace(seeded, seed_workers=True)
    source = render(seeded, *sources, new_code, keep=cell["source"] if cell and keep_statements else "")
    added = seeding.without_statements(statements_in(cell["source"])).strip("\n") if cell else ""
    lines = [added] if added.strip() else []
    for module in helper_source.modules_for([*calling_helpers(notebook), new_code]):
        if f"{helper_source.variable_of(module)} = " not in added:
            lines.append(helper_source.line_of(module))
    if helper_source.LOADER not in source and any("_from_source(" in line for line in lines):
        lines.insert(0, helper_source.LOADER)
    if lines:
        source = "\n".join([source, "", *lines])
    if cell is None:
        return Insert(new_cell("header", turn, source), after=None)
    return Replace(cell["id"], cell["source"], source)


def calling_helpers(notebook: Notebook) -> list[str]:
    """Return the sources of the cells that may call our helpers. A user's own cell may use their names otherwise."""
    roles = ("loader", "expectations", "step", "answer")
    return [cell["source"] for _, cell in code_cells(notebook) if role_of(cell) in roles]


def _render_block(header: Header) -> str:
    lines = [f"requires-python = {_toml(header.python)}"] if header.python else []
    rows = (" ".join(f"{_toml(pin)}," for pin in pins) for pins in by_initial(header.pins))
    lines += ["dependencies = [", *(f"    {row}" for row in rows), "]"]
    lines += ["", "[tool.modelnb]", f"format = {FORMAT}", f"seed = {header.seed}"]
    if not header.seed_workers:
        lines.append("seed-workers = false")
    if header.masks:
        lines += ["masks = [", *(f"    {_toml(mask)}," for mask in header.masks), "]"]
    return "\n".join([_OPENING, *(f"# {line}".rstrip() for line in lines), _CLOSING])


def _toml(text: str) -> str:
    """Return a TOML string. JSON's escapes are TOML's too, but for its pairs of surrogates."""
    return re.sub(r"[^ -~]", lambda found: f"\\U{ord(found[0]):08x}", json.dumps(text, ensure_ascii=False))


def _block(source: str) -> str | None:
    lines = [line.rstrip() for line in re.split(r"\r?\n", source.lstrip())]
    if _OPENING not in lines:
        return None
    start = lines.index(_OPENING)
    if not _is_followed_by_code("\n".join(lines[:start])):
        return None
    rest = list(takewhile(lambda line: not _has_code(line), lines[start + 1 :]))
    if _CLOSING not in rest:
        raise _invalid(f"it does not end with a line `{_CLOSING}`")
    return "\n".join(line[1:] for line in rest[: rest.index(_CLOSING)])


def _has_code(text: str) -> bool:
    return any(line.strip() and not line.startswith("#") for line in text.split("\n"))


def _is_followed_by_code(above: str) -> bool:
    """Return whether the line below this text is Python, and not part of a string or of a cell magic's text."""
    if re.search(r"(?m)^%%(?!capture|time\b)", above):
        return False
    return not any(found["open"] for found in _COMMENT_OR_STRING.finditer(above))


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key, {})
    return value if isinstance(value, dict) else {}


def _invalid(reason: str) -> InputError:
    return InputError("header-invalid", f"The notebook's `{_OPENING}` block is not valid: {reason}. Correct it.")
