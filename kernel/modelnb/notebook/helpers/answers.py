"""Shows an answer: its markdown filled in from this run's variables, with marks on words that may no longer hold."""

import ast
import contextlib
import functools
import itertools
import json
import re
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Callable, Optional

from .answer_comparisons import COUNT, FILTERED, RANK, SORTED, kind_of
from .answer_data import FILE_MARK, column_names, digest, file_digest, has_changed, names_among, parameter_text
from .answer_sentences import (
    FALSE,
    UNCHECKED,
    Piece,
    Sentence,
    outputs_of,
    possible_statements,
    sentences_of,
    unguarded,
)
from .answer_template import Block, Field, Node, Picture, Tag, parse, walk
from .answer_values import as_display, as_text, escaped, in_full, is_instance, is_missing, picture_file

__all__ = ["examine_answer", "show_answer"]

MAX_PASSES, MAX_LISTED_COLUMNS = 1000, 50
UNSUPPORTED_MARK = "Not computed by this notebook: "
# What other data can cause, such as a category that is gone.
DATA_ERRORS = (LookupError, ArithmeticError, ValueError, TypeError, AttributeError)
# A condition that only asks whether there are rows.
PRESENCE = r"(?:not )?(?:len\(\w+\)(?: (?:>|==|!=) 0)?|\w+\.empty|\w+ is (?:not )?None)"


def show_answer(
    markdown: str,
    *,
    written_for: Optional[Mapping[str, str]] = None,
    names: Sequence[str] = (),
    computes: Optional[Mapping[str, str]] = None,
    missing: Sequence[str] = (),
    ignores: Optional[Mapping[str, object]] = None,
    unsupported: Sequence[str] = (),
    computed: str = "",
    format_1: Optional[Mapping[str, str]] = None,
    rehearsal: bool = False,
) -> None:
    """Show the markdown, filled in. The other arguments say what it was written for.

    `written_for` has a digest of each value that it rests on, or a parameter's repr. `names` are the names from the
    data that it typed, `computes` says which variables come from a comparison, and `missing` has the fields that had
    no value. `ignores` has the defaults of the parameters that its numbers don't follow. `computed` says in words what
    the code did. An answer from format 1 has the texts of its fields in `format_1`. A `rehearsal` draws no figure,
    since drawing changes a figure in a way that can't be undone.
    """
    from IPython.display import display

    variables, basis = dict(sys._getframe(1).f_globals), written_for or {}
    changes = functools.cache(lambda: [name for name, old in basis.items() if has_changed(name, old, variables)])
    plain_text = in_full if format_1 is not None else None
    filler = Filler(variables, computes or {}, missing, lambda: bool(changes()), plain_text, draws=not rehearsal)
    sentences = sentences_of(filler.fill(markdown.removeprefix("\n").removesuffix("\n")))
    ignored = {name: old for name, old in (ignores or {}).items() if repr(variables.get(name, old)) != repr(old)}
    fields = {piece.key: piece.text for each in sentences for piece in each.pieces}
    other_fields = any(fields.get(key, text) != text for key, text in (format_1 or {}).items())
    marks = []
    for sentence, typed in zip(sentences, typed_in(sentences, basis, names, variables)):
        if sentence.is_false:
            marks.append(FALSE)
        elif (typed and (other_fields or changes())) or any(reads(piece, ignored) for piece in sentence.pieces):
            marks.append(UNCHECKED)
        else:
            marks.append("")
    outputs = list(outputs_of(sentences, marks))
    notes = [f"This answer ignores `{name}`: it is the same as for {name} = {old!r}." for name, old in ignored.items()]
    if format_1 is not None and (other := [f"{name} = {basis[name]}" for name in changes() if basis[name][:1] != "#"]):
        notes.append(f"This answer's wording was written for {', '.join(other)}; its fields are from this run.")
    if unsupported:
        notes.append(UNSUPPORTED_MARK + ", ".join(unsupported))
    if notes and "text/markdown" not in outputs[-1][0]:
        outputs.append(({"text/markdown": "", "text/plain": ""}, {"fields": {}}))
    for note in notes:
        data, quote = outputs[-1][0], "`".join(map(escaped, note.split("`", 2)))
        data["text/plain"] = "\n\n".join(filter(None, [data["text/plain"], note]))
        data["text/markdown"] = "\n\n".join(filter(None, [data["text/markdown"], f"> {quote}"]))
    if filler.without_value:
        outputs[0][1]["missing"] = list(filler.without_value)
    if computed:
        told = sentences_of(filler.fill(f"What was computed: {computed}"))
        data = next(outputs_of(told, [""] * len(told)))[0]
        outputs.append((data, {"computed": [data["text/plain"].partition(": ")[2]]}))
    for data, details in outputs:
        display(data, metadata={"modelnb": details}, raw=True)


def reads(piece: Piece, names: Mapping[str, object]) -> bool:
    return bool(names) and not names.keys().isdisjoint(re.findall(r"(?<![\w.'\"])\w+", piece.expression))


def typed_in(
    sentences: list[Sentence], basis: Mapping[str, str], names: Sequence[str], variables: dict[str, Any]
) -> list[bool]:
    """Return which sentences type a statement. The data is searched in every run, since a person may edit the words."""
    wording = "\n".join(piece.text for each in sentences for piece in each.pieces if not piece.expression)
    if not any(map(str.isalnum, wording)):
        return [False for _ in sentences]
    values = [variables.get(name) for name in {each.partition("[")[0] for each in basis}]
    return list(possible_statements(sentences, sorted({*names, *names_among(values, wording)}), column_names(values)))


def examine_answer(
    markdown: str,
    parameters: Sequence[str],
    rests_on: Sequence[str],
    files: Sequence[tuple[str, Sequence[str]]],
    tables: Mapping[str, Optional[str]],
    computes: Mapping[str, str],
) -> None:
    """Print as JSON what an answer is written for now, and its unguarded words. None of its expressions runs.

    `files` has each file that is read, with the variables that it goes into. It counts itself if none of them is data.
    `tables` has for each loaded table the text in which the code names its columns, or None if it uses all of them.
    """
    variables, basis = sys._getframe(1).f_globals, {}
    nodes = parse(markdown)
    wording = "\n".join(node for node, _ in walk(nodes) if isinstance(node, str))
    unused = unused_columns(tables, variables)
    for name in parameters:
        if name in variables and (text := parameter_text(variables[name])):
            basis[name] = text
    digested = set()
    for name in rests_on:
        # A variable may hold anything.
        with contextlib.suppress(Exception):
            expression = without_columns(name, variables[name], unused, wording)
            if found := digest(eval(expression, variables)):
                basis[expression] = found
                digested.add(name)
    for name in dict.fromkeys(name for name, holders in files if digested.isdisjoint(holders)):
        # Most texts that look like a file's name are none.
        with contextlib.suppress(OSError, TypeError, ValueError):
            basis[FILE_MARK + name] = file_digest(name, variables)
    values = [variables.get(name) for name in (*parameters, *rests_on)]
    columns = column_names(values)
    names = [name for name in names_among(values, wording) if name.lower() not in columns]
    sentences = sentences_of(list(Outline({}, computes, (), bool, None).pieces(nodes, {}, "")))
    typed = list(dict.fromkeys(word for each in unguarded(sentences, names, columns) for word in each))
    print(json.dumps({"written_for": basis, "names": names, "typed": typed}))


def unused_columns(tables: Mapping[str, Optional[str]], variables: dict[str, Any]) -> Optional[set[str]]:
    """Return None if a column that a later file adds would be used too."""
    if not any(code is not None for code in tables.values()):
        return None
    columns = [
        (str(each), code) for name, code in tables.items() for each in getattr(variables.get(name), "columns", ())
    ]
    used = {name for name, code in columns if code is None or name.lower() in code}
    return {name for name, _ in columns} - used


def without_columns(name: str, value: Any, unused: Optional[set[str]], wording: str) -> str:
    """Return the expression for a variable, less the columns that the code doesn't use and the words don't name."""
    if unused is None or not is_instance(value, "pandas", "DataFrame"):
        return name
    if not all(type(each) is str for each in value.columns) or len(set(value.columns) - unused) > MAX_LISTED_COLUMNS:
        return name
    kept = []
    for column in dict.fromkeys(value.columns):
        is_named = re.search(rf"(?i)\b{re.escape(column)}\b", wording)
        if column not in unused or is_named or names_among([value[column]], wording):
            kept.append(column)
    return f"{name}[{kept!r}]"


class Filler:
    """Turns a template into pieces. An error that changed data has caused becomes a mark, and any other is raised."""

    def __init__(
        self,
        variables: dict[str, Any],
        kinds: Mapping[str, str],
        missing: Sequence[str],
        has_changed: Callable[[], bool],
        plain_text: Optional[Callable[[Any], str]],
        draws: bool = True,
    ) -> None:
        self.variables = variables
        self.kinds = dict(kinds)
        self.missing = missing
        self.has_changed = has_changed
        self.plain_text = plain_text or as_text
        self.draws = draws
        # The expressions that gave no value, in their order.
        self.without_value: dict[str, None] = {}
        self.lines: list[str] = []

    def fill(self, markdown: str) -> list[Piece]:
        self.lines = markdown.split("\n")
        try:
            nodes = parse(markdown)
        except ValueError as error:
            raise without_frames("ValueError", f"{error}.") from None
        return list(self.pieces(nodes, self.variables, ""))

    def pieces(self, nodes: list[Node], scope: dict[str, Any], passes: str) -> Iterator[Piece]:
        """`passes` numbers the pass of each loop around the nodes, as in "[2][1]"."""
        for node in nodes:
            if isinstance(node, str):
                yield Piece(node)
                continue
            first = node.branches[0][0] if isinstance(node, Block) else node
            try:
                yield from list(self.filled(node, scope, passes))
            except Exception as error:
                if hasattr(error, "_render_traceback_"):
                    raise
                if not isinstance(error, DATA_ERRORS) or not self.has_changed():
                    raise self.explained(error, first.line) from None
                expression = getattr(first, "expression", "picture")
                self.without_value[expression] = None
                yield Piece(f"(no value: {type(error).__name__})", expression, is_false=True)

    def filled(self, node: Any, scope: dict[str, Any], passes: str) -> Iterator[Piece]:
        if isinstance(node, Field):
            yield self.field(node, scope, passes)
        elif isinstance(node, Picture):
            title, path = ("".join(each.text for each in self.pieces(part, scope, passes)) for part in node[:2])
            yield Piece(title or path, path, display=picture_file(path, title))
        elif node.branches[0][0].word == "for":
            yield from self.loop(node, scope, passes)
        elif node.branches[0][0].word == "claim":
            tag, body = node.branches[0]
            is_false = not self.holds(tag, scope)
            pieces = list(self.pieces(body, scope, passes))
            if is_false and not any(piece.text.strip() for piece in pieces):
                # The mark needs words to stand on.
                pieces.append(Piece(tag.expression, tag.expression))
            for piece in pieces:
                yield piece._replace(is_guarded=True, is_false=is_false or piece.is_false)
        else:
            for tag, body in node.branches:
                if tag.word == "else" or self.is_true(tag, scope):
                    pieces = list(self.pieces(body, scope, passes))
                    is_undecided = tag.word == "else" and any(compares_nan(each, scope) for each, _ in node.branches)
                    yield from pieces if is_undecided else guarded(pieces, node)
                    break

    def field(self, field: Field, scope: dict[str, Any], passes: str) -> Piece:
        value, kind = evaluated(field.expression, scope), self.kind(field.expression)
        if self.plain_text is as_text and (shown := as_display(value, field.style, field.expression, self.draws)):
            return Piece(field.expression, field.expression, kind, shown)
        text = as_text(value, field.style) if field.style else self.plain_text(value)
        is_number = hasattr(value, "real") and re.fullmatch(r"-?\d[\d.e+-]*", in_full(value))
        is_lost = False
        if is_missing(value):
            self.without_value[field.expression] = None
            is_lost = field.expression not in self.missing and self.has_changed()
        key, number = f"{field.expression} {passes}".strip(), in_full(value) if is_number else ""
        return Piece(text, field.expression, kind, is_false=is_lost, key=key, number=number)

    def kind(self, expression: str) -> str:
        return kind_of(ast.parse(expression, mode="eval").body, self.kinds)

    def loop(self, block: Block, scope: dict[str, Any], passes: str) -> Iterator[Piece]:
        tag, body = block.branches[0]
        rows = list(itertools.islice(eval(tag.expression, scope), MAX_PASSES + 1))
        if len(rows) > MAX_PASSES:
            text = f"In line {tag.line} of the answer, the loop has more than {MAX_PASSES} passes. Show a table."
            raise without_frames("ValueError", text)
        with self.looping(tag):
            for index, row in enumerate(rows, 1):
                loop = types.SimpleNamespace(
                    index=index, index0=index - 1, first=index == 1, last=index == len(rows), length=len(rows)
                )
                yield from self.pieces(body, {**scope, "loop": loop, **dict(zip(tag.names, row))}, f"{passes}[{index}]")
        if not rows and len(block.branches) > 1:
            yield from guarded(list(self.pieces(block.branches[1][1], scope, passes)), block)

    @contextlib.contextmanager
    def looping(self, tag: Tag) -> Iterator[None]:
        """The variables of a loop over ranked or filtered rows stand for that comparison."""
        outer = self.kinds
        kind = {SORTED: RANK, RANK: RANK, FILTERED: COUNT, COUNT: COUNT}.get(self.kind(tag.expression), "")
        self.kinds = {**outer, **dict.fromkeys(tag.names, kind)}
        try:
            yield
        finally:
            self.kinds = outer

    def is_true(self, tag: Tag, scope: dict[str, Any]) -> bool:
        try:
            value = evaluated(tag.expression, scope)
            return not is_missing(value) and bool(value)
        except Exception as error:
            if isinstance(error, DATA_ERRORS) and self.has_changed():
                raise
            raise self.explained(error, tag.line) from None

    def holds(self, claim: Tag, scope: dict[str, Any]) -> bool:
        try:
            return self.is_true(claim, scope)
        except DATA_ERRORS:
            self.without_value[claim.expression] = None
            return False

    def explained(self, error: Exception, line: int) -> Exception:
        source = self.lines[line - 1].strip()[:200]
        fix = "Correct the expression, or compute it in a step"
        if isinstance(error, OSError):
            fix = "Save the file in a step, or correct its path"
        elif re.search(r"\{\{[^}]*\|", source):
            fix = "Expressions are Python, without filters: write a format as in `{{ total:,.2f }}`"
        return without_frames(type(error).__name__, f"{error}\nIn line {line} of the answer: {source}\n{fix}.")


class Outline(Filler):
    """Turns a template into pieces with all of its branches, and evaluates nothing."""

    def filled(self, node: Any, scope: dict[str, Any], passes: str) -> Iterator[Piece]:
        if isinstance(node, Field):
            yield Piece("", node.expression, self.kind(node.expression))
        elif isinstance(node, Block):
            for tag, body in node.branches:
                if tag.word == "for":
                    with self.looping(tag):
                        yield from self.pieces(body, scope, passes)
                else:
                    yield from guarded(list(self.pieces(body, scope, passes)), node)


def evaluated(expression: str, scope: dict[str, Any]) -> Any:
    try:
        return eval(expression, scope)
    except StopIteration:
        # Python would turn it into a RuntimeError in the generators that call this.
        raise LookupError("`next` found no item") from None


def compares_nan(tag: Tag, scope: dict[str, Any]) -> bool:
    """Return whether a condition compares a variable that is NaN, so that its `else` is chosen for no reason."""
    nodes = ast.walk(ast.parse(tag.expression)) if tag.expression else ()
    sides = (side for node in nodes if isinstance(node, ast.Compare) for side in (node.left, *node.comparators))
    values = (scope.get(side.id) for side in sides if isinstance(side, ast.Name))
    return any(value is not None and is_missing(value) for value in values)


def guarded(pieces: list[Piece], block: Block) -> Iterator[Piece]:
    """Yield the pieces of a branch. One that only asks whether there are rows guards just its first sentence."""
    tag = block.branches[0][0]
    guards_all, is_first = tag.word != "if" or not re.fullmatch(PRESENCE, tag.expression), True
    for piece in pieces:
        end = None if guards_all or piece.expression else re.search(r"\S\n|[.!?]\s", piece.text)
        if is_first and end:
            yield piece._replace(text=piece.text[: end.end()], is_guarded=True)
            yield piece._replace(text=piece.text[end.end() :])
            is_first = False
        else:
            yield piece._replace(is_guarded=piece.is_guarded or is_first)


def without_frames(name: str, text: str) -> Exception:
    """Return an error of this name whose traceback is only its text. The frames of this module would help nobody."""
    error: Exception = type(name, (Exception,), {"_render_traceback_": lambda _: [f"{name}: {text}"]})(text)
    return error
