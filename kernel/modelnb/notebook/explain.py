"""Where each value in an answer comes from. It is read from the notebook, and nothing is run."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType

from . import analysis, answer, expectation_cells, helper_source, parameters, record
from .cells import Cell, Notebook, code_cells, ours, role_of
from .code_scan import strings_in
from .effects import ANY_FILE, Effects, needed
from .graph import Graph
from .helpers import answer_template
from .helpers.answer_template import Block, Field, Node, Picture
from .static_effects import Namespace, Statement

_FILE = re.compile(r"[^\n*?]{0,300}\w\.[a-z][a-z0-9]{1,7}")
# The arguments of these methods, and these keywords, name columns.
_NAMING = frozenset({"groupby", "sort_values", "set_index", "pivot_table", "pivot", "nlargest", "nsmallest", "col"})
_NAMING_KEYWORDS = frozenset({"by", "on", "left_on", "right_on", "subset", "values", "x", "y"})


@dataclass(frozen=True)
class FieldOrigin:
    """What one field of an answer rests on. `answer` and `cells` are ids, and `value` is None if none is saved.

    In a loop there is one for each pass, and its `key` has the number of the pass, as in `total [2]`.
    """

    expression: str
    value: str | int | float | None
    cells: list[str]
    files: list[str]
    columns: list[str]
    parameters: list[str]
    answer: str
    key: str


@dataclass(frozen=True)
class ExplainResult:
    """The `fields` of all answers, and the ids of the steps that no answer needs."""

    fields: list[FieldOrigin]
    unused: list[str]


@dataclass(frozen=True)
class _Part:
    cell: Cell
    statement: Statement | None
    effects: Effects


def explain(notebook: Notebook, observed: Mapping[str, Effects] = MappingProxyType({})) -> ExplainResult:
    """Explain a notebook's answers. In doubt, a value rests on a cell. `observed` is as for `Graph`."""
    namespace = Namespace(helper_source.names())
    above: list[_Part] = []
    fields: list[FieldOrigin] = []
    for _, cell in code_cells(notebook):
        if role_of(cell) == "answer":
            fields += _fields_of(notebook, cell, namespace, above)
        if role_of(cell) not in ("header", "expectations"):
            above += [_Part(cell, *each) for each in namespace.run_statements(cell["source"])]
    answers = [cell["id"] for _, cell in code_cells(notebook) if role_of(cell) == "answer"]
    used = set(needed_for_words(notebook, answers, observed))
    steps = [cell["id"] for _, cell in code_cells(notebook) if role_of(cell) == "step"]
    return ExplainResult(fields, [id for id in steps if id not in used])


def needed_for_words(
    notebook: Notebook, ids: Sequence[str], observed: Mapping[str, Effects] = MappingProxyType({})
) -> list[str]:
    """Return these cells and all that they need, where an answer needs what its words show.

    The digests that an answer keeps of its turn's variables don't count, unless it types what it has read in them.
    """
    cells, chosen = [], set(ids)
    for _, cell in code_cells(notebook):
        template, options = answer.template_in(cell["source"]), answer.options_in(cell["source"])
        if role_of(cell) != "answer" or template is None or options is None:
            cells.append(cell)
            continue
        cells.append(cell | {"source": answer.with_options(cell["source"], written_for=None, computes=None)})
        if cell["id"] in chosen and (options.get("names") or not answer.expressions_of(template)):
            chosen.update(each["id"] for each in cells if ours(each).get("turn") == ours(cell).get("turn"))
    of_steps = {
        cell["id"]: observed[cell["id"]] for cell in cells if cell["id"] in observed and role_of(cell) != "answer"
    }
    chosen.update(Graph(notebook | {"cells": cells}, of_steps).needed_by(chosen))
    return [cell["id"] for cell in cells if cell["id"] in chosen]


def _fields_of(notebook: Notebook, cell: Cell, namespace: Namespace, above: list[_Part]) -> Iterator[FieldOrigin]:
    try:
        nodes = answer_template.parse(answer.template_in(cell["source"]) or "")
    except ValueError:
        return
    values = answer.fields_in(cell.get("outputs", ()))
    defaults = parameters.values_of(notebook)
    for expression, template in dict(_with_their_blocks(nodes)).items():
        source = answer.source(template)
        own = [_Part(cell, *each) for each in namespace.copy().run_statements(source)]
        run = [part.effects for part in (*above, *own)]
        parts = [above[place] for place in needed(run, range(len(above), len(run))) if place < len(above)]
        read = {name for part in (*parts, *own) for name in part.effects.reads}
        if any(part.effects.doubt for part in (*parts, *own)):
            read |= defaults.keys()
        used = {name: value for name, value in defaults.items() if name in read}
        ids = list(dict.fromkeys(part.cell["id"] for part in parts))
        files, columns = _files(notebook, [*parts, *own], used), _columns(notebook, parts, source)
        origin = FieldOrigin(expression, None, ids, files, columns, list(used), cell["id"], expression)
        keys = [key for key in values if re.fullmatch(rf"{re.escape(expression)}( (\[\d+\])+)?", key)]
        yield from [replace(origin, value=values[key], key=key) for key in keys] or [origin]


def _with_their_blocks(nodes: list[Node], opening: str = "", closing: str = "") -> Iterator[tuple[str, str]]:
    """Yield each field's expression, and a template of that field alone inside its loops."""
    for node in nodes:
        if isinstance(node, Field):
            yield node.expression, f"{opening}{{{{ ({node.expression}) }}}}{closing}"
        elif isinstance(node, Picture):
            yield from _with_their_blocks([*node.title, *node.path], opening, closing)
        elif isinstance(node, Block):
            for tag, body in node.branches:
                if tag.word == "for":
                    loop = ast.parse(tag.expression, mode="eval").body
                    assert isinstance(loop, ast.GeneratorExp)
                    start = "".join(map(ast.unparse, loop.generators)).strip()
                    yield from _with_their_blocks(body, f"{opening}{{% {start} %}}", f"{{% endfor %}}{closing}")
                else:
                    yield from _with_their_blocks(body, opening, closing)


def _files(notebook: Notebook, parts: list[_Part], used: Mapping[str, object]) -> list[str]:
    """Return the files that the statements read: by their names, through parameters, or as the recorded run shows."""
    readers = [part for part in parts if any(key.startswith("file:") for key in part.effects.reads)]
    found = [key.removeprefix("file:") for part in readers for key in sorted(part.effects.reads) if key[:5] == "file:"]
    if ANY_FILE.removeprefix("file:") not in found:
        return list(dict.fromkeys(found))
    holders = (ours(notebook), *record.entries(notebook))
    recorded = [each["path"] for holder in holders for each in holder.get("files", ()) if each["access"] == "read"]
    texts = [text for part in parts if part.statement for text in strings_in(part.statement.node)]
    texts += [value for value in used.values() if isinstance(value, str)]
    # A text may be a query, a pattern or a folder.
    found += [path for path in recorded if any(_leads_to(text, path) for text in texts)]
    found += [text for text in used.values() if isinstance(text, str) and _FILE.fullmatch(text)]
    return [path for path in dict.fromkeys(found) if path != "*"]


def _leads_to(text: str, path: str) -> bool:
    folder = text.partition("*")[0].removeprefix("./")
    is_inside = path.startswith(folder if "*" in text else f"{folder.rstrip('/')}/")
    return path in text or path.endswith(f"/{text}") or (bool(folder) and is_inside)


def _columns(notebook: Notebook, parts: list[_Part], field_source: str) -> list[str]:
    """Return the columns of the loaded tables that the statements use, or else those that they name."""
    cells = [
        part.cell | {"source": part.statement.source}
        for part in parts
        if part.statement and role_of(part.cell) != "answer" and not parameters.is_parameters(part.cell)
    ]
    settings = [cell for _, cell in code_cells(notebook) if parameters.is_parameters(cell)]
    written, ids = expectation_cells.record_of(notebook), {part.cell["id"] for part in parts}
    found: list[str] = []
    loaders = [cell for cell in expectation_cells.loaders_of(notebook) if cell["id"] in ids]
    tables = [table for loader in loaders for table in expectation_cells.tables_of(notebook, loader)]
    for table in (each for each in tables if each.frame in written):
        usage = table.usage({"cells": [*settings, *cells]}, field_source)
        found += [str(column) for column in written[table.frame].columns if usage.includes(column)]
    own_readers = [
        part for part in parts if role_of(part.cell) != "loader" and part.statement and "read_" in part.statement.source
    ]
    if own_readers or not tables or any(each.frame not in written for each in tables):
        nodes = [
            node for cell in cells if role_of(cell) != "loader" for node in analysis.analyse(cell["source"]).statements
        ]
        found += [name for node in (*nodes, *analysis.analyse(field_source).answer) for name in _named_columns(node)]
    return list(dict.fromkeys(found))


def _named_columns(statement: ast.AST) -> Iterator[str]:
    for node in ast.walk(statement):
        candidates: list[ast.expr] = []
        match node:
            case ast.Subscript(_, ast.Tuple([_, labels])) | ast.Subscript(_, labels):
                candidates = [labels]
            case ast.Call(ast.Attribute(_, name), arguments) if name in _NAMING:
                candidates = arguments[:3]
            case ast.keyword(name, value) if name in _NAMING_KEYWORDS:
                candidates = [value]
        for each in candidates:
            if isinstance(each, ast.Constant | ast.List):
                yield from strings_in(each)
