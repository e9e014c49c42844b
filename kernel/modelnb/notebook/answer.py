"""An answer's cell: writing it, reading its markdown and options, and reading its outputs.

The cell is one call of `show_answer`, which `helpers/answers.py` defines in the header.
"""

import ast
import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from modelnb.sanitize import clean_markdown
from modelnb.text import clip, printable_line

from . import analysis
from .cells import Cell, Output
from .helpers import answer_template
from .helpers.answer_template import Field, Tag
from .parameters import literal

MAX_STATEMENTS, MAX_STATEMENT_CHARACTERS = 100, 1000
TITLES = {"false_claims": "No longer true", "unchecked_claims": "Not checked for this data"}
# What Python or IPython would take for the end of a line, or would not read back.
_UNQUOTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x85\u2028\u2029\ud800-\udfff]")
_OPTIONS = (
    "written_for",
    "names",
    "computes",
    "missing",
    "ignores",
    "unsupported",
    "computed",
    "format_1",
    "rehearsal",
)
_LITERAL = (ast.Constant, ast.Tuple, ast.Slice, ast.UnaryOp, ast.unaryop, ast.Load)
_OPERATIONS = (ast.BinOp, ast.operator, ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop, ast.IfExp)
_READING = (ast.Expression, ast.Name, ast.Attribute, ast.Subscript, *_LITERAL, *_OPERATIONS)


@dataclass(frozen=True)
class Remarks:
    """What a run says about its answers: the marked sentences, and the embedded model's account of its code."""

    false_claims: list[str] = field(default_factory=list)
    unchecked_claims: list[str] = field(default_factory=list)
    computed: list[str] = field(default_factory=list)


class Result(Protocol):
    """The result of a command that runs a notebook."""

    @property
    def false_claims(self) -> list[str]: ...

    @property
    def unchecked_claims(self) -> list[str]: ...


def parts_of(template: str) -> list[str | Field | Tag]:
    """Return the words, fields and tags of all branches. Raises ValueError for a template that is not valid."""
    return [part for part, _ in answer_template.walk(answer_template.parse(template))]


def expressions_of(template: str) -> list[str]:
    """Return all the code in a template. One that is not valid has none, and never runs."""
    try:
        return [part.expression for part in parts_of(template) if not isinstance(part, str) and part.expression]
    except ValueError:
        return []


def only_reads(expression: str) -> bool:
    """Return whether an expression only looks values up and calculates with them, and so can have no effect."""
    for node in ast.walk(ast.parse(expression, mode="eval")):
        if not isinstance(node, _READING) or isinstance(node, ast.In | ast.NotIn):
            return False
        # pandas calls an index that is a function.
        if isinstance(node, ast.Subscript) and not all(isinstance(each, _LITERAL) for each in ast.walk(node.slice)):
            return False
    return True


def names_it_may_change(template: str) -> set[str]:
    """Return the names in a template's code, apart from that of fields which only read."""
    names: set[str] = set()
    for part in parts_of(template):
        if isinstance(part, Tag) or (isinstance(part, Field) and not only_reads(part.expression)):
            names |= analysis.analyse(part.expression).read
    return names


def as_template(words: str) -> str:
    """Return the template that shows these words, also where they look like a field or a tag."""
    return re.sub(r"\{(?=[{%])", '{{ "{" }}', words)


def cleaned(template: str) -> str:
    """Filter the wording, since a stock kernel has no output filter. Meanwhile a word stands for each field and tag."""
    word = "modelnbfield"
    while word in template:
        word += "x"
    texts = [text for _, text in answer_template.tokens(template)]
    filtered = clean_markdown("".join(f"{word}{index}z" if index % 2 else text for index, text in enumerate(texts)))
    return re.sub(rf"{word}(\d+)z", lambda found: texts[int(found[1])], filtered)


def source(template: str, **options: Any) -> str:
    """Return the answer's cell. `options` are the keywords of `show_answer`."""
    return _call(_quoted(template), options)


def with_table_notes(source: str, columns: Sequence[str] | None) -> str:
    """Return an answer's cell that also shows the notes on the tables. `columns` are the used ones, or None for all."""
    used = "" if columns is None else f"columns=[{', '.join(map(literal, columns))}]"
    return f"{source}\nshow_table_notes({used})"


def is_source(text: str) -> bool:
    return text.startswith("show_answer(")


def template_in(source: str) -> str | None:
    """Return the markdown of an answer's cell, or None if the cell has none."""
    call = _call_in(source)
    return None if call is None else str(ast.literal_eval(call.args[0])).removeprefix("\n").removesuffix("\n")


def with_template(source: str, markdown: str) -> str:
    """Return an answer's cell with other markdown. Raises ValueError for a cell that has none."""
    call = _call_in(source)
    if call is None:
        raise ValueError("this cell has no `show_answer` call with markdown")
    return analysis.replace_nodes(source, [(call.args[0], _quoted(markdown))])


def options_in(source: str) -> dict[str, Any] | None:
    """Return the keywords of an answer's cell, or None if the cell is not in the form in which we write it."""
    call = _call_in(source)
    if call is None or len(call.args) > 1 or any(each.arg not in _OPTIONS for each in call.keywords):
        return None
    try:
        return {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except (ValueError, TypeError):
        return None


def with_options(source: str, **changes: Any) -> str:
    """Return an answer's cell with other keywords. One that is not in the form in which we write it stays as it is."""
    call, options = _call_in(source), options_in(source)
    if (
        call is None
        or options is None
        or all((options.get(key) or None) == (new or None) for key, new in changes.items())
    ):
        return source
    markdown = ast.get_source_segment(source, call.args[0]) or ""
    return analysis.replace_nodes(source, [(call, _call(markdown, options | changes))])


def text_in(outputs: Sequence[Output]) -> str | None:
    """Return the filled-in answer in an answer cell's outputs, with its tables and marks as plain text."""
    texts = []
    for output in outputs:
        match output:
            case {"data": {"text/plain": str(text)}, "metadata": {"modelnb": {"fields": _}}}:
                texts.append(text)
    return "\n\n".join(texts) if texts else None


def fields_in(outputs: Sequence[Output]) -> dict[str, str | int | float]:
    """Return each field's value by its expression: a number as it was before formatting, or else its text.

    In a loop, the number of the pass follows the expression, as in `total [2]`.
    """
    found: dict[str, str | int | float] = {}
    for output in outputs:
        match output.get("metadata", {}).get("modelnb"):
            case {"fields": dict(fields), **rest}:
                numbers = rest.get("numbers")
                for name, text in fields.items():
                    found[name] = str(text)
                    with contextlib.suppress(ValueError, LookupError, TypeError):
                        number = numbers[name]  # type: ignore[index]
                        found[name] = int(number) if re.fullmatch(r"-?\d+", number) else float(number)
    return found


def shown_fields_in(outputs: Sequence[Output]) -> dict[str, str]:
    """Return each field's text as the answer shows it, in its format."""
    found: dict[str, str] = {}
    for output in outputs:
        match output:
            case {"metadata": {"modelnb": {"fields": dict(fields)}}}:
                found |= {name: str(text) for name, text in fields.items()}
    return found


def field_of(output: Output) -> str | None:
    """Return the expression of the field whose table or figure this output is."""
    match output:
        case {"data": _, "metadata": {"modelnb": {"field": str(expression)}}}:
            return expression
    return None


def false_claims_in(outputs: Sequence[Output]) -> list[str]:
    """Return the sentences that the answers in these outputs mark as no longer true."""
    return _statements(outputs, "false_claims")


def unchecked_claims_in(outputs: Sequence[Output]) -> list[str]:
    """Return the sentences that the answers in these outputs mark as not checked."""
    return _statements(outputs, "unchecked_claims")


def missing_in(outputs: Sequence[Output]) -> list[str]:
    """Return the expressions of the fields that are NaN or None."""
    return _listed(outputs, "missing")


def remarks_in(cells: Iterable[Cell]) -> Remarks:
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    return Remarks(false_claims_in(outputs), unchecked_claims_in(outputs), _statements(outputs, "computed"))


def marks_as_text(result: Result) -> list[str]:
    """Return a line for a person on each marked sentence."""
    return [f"{title}: {line}" for key, title in TITLES.items() for line in getattr(result, key)]


def false_claims_error(claims: Sequence[str]) -> str:
    """Return why a run with these false claims has failed."""
    more = f" So are {len(claims) - 1} more sentences." if len(claims) > 2 else ""
    if len(claims) == 2:
        more = " So is one more sentence."
    return f'An answer is no longer true where it says "{clip(claims[0], 300)}"{more} Edit its wording, or ask again.'


def _statements(outputs: Sequence[Output], key: str) -> list[str]:
    """Any code can forge these lines, so they are bounded."""
    texts = _listed(outputs, key)
    lines = [clip(printable_line(text), MAX_STATEMENT_CHARACTERS) for text in texts[:MAX_STATEMENTS]]
    if len(texts) > MAX_STATEMENTS:
        lines.append(f"The notebook shows {len(texts) - MAX_STATEMENTS:,} more.")
    return lines


def _listed(outputs: Sequence[Output], key: str) -> list[str]:
    details = (output.get("metadata", {}).get("modelnb") for output in outputs)
    lists = (found for each in details if isinstance(each, dict) and isinstance(found := each.get(key), list))
    return list(dict.fromkeys(text for each in lists for text in each if isinstance(text, str)))


def _call_in(source: str) -> ast.Call | None:
    code = analysis.analyse(source)
    for statement in code.statements if code.is_plain_python else ():
        match statement:
            case ast.Expr(ast.Call(ast.Name("show_answer"), [ast.Constant(str()), *_]) as call):
                return call
    return None


def _call(markdown: str, options: Mapping[str, Any]) -> str:
    # An empty `format_1` still says that the answer is from then.
    given = [name for name in _OPTIONS if options.get(name) or (name == "format_1" and options.get(name) == {})]
    arguments = [markdown, *(f"{name}={_spelt(options[name])}" for name in given)]
    return "show_answer(\n" + "".join(f"    {each},\n" for each in arguments) + ")"


def _spelt(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if not isinstance(value, dict):
        return literal(value)
    pairs = [f"{literal(key)}: {literal(each)}" for key, each in value.items()]
    if sum(map(len, pairs)) < 80:
        return f"{{{', '.join(pairs)}}}"
    return "{\n" + "".join(f"        {pair},\n" for pair in pairs) + "    }"


def _quoted(markdown: str) -> str:
    """Return a string literal that has the markdown on lines of its own, and as it is where Python allows that."""
    if not _UNQUOTABLE.search(markdown):
        for quotes in ('"""', "'''"):
            if quotes not in markdown:
                return f"r{quotes}\n{markdown}\n{quotes}"
    text = markdown.replace("\\", "\\\\").replace('"', '\\"')
    return '"""\n' + _UNQUOTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + '\n"""'
