"""Which comparison an expression computes, so that the words for it in the same sentence follow the data."""

import ast
import re
from collections.abc import Mapping

# A leading or last value, or its label; rows in the order of their values; the outcome of `<` or `>` for each row;
# the rows that pass such a test; their number, share or labels; and the limit of the test.
RANK, SORTED, MASK, FILTERED, COUNT, LIMIT = "rank", "sorted", "mask", "filtered", "count", "limit"
EXTREMES = "max min idxmax idxmin argmax argmin nanmax nanmin nlargest nsmallest mode most_common top_k arg_max arg_min"
SORTS = "sort_values sort sorted value_counts argsort"
WRAPPERS = "round int float str abs list tuple dict format enumerate zip iter next reversed map"
SUMMARIES = "sum mean median std var count nunique len size shape"
LEADERS = "best worst top bottom max min highest lowest largest smallest biggest peak leader winner most least"
TIME = r"(?i)date|time(?:stamp)?\b|(?<![a-z])(?:day|week|month|quarter|year|period)\b"


def kind_of(node: ast.AST, known: Mapping[str, str]) -> str:
    """Return one of the kinds above, or "". `known` has the kinds of variables."""
    if isinstance(node, ast.Name):
        is_named_so = not set(node.id.lower().split("_")).isdisjoint(LEADERS.split())
        return known.get(node.id, RANK if is_named_so else "")
    if isinstance(node, ast.Call):
        return kind_of_call(node, known)
    if isinstance(node, ast.Attribute):
        return after_method(node.attr, kind_of(node.value, known))
    if isinstance(node, ast.Subscript):
        return kind_of_selection(node, known)
    if isinstance(node, ast.Compare):
        if isinstance(node.ops[0], (ast.Lt, ast.LtE, ast.Gt, ast.GtE)):
            return "" if re.search(TIME, ast.unparse(node)) else MASK
        return RANK if isinstance(node.ops[0], ast.Eq) and kind_of(node.comparators[0], known) == RANK else ""
    if isinstance(node, ast.BinOp):
        left, right = kind_of(node.left, known), kind_of(node.right, known)
        if isinstance(node.op, (ast.BitAnd, ast.BitOr)) or isinstance(node.left, ast.Constant):
            return left or right
        return left if isinstance(node.op, (ast.Div, ast.Mult)) and left != LIMIT else ""
    if isinstance(node, (ast.ListComp, ast.GeneratorExp, ast.DictComp)):
        loop = node.generators[0]
        return COUNT if any(kind_of(each, known) == MASK for each in loop.ifs) else kind_of(loop.iter, known)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        order = re.search(r"(?is)\bselect\b.*\border\s+by\s+([^,\n]*)", node.value)
        if order:
            return "" if re.search(TIME, order[1]) else RANK if "limit" in node.value.lower() else SORTED
        return RANK if re.search(r"(?is)\bselect\s+(?:arg_?)?(?:max|min)(?:_by)?\(", node.value) else ""
    return ""


def kind_of_call(call: ast.Call, known: Mapping[str, str]) -> str:
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    receiver = getattr(call.func, "value", None)
    arguments = [*call.args, *(each.value for each in call.keywords)]
    if name in EXTREMES.split() or name in SORTS.split():
        # The latest month is not the best one.
        column = getattr(receiver, "slice", None) or getattr(receiver, "attr", "")
        keys = [ast.unparse(each) for each in (*arguments, column) if isinstance(each, (ast.Constant, ast.List))]
        if name != "value_counts" and name != "mode" and re.search(TIME, " ".join([*keys, str(column)])):
            return ""
        if name in ("max", "min") and column == "index":
            return ""
        return RANK if name in EXTREMES.split() else SORTED
    if name in ("gt", "ge", "lt", "le", "between"):
        return MASK
    if name == "query":
        return FILTERED if re.search("[<>]", ast.unparse(call)) else ""
    if call.args and (name in ("join", "sql", "duckdb_frame") or receiver is None):
        inner = kind_of(call.args[-1 if name == "map" else 0], known)
        return inner if name in (*WRAPPERS.split(), "join", "sql", "duckdb_frame") else after_function(name, inner)
    return after_method(name, kind_of(receiver, known)) if receiver else ""


def after_function(name: str, kind: str) -> str:
    return after_method(name, kind) if name in SUMMARIES.split() else ""


def after_method(name: str, kind: str) -> str:
    if kind == SORTED:
        if name in ("head", "tail", "first", "last"):
            return RANK
        return "" if name in (*SUMMARIES.split(), "sort_index", "groupby", "reindex") else SORTED
    if kind == MASK and name in SUMMARIES.split():
        return COUNT
    if kind == FILTERED and name in ("len", "shape", "size", "count", "nunique", "index", "tolist", "unique"):
        return COUNT
    return "" if kind == LIMIT or (kind == FILTERED and name in SUMMARIES.split()) else kind


def kind_of_selection(node: ast.Subscript, known: Mapping[str, str]) -> str:
    whole = kind_of(node.value, known)
    first = node.slice.elts[0] if isinstance(node.slice, ast.Tuple) and node.slice.elts else node.slice
    chosen = kind_of(first, known)
    if chosen == RANK:
        return RANK
    if chosen == MASK and whole != RANK:
        return FILTERED
    is_place = isinstance(first, (ast.Slice, ast.UnaryOp)) or type(getattr(first, "value", None)) is int
    return RANK if whole == SORTED and is_place else whole
