"""How the answers of two runs differ. In a notebook without answers, the cells' outputs stand for them."""

import ast
from collections.abc import Iterator, Mapping, Sequence

from modelnb.notebook import analysis, answer
from modelnb.notebook.cells import Cell, Notebook, Output, code_cells, role_of
from modelnb.notebook.findings import Move
from modelnb.proof.compare import compare, masks_of
from modelnb.sanitize import clean_terminal
from modelnb.text import clip, clip_middle

Outputs = Mapping[str, Sequence[Output]]
WORDING = "(the wording)"
_MAX_MOVES, _MAX_TEXT = 50, 2000


def between(notebook: Notebook, old: Outputs, new: Outputs) -> list[Move]:
    cells = [cell for _, cell in code_cells(notebook) if cell["id"] in old and cell["id"] in new]
    answers = [cell for cell in cells if role_of(cell) == "answer"]
    found: list[Move] = []
    for cell in answers or [each for each in cells if role_of(each) != "header"]:
        was, now = (_results(each[cell["id"]]) for each in (old, new))
        if answers:
            found += _of_answer(cell["id"], was, now)
        elif compare(was, now, masks_of(notebook)).status == "differs":
            found.append(_of_outputs(_last_expression(cell), cell["id"], was, now))
    return found[:_MAX_MOVES]


def _of_answer(id: str, was: list[Output], now: list[Output]) -> list[Move]:
    """A field moves if the answer shows it otherwise, so a change that its format rounds away is none."""
    old, new = answer.fields_in(was), answer.fields_in(now)
    old_texts, new_texts = answer.shown_fields_in(was), answer.shown_fields_in(now)
    found = [
        Move(name, old.get(name), new.get(name), id, (old_texts.get(name, "nothing"), new_texts.get(name, "nothing")))
        for name in old_texts | new_texts
        if old_texts.get(name) != new_texts.get(name)
    ]
    found += _of_tables_and_figures(id, was, now)
    texts = [_bounded(answer.text_in(each) or "") for each in (was, now)]
    if not found and texts[0] != texts[1]:
        found.append(Move(WORDING, texts[0], texts[1], id, (texts[0], texts[1])))
    return found


def _of_tables_and_figures(id: str, was: list[Output], now: list[Output]) -> Iterator[Move]:
    for name in dict.fromkeys(filter(None, map(answer.field_of, [*was, *now]))):
        old, new = ([each for each in side if answer.field_of(each) == name] for side in (was, now))
        if compare(old, new).status == "differs":
            yield _of_outputs(name, id, old, new)


def _of_outputs(expression: str, id: str, was: list[Output], now: list[Output]) -> Move:
    old, new = (_bounded("".join(map(_text_of, side)).strip("\n")) for side in (was, now))
    return Move(expression, old, new, id, (old, new))


def _results(outputs: Sequence[Output]) -> list[Output]:
    """Leave out warnings, which are no result."""
    return [each for each in outputs if each.get("name") != "stderr"]


def _text_of(output: Output) -> str:
    if output["output_type"] == "stream":
        return str(output["text"])
    return f"{output.get('data', {}).get('text/plain') or output.get('ename', '')}\n"


def _bounded(text: str) -> str:
    return clean_terminal(clip_middle(text, _MAX_TEXT))


def _last_expression(cell: Cell) -> str:
    statements = analysis.analyse(cell["source"]).statements
    shown = [each for each in statements if isinstance(each, ast.Expr)]
    if len(shown) == 1:
        return clip(ast.unparse(shown[0]), 200)
    return "(the output)"
