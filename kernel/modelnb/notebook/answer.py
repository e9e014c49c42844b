"""An answer's template, and the self-contained cell that fills it in."""

import ast
import contextlib
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from modelnb.sanitize import clean_markdown

from . import analysis
from .cells import Output
from .parameters import literal

MAX_FIELD_LENGTH = 1000
UNSUPPORTED_MARK = "Not computed by this notebook: "
# What Python or IPython would take for the end of a line, or would not read back.
_UNQUOTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x85\u2028\u2029\ud800-\udfff]")

_SHOW = r"""# Shows the answer, filled in from this run's variables.
def _show_answer(*parts, written_for=None, unsupported=()):
    import re
    from builtins import float, format, hasattr, isinstance, len, repr, str

    from IPython.display import display

    def as_text(value, style=""):
        if isinstance(value, float) and not style:
            value = float(f"{value:.12g}")
        return format(value, style) if style else str(value)

    def escaped(text):
        if "\n" in text or "\r" in text:
            marks = "`" * 3 + "`" * text.count("`")
            return f"\n\n{marks}\n{text}\n{marks}\n\n"
        text = re.sub(r"[\\`*\[\]<|~$]|&(?=#?\w+;)|\b_|_\b|!$", r"\\\g<0>", re.sub(r"^\s+", " ", text))
        text = text.replace(r"\$", r"<span>\$</span>")
        # It may start a line, where these would make a list, a heading or a quote.
        return re.sub(r"^ ?(\d+(?=[.)](\s|$))|(?=[#>]|[-+=]+(\s|$)))", r"\g<0>\\", text)

    plain, markdown, fields, numbers, in_code = "", "", {}, {}, False
    # Two amounts of money would enclose a formula. JupyterLab looks for one after rendering too, but not across tags.
    money = len(re.findall(r"\$\d", "".join(part if isinstance(part, str) else "0" for part in parts))) > 1
    for part in parts:
        if isinstance(part, str):
            in_code ^= part.count("`") % 2 == 1
            plain += part
            markdown += re.sub(r"(?<![\\$`])\$(?=\d|\Z)", r"<span>\\$</span>", part) if money else part
        else:
            name, value, style = part
            fields[name] = text = as_text(value, style)
            if re.fullmatch(r"-?\d[\d.e+-]*", as_text(value)) and hasattr(value, "real"):
                numbers[name] = as_text(value)
            plain += text
            markdown += re.sub(r"[`\r\n]", " ", text) if in_code else escaped(text)
    changed = [f"{name} = {old}" for name, (now, old) in (written_for or {}).items() if repr(now)[:200] != old]
    if changed:
        note = "This answer's wording was written for " + ", ".join(changed) + "; its fields are from this run."
        plain, markdown = f"{plain}\n\n{note}", f"{markdown}\n\n> {escaped(note)}"
    if unsupported:
        note = "Not computed by this notebook: " + ", ".join(unsupported)
        plain, markdown = f"{plain}\n\n{note}", f"{markdown}\n\n> {note}"
    details = {"modelnb": {"fields": fields, "numbers": numbers}}
    display({"text/markdown": markdown, "text/plain": plain}, metadata=details, raw=True)
"""


_LITERAL = (ast.Constant, ast.Tuple, ast.Slice, ast.UnaryOp, ast.unaryop, ast.Load)
_OPERATIONS = (ast.BinOp, ast.operator, ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop, ast.IfExp)
_READING = (ast.Expression, ast.Name, ast.Attribute, ast.Subscript, *_LITERAL, *_OPERATIONS)


@dataclass(frozen=True)
class Field:
    """A `{{ expression:style }}` in an answer."""

    expression: str
    style: str = ""

    @property
    def only_reads(self) -> bool:
        """Whether it only looks values up and calculates with them, and so can have no effect."""
        for node in ast.walk(ast.parse(self.expression, mode="eval")):
            if not isinstance(node, _READING) or isinstance(node, ast.In | ast.NotIn):
                return False
            # pandas calls an index that is a function.
            if isinstance(node, ast.Subscript) and not all(isinstance(each, _LITERAL) for each in ast.walk(node.slice)):
                return False
        return True


Part = str | Field


def parse(template: str) -> list[Part]:
    """Split at `{{ expression:format }}`. Raises ValueError for a field that is not Python."""
    parts: list[Part] = []
    while (start := template.find("{{")) >= 0:
        field, end = _field_at(template, start + 2)
        parts += [template[:start], field]
        template = template[end:]
    return [part for part in (*parts, template) if part != ""]


def fields_of(template: str) -> list[Field]:
    """Return a template's fields. One that is not valid has none, and never runs."""
    try:
        return [part for part in parse(template) if isinstance(part, Field)]
    except ValueError:
        return []


def spelt(part: Part) -> str:
    """Return a part as it stands in a template."""
    if isinstance(part, str):
        return part
    inside = f"{part.expression}:{part.style}" if part.style else part.expression
    return f"{{{{ {inside} }}}}"


def source(parts: Sequence[Part], parameters: Mapping[str, str], unsupported: Sequence[str] = ()) -> str:
    """Return the answer's cell. `parameters` has the repr of each value that the wording was written for."""
    arguments = [_argument(part) for part in _cleaned(parts)]
    if parameters:
        pairs = ", ".join(f'"{name}": ({name}, {literal(value)})' for name, value in parameters.items())
        arguments.append(f"written_for={{{pairs}}}")
    if unsupported:
        arguments.append(f"unsupported={list(unsupported)!r}")
    call = "".join(f"    {argument},\n" for argument in arguments)
    return f"{_SHOW}\n\n_show_answer(\n{call})\ndel _show_answer"


def with_table_notes(source: str, columns: Sequence[str] | None) -> str:
    """Return an answer's cell that also shows the notes on the tables. `columns` are the used ones, or None for all."""
    used = "" if columns is None else f"columns=[{', '.join(map(literal, columns))}]"
    return f"{source}\nshow_table_notes({used})"


def is_source(text: str) -> bool:
    return "\ndef _show_answer(" in text[:200]


def without_written_for(source: str) -> str:
    """Return an answer's cell without the argument that names every parameter, used or not."""
    return source.partition("    written_for=")[0]


def wording_in(source: str) -> str:
    """Return the typed text of an answer cell: `source` puts each such part on a line of its own."""
    parts = re.findall(r"""(?m)^    ["'](.*)["'],$""", source.rpartition("\n_show_answer(")[2])
    # The letter of an escape would make a word of the number after it.
    return re.sub(r"\\(x..|u....|U.{8}|[nrt\\])", " ", " ".join(parts))


def template_in(source: str) -> str | None:
    """Return the markdown of an answer's cell, or None if the cell has none."""
    node = _template_node(source)
    return None if node is None else str(node.value).removeprefix("\n").removesuffix("\n")


def with_template(source: str, markdown: str) -> str:
    """Return an answer's cell with other markdown. Raises ValueError for a cell that has none."""
    node = _template_node(source)
    if node is None:
        raise ValueError("this cell has no `show_answer` call with markdown")
    return analysis.replace_nodes(source, [(node, _quoted(markdown))])


def false_claims_in(outputs: Sequence[Output]) -> list[str]:
    """Return the statements that the answers in these outputs mark as no longer true."""
    return _listed(outputs, "false_claims")


def unchecked_claims_in(outputs: Sequence[Output]) -> list[str]:
    """Return the statements that the answers in these outputs mark as not checked."""
    return _listed(outputs, "unchecked_claims")


def _listed(outputs: Sequence[Output], key: str) -> list[str]:
    details = (output.get("metadata", {}).get("modelnb") for output in outputs)
    lists = (found for each in details if isinstance(each, dict) and isinstance(found := each.get(key), list))
    return list(dict.fromkeys(text for each in lists for text in each if isinstance(text, str)))


def _template_node(source: str) -> ast.Constant | None:
    code = analysis.analyse(source)
    for statement in code.statements if code.is_plain_python else ():
        match statement:
            case ast.Expr(ast.Call(ast.Name("show_answer"), [ast.Constant(str()) as node, *_])):
                return node
    return None


def _quoted(markdown: str) -> str:
    """Return a string literal that has the markdown on lines of its own, and as it is where Python allows that."""
    if not _UNQUOTABLE.search(markdown):
        for quotes in ('"""', "'''"):
            if quotes not in markdown:
                return f"r{quotes}\n{markdown}\n{quotes}"
    text = markdown.replace("\\", "\\\\").replace('"', '\\"')
    return '"""\n' + _UNQUOTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + '\n"""'


def text_in(outputs: Sequence[Output]) -> str | None:
    """Return the filled-in answer in an answer cell's outputs."""
    for output in reversed(outputs):
        match output:
            case {"data": {"text/plain": str(text)}, "metadata": {"modelnb": {"fields": _}}}:
                return text
    return None


def fields_in(outputs: Sequence[Output]) -> dict[str, str | int | float]:
    """Return each field's value by its expression: a number as it was before formatting, or else its text."""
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


def _field_at(template: str, start: int) -> tuple[Field, int]:
    """Return a field and its end. Braces and colons are also Python's, so the shortest valid expression wins."""
    window = template[start : start + MAX_FIELD_LENGTH]
    for closing in re.finditer(r"(?=\}\})", window):
        text = window[: closing.start()].strip()
        for colon in [len(text), *(match.start() for match in re.finditer(":", text))]:
            if expression := _expression(text[:colon]):
                return Field(expression, text[colon + 1 :].strip()), start + closing.start() + 2
    shown = window.partition("}}")[0][:60]
    raise ValueError(f"`{{{{{shown}}}}}` is not a field: write `{{{{ expression }}}}` or `{{{{ expression:format }}}}`")


def _expression(text: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.strip(), mode="eval")
            # The parser alone lets `yield` pass.
            compile(tree, "field", "eval")
            return ast.unparse(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _cleaned(parts: Sequence[Part]) -> list[Part]:
    """Filter the wording, since a stock kernel has no output filter. Meanwhile a word stands for each field."""
    word = "modelnbfield"
    while any(word in part for part in parts if isinstance(part, str)):
        word += "x"
    text = "".join(part if isinstance(part, str) else f"{word}{index}z" for index, part in enumerate(parts))
    pieces = re.split(rf"{word}(\d+)z", clean_markdown(text))
    return [parts[int(piece)] if index % 2 else piece for index, piece in enumerate(pieces) if piece]


def _argument(part: Part) -> str:
    if isinstance(part, str):
        return literal(part)
    return f"({literal(part.expression)}, {part.expression}, {literal(part.style)})"
