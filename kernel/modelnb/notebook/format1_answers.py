"""The answer cells of format 1, each of which defined its own function, and their upgrade.

An upgrade changes a cell's source, so it is made where the cell is about to run again and be recorded anew.
"""

import ast
import re

from modelnb.files import digest

from . import analysis, answer
from .cells import Cell, Notebook, code_cells, ours, role_of
from .edits import Edit, Replace, SetMetadata
from .helpers.answer_template import Field, parse

# Of the source above the call, as the release wrote it.
_DEFINITION_DIGEST = "847953af43adb3ff2f809472940f01a9b04e91b21bff1c85c81dae7a3a43541e"
_CALL = "\n_show_answer(\n"


def is_source(text: str) -> bool:
    return "\ndef _show_answer(" in text[:200]


def without_written_for(source: str) -> str:
    """Return an answer's cell without the argument that names every parameter, used or not."""
    return source.partition("    written_for=")[0] if is_source(source) else source


def wording_in(source: str) -> str:
    """Return the typed text of an answer that has no digests of its data, and so can't mark its own numbers."""
    if is_source(source):
        parts = re.findall(r"""(?m)^    ["'](.*)["'],$""", source.rpartition(_CALL)[2])
        # The letter of an escape would make a word of the number after it.
        return re.sub(r"\\(x..|u....|U.{8}|[nrt\\])", " ", " ".join(parts))
    is_upgraded = (answer.options_in(source) or {}).get("format_1") is not None
    return re.sub(r"\{\{.*?\}\}", " ", answer.template_in(source) or "") if is_upgraded else ""


def upgrade_edits(notebook: Notebook) -> list[Edit]:
    """Return the edits that give each answer its markdown. A cell that someone has edited stays as it is."""
    turns = ours(notebook).get("turns", [])
    changes: list[Edit] = []
    renamed = {}
    for _, cell in code_cells(notebook):
        if role_of(cell) == "answer" and is_source(cell["source"]):
            written = [
                each for turn in turns if turn["turn"] == ours(cell).get("turn") for each in turn.get("sources", ())
            ]
            old = digest(cell["source"])[:12]
            if (not written or old in written) and (source := _upgraded(cell)):
                changes.append(Replace(cell["id"], cell["source"], source))
                renamed[old] = digest(answer.template_in(source))[:12]
    if changes and turns:
        for turn in (turns := [dict(each) for each in turns]):
            if "sources" in turn:
                turn["sources"] = [renamed.get(each, each) for each in turn["sources"]]
        changes.append(SetMetadata({"turns": turns}))
    return changes


def _upgraded(cell: Cell) -> str | None:
    definition, _, rest = cell["source"].partition(_CALL)
    if digest(definition) != _DEFINITION_DIGEST or not rest.endswith(")\ndel _show_answer"):
        return None
    match analysis.analyse(cell["source"]).statements:
        case [ast.FunctionDef(), ast.Expr(ast.Call(_, arguments, keywords)), ast.Delete()]:
            try:
                template = "".join(map(_spelt, arguments))
                options = {str(each.arg): _option(each) for each in keywords}
                fields = [each.expression for each in parse(template) if isinstance(each, Field)]
            except (ValueError, TypeError):
                return None
            shown = _field_texts(cell)
            missing = [name for name in fields if shown.get(name) in ("nan", "None", "NaT", "<NA>")]
            return answer.source(template, **options, missing=missing, format_1=shown)
    return None


def _spelt(part: ast.expr) -> str:
    match part:
        case ast.Constant(str(words)):
            return answer.as_template(words)
        case ast.Tuple([ast.Constant(str(name)), value, ast.Constant(str(style))]) if name == ast.unparse(value):
            return f"{{{{ {name}:{style} }}}}" if style else f"{{{{ {name} }}}}"
    raise ValueError("not a part of an answer")


def _option(keyword: ast.keyword) -> object:
    match keyword:
        case ast.keyword("unsupported", value):
            return ast.literal_eval(value)
        case ast.keyword("written_for", ast.Dict(_, pairs)):
            return dict(map(_parameter, pairs))
    raise ValueError("not an option of an answer")


def _parameter(pair: ast.expr) -> tuple[str, str]:
    match pair:
        case ast.Tuple([ast.Name(name), ast.Constant(str(text))]):
            return name, text
    raise ValueError("not a parameter")


def _field_texts(cell: Cell) -> dict[str, str]:
    for output in cell["outputs"]:
        match output.get("metadata", {}).get("modelnb"):
            case {"fields": dict(fields)}:
                return {str(name): str(text) for name, text in fields.items()}
    return {}
