"""How the answers of two runs differ. In a notebook without answers, the cells' outputs stand for them."""

import ast
import re
from collections.abc import Collection, Iterator

from modelnb.notebook import analysis, answer
from modelnb.notebook.cells import Cell, Notebook, Output, code_cells, role_of
from modelnb.notebook.findings import Move
from modelnb.notebook.helpers.answer_sentences import UNCHECKED
from modelnb.proof.compare import Masks, compare, masks_of
from modelnb.proof.compare.noise import masked
from modelnb.sanitize import clean_terminal
from modelnb.text import clip, clip_middle, map_strings, printable_line

from .reach import names_file
from .watched_run import WatchedRun

WORDING = "(the wording)"
_MAX_MOVES, _MAX_TEXT = 50, 2000
# A column of whole numbers becomes one of floats when it gets a gap.
_TYPE_OF_NUMBER = re.compile(r"(?<=\d)\.0+(?!\d)|(?i:\b(?:u?int|float)(?:8|16|32|64)\b)")
_LOOK = re.compile(
    r"(?:print\(|display\()?\w+\.(?:shape|dtypes|columns|(?:head|tail|sample|info|describe)\([^()]*\)|is(?:na|null)\(\)\.sum\(\))\)?"
)


def between(notebook: Notebook, ids: Collection[str], old: WatchedRun, new: WatchedRun) -> list[Move]:
    """Return how the results of these cells differ. What only takes a look at a table comes last."""
    masks, cells = masks_of(notebook), [cell for _, cell in code_cells(notebook) if cell["id"] in ids]
    found: list[Move] = []
    for cell in sorted(cells, key=only_looks):
        was, now = (each.outputs.get(cell["id"], []) for each in (old, new))
        if role_of(cell) == "answer":
            found += _of_answer(cell["id"], was, now)
        if role_of(cell) in ("answer", "loader"):
            # What is left is what someone has added to the cell, or an answer that is too old to have fields.
            was, now = ([each for each in side if "modelnb" not in each.get("metadata", {})] for side in (was, now))
        if _differ(was, now, masks):
            found.append(_of_outputs(_last_expression(cell), cell["id"], was, now))
        found += _of_files(cell, old, new)
    return found[:_MAX_MOVES]


def beyond(moved: list[Move], noise: list[Move]) -> list[Move]:
    """Return the moves that `noise` does not explain. It has what differs between two runs without another reading.

    An output that has a time in one line still moves if it loses a line that both of those runs have.
    """
    steady = {(each.cell, each.expression): _lines(each._shown[0]) & _lines(each._shown[1]) for each in noise}
    return [
        each
        for each in moved
        if (lines := steady.get((each.cell, each.expression))) is None or not lines <= _lines(each._shown[1])
    ]


def only_looks(cell: Cell) -> bool:
    """Return whether all that a cell shows is a look at a table, such as `df.head()` or `df.shape`."""
    statements = analysis.analyse(cell["source"]).statements
    others = (each for each in statements if not isinstance(each, ast.Assign | ast.Import | ast.ImportFrom))
    shown = [ast.unparse(each) for each in others]
    return bool(shown) and all(map(_LOOK.fullmatch, shown))


def _of_answer(id: str, was: list[Output], now: list[Output]) -> list[Move]:
    """A field moves if the answer shows it otherwise, so a change that its format rounds away is none."""
    old, new = answer.fields_in(was), answer.fields_in(now)
    old_texts, new_texts = answer.shown_fields_in(was), answer.shown_fields_in(now)
    found = [
        Move(name, old.get(name), new.get(name), id, (old_texts.get(name, "nothing"), new_texts.get(name, "nothing")))
        for name in old_texts | new_texts
        if old_texts.get(name) != new_texts.get(name) and old.get(name) != new.get(name)
    ]
    found += _of_tables_and_figures(id, was, now)
    # This mark says only that the data has changed.
    texts = [(answer.text_in(each) or "").replace(f" [{UNCHECKED}]", "") for each in (was, now)]
    if not found and _without_types(texts[0]) != _without_types(texts[1]):
        before, after = map(_bounded, texts)
        found.append(Move(WORDING, before, after, id, (before, after)))
    return found


def _of_tables_and_figures(id: str, was: list[Output], now: list[Output]) -> Iterator[Move]:
    for name in dict.fromkeys(filter(None, map(answer.field_of, [*was, *now]))):
        old, new = ([each for each in side if answer.field_of(each) == name] for side in (was, now))
        if _differ(old, new, Masks()):
            yield _of_outputs(name, id, old, new)


def _of_outputs(expression: str, id: str, was: list[Output], now: list[Output]) -> Move:
    sides = [[each for each in side if each.get("name") != "stderr"] for side in (was, now)]
    if not _differ(sides[0], sides[1], Masks()):
        # The result is in a log. Otherwise stderr holds only warnings, which would bury it.
        sides = [was, now]
    old, new = (_bounded(masked("".join(map(_text_of, side))).strip("\n")) for side in sides)
    return Move(expression, old, new, id, (old, new))


def _of_files(cell: Cell, old: WatchedRun, new: WatchedRun) -> Iterator[Move]:
    """Yield the changes of the files that an answer names, or that another cell writes."""
    pictures = set(map(answer.field_of, old.outputs.get(cell["id"], ())))
    for path, record in (new.files | old.files).items():
        is_result = names_file(cell, path) if role_of(cell) == "answer" else record.cell == cell["id"]
        was, now = old.files.get(path), new.files.get(path)
        if is_result and path not in pictures and (was and was.sha256) != (now and now.sha256):
            before, after = (f"{each.size:,} bytes" if each else "missing" for each in (was, now))
            if before == after:
                before, after = "as it was", "different"
            yield Move(f"(the file {clip(printable_line(path), 200)})", before, after, cell["id"], (before, after))


def _differ(was: list[Output], now: list[Output], masks: Masks) -> bool:
    """Return whether outputs differ in more than noise, warnings and the types of their numbers."""
    if compare(was, now, masks).status != "differs":
        return False
    old, new = (list(map(_with_plain_numbers, side)) for side in (was, now))
    return compare(old, new, masks).status == "differs"


def _with_plain_numbers(output: Output) -> Output:
    if output["output_type"] == "stream":
        return output | {"text": _without_types(output["text"])}
    texts = {kind: value for kind, value in output.get("data", {}).items() if kind.startswith("text/")}
    return output | {"data": output["data"] | map_strings(texts, _without_types)} if texts else output


def _without_types(text: str) -> str:
    return re.sub(" +", " ", _TYPE_OF_NUMBER.sub("", text))


def _lines(text: str) -> set[str]:
    return set(_without_types(text).split("\n"))


def _text_of(output: Output) -> str:
    if output["output_type"] == "stream":
        return str(output["text"])
    return f"{output.get('data', {}).get('text/plain') or output.get('ename', '')}\n"


def _bounded(text: str) -> str:
    return clean_terminal(clip_middle(text, _MAX_TEXT))


def _last_expression(cell: Cell) -> str:
    statements = analysis.analyse(cell["source"]).statements
    shown = [each for each in statements if isinstance(each, ast.Expr)]
    if len(shown) == 1 and role_of(cell) != "answer":
        return clip(ast.unparse(shown[0]), 200)
    return "(the output)"
