"""Saying in plain words what code computes. The words come from its syntax tree, and never from the model."""

import ast
from collections.abc import Collection

from modelnb.notebook.parameters import assignments

_NUMBER_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
# What a method or an attribute does. Each `{}` is one of its arguments; with others, it is quoted as code.
_PHRASES = {
    "sum": "add up", "mean": "take the average", "median": "take the median", "std": "take the standard deviation",
    "min": "take the lowest single value", "max": "take the highest single value", "size": "count the rows",
    "count": "count the values", "nunique": "count the different values",
    "nlargest": "keep the highest {}", "nsmallest": "keep the lowest {}", "corr": "correlate it with ({})",
    "groupby": "group by {}", "set_index": "label each row by its {}", "dropna": "leave out what is missing",
    "merge": "join with {} on {}", "quantile": "take the quantile {}",
    "isna": "is missing", "notna": "is not missing", "isin": "is one of {}", "year": "year", "month": "month",
    "skew": "take the skewness", "kurt": "take the kurtosis", "var": "take the variance",
    "item": "", "tolist": "", "dt": "", "str": "", "lower": "",
}  # fmt: skip
_OPERATORS = {
    ast.Eq: "is", ast.NotEq: "is not", ast.Lt: "is below", ast.LtE: "is at most", ast.Gt: "is above",
    ast.GtE: "is at least", ast.BitAnd: "and", ast.BitOr: "or", ast.Add: "plus", ast.Sub: "minus",
    ast.Mult: "times", ast.Div: "divided by",
}  # fmt: skip


def described(source: str, result: str, parameters: Collection[str] = ()) -> str:
    """Return how `source`, which sets each name once, computes `result`. Each of `parameters` becomes a field."""
    return _Wording(source, parameters).of(ast.Name(result))


class _Wording:
    def __init__(self, source: str, parameters: Collection[str]) -> None:
        self._parameters = parameters
        self._values = {each.name: each.node for each in assignments(source)}

    def of(self, node: ast.expr, table: str = "") -> str:
        """Return the words for an expression. In a condition on `table`, a column of it stands alone."""
        match node:
            case ast.Name(name) if name in self._values:
                return f"({self.of(self._values[name])})" if table else self.of(self._values[name])
            case ast.Name(name):
                return f"{{{{ {name} }}}}" if name in self._parameters else f"from {_code(name)}"
            case ast.Constant(100):
                return "a hundred"
            case ast.Constant(int(number)) if number < len(_NUMBER_WORDS):
                return _NUMBER_WORDS[number]
            case ast.List(items):
                return ", ".join(self.of(each, table) for each in items)
            case ast.Compare(left, [operator], [right]) | ast.BinOp(left, operator, right) if (
                type(operator) in _OPERATORS
            ):
                sides = [self._operand(each, type(operator), table) for each in (left, right)]
                return f" {_OPERATORS[type(operator)]} ".join(sides)
            case ast.Subscript(rows, ast.Constant(str(name))):
                return _code(name) if ast.unparse(rows) == table else f"{self.of(rows)}, take {_code(name)}"
            case ast.Subscript(ast.Name(name) as rows, ast.Compare() | ast.BinOp() | ast.Call() as test):
                return f"{self.of(rows)}, keep the rows where {self.of(test, name)}"
            case ast.Call(ast.Name("len"), [rows]):
                return f"{self.of(rows)}, count the rows"
            case ast.Call(ast.Attribute(ast.Name("pd"), "concat"), [ast.List() as tables], []):
                return f"{self.of(tables)}, put one below the other"
            case ast.Call(ast.Attribute(ast.Name("stats" | "np" | "pd")) as function, arguments, []):
                return f"apply {_code(ast.unparse(function))} to " + " and ".join(f"({self.of(a)})" for a in arguments)
            case ast.Call(ast.Attribute(receiver, name), arguments, keywords):
                given = [*arguments, *(each.value for each in keywords if ast.unparse(each) != "keep='all'")]
                is_usual = all(each.arg in ("on", "keep") for each in keywords)
                return self._step(node, receiver, name if is_usual else "", given, table)
            case ast.Attribute(receiver, name):
                return self._step(node, receiver, name, [], table)
        return _code(str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node))

    def _operand(self, node: ast.expr, operator: type, table: str) -> str:
        is_mixed = isinstance(node, ast.BinOp) and not isinstance(node.op, operator)
        needs_brackets = is_mixed if table else not isinstance(node, ast.Constant)
        return f"({self.of(node, table)})" if needs_brackets else self.of(node, table)

    def _step(self, node: ast.expr, receiver: ast.expr, name: str, arguments: list[ast.expr], table: str) -> str:
        if name in _PHRASES and _PHRASES[name].count("{}") == len(arguments):
            inside = ast.unparse(receiver) if name in ("groupby", "set_index") else table
            phrase = _PHRASES[name].format(*(self.of(each, inside).removeprefix("from ") for each in arguments))
        else:
            phrase = "take " + _code(ast.unparse(node).removeprefix(ast.unparse(receiver)).lstrip("."))
        start = self.of(receiver, table)
        if isinstance(receiver, ast.Compare | ast.BinOp):
            start = f"({start})"
        return (" " if table else ", ").join(filter(None, [start, phrase]))


def _code(text: str) -> str:
    """Quote a name from the data, so that it is read neither as markdown nor as a field."""
    return "`" + " ".join(text.split()).replace("`", "'").replace("{{", "{ {").replace("{%", "{ %") + "`"
