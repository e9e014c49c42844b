"""Fixing the slips that a small model makes in code, and would only make again if it were told of them."""

import ast
import builtins
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from modelnb.notebook import analysis, parameters

Change = tuple[ast.expr | ast.stmt, str]

# Since pandas 3, text is no longer of the type `object`.
_OBJECT_TYPE = re.compile(r"""(\b\w+\.dtypes) *== *['"]?object\b['"]?""")
_OBJECT_TYPE_OF_ONE = re.compile(r"""(\b\w+\[[^\[\]\n]{1,100}\])\.dtype *== *['"]?object\b['"]?""")
_COMPUTES = re.compile(r"mean|median|sum|std|corr|pearsonr|astype|to_numeric|max|min|quantile|skew")
_TAKE_NUMBER = (
    r"""df[COLUMN] = pd.to_numeric(df[COLUMN].astype(str).str.replace(",", "").str.extract(r"(-?[\d.]+)")[0])"""
)
_IMPORTS = {
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "plt": "import matplotlib.pyplot as plt",
    "stats": "from scipy import stats",
    **{name: f"import {name}" for name in ("math", "re", "scipy", "statistics")},
    **{
        name: f"from {module} import {name}"
        for module, names in {
            "scipy.stats": "anderson chi2_contingency chisquare f_oneway fisher_exact kendalltau kruskal ks_2samp "
            "kstest kurtosis levene linregress mannwhitneyu normaltest pearsonr shapiro skew spearmanr ttest_1samp "
            "ttest_ind ttest_rel wilcoxon zscore",
            "sklearn.cluster": "KMeans",
            "sklearn.ensemble": "RandomForestClassifier RandomForestRegressor",
            "sklearn.linear_model": "LinearRegression LogisticRegression",
            "sklearn.metrics": "accuracy_score f1_score mean_absolute_error mean_squared_error r2_score",
            "sklearn.model_selection": "cross_val_score train_test_split",
            "sklearn.preprocessing": "LabelEncoder MinMaxScaler OneHotEncoder StandardScaler",
            "sklearn.tree": "DecisionTreeClassifier DecisionTreeRegressor",
        }.items()
        for name in names.split()
    },
}


@dataclass(frozen=True)
class Column:
    """A table's column. With `asked` the question names it; with `amounts` it holds numbers with units or remarks."""

    name: str
    numeric: bool = False
    asked: bool = False
    amounts: bool = False
    values: tuple[str, ...] = ()


def fixed(source: str, names: Collection[str], columns: Sequence[Column], others: Collection[str]) -> str:
    """Return `source` with its slips fixed.

    `names` are the variables that exist, `columns` those of their tables, and `others` the files not yet loaded.
    """
    source = _OBJECT_TYPE.sub(r"\1.map(pd.api.types.is_string_dtype)", source)
    source = _OBJECT_TYPE_OF_ONE.sub(r"pd.api.types.is_string_dtype(\1)", source)
    if tree := _plain_tree(source):
        source = analysis.replace_nodes(source, _reloads(tree, names, others))
    if tree := _plain_tree(source):
        source = analysis.replace_nodes(source, _misspelt_columns(tree, [each.name for each in columns]))
    if used := [each.name for each in columns if f'"{each.name}"' in source.replace("'", '"')]:
        # A gap in a column that the code doesn't use should cost no row.
        source = source.replace("df.dropna()", f"df.dropna(subset={used!r})")
    computes = "df" in names and _COMPUTES.search(source)
    amounts = [each.name for each in columns if computes and each.amounts and each.name in source]
    if tree := _plain_tree(source):
        source = analysis.replace_nodes(
            source, _reconversions(tree, {*amounts, *(each.name for each in columns if each.numeric)})
        )
    lines = [_TAKE_NUMBER.replace("COLUMN", parameters.literal(name)) for name in amounts]
    lines = ["# Only the numbers are kept, without their unit or remark.", *lines] if lines else []
    return _with_imports("\n".join([*lines, source]), names)


def without_constants(source: str, wanted: Collection[str]) -> str:
    """Take out each line that only types a wanted result in, since that is a guess."""
    tree = _plain_tree(source)
    if tree is None:
        return source
    stores = Counter(
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    typed = (
        (statement, "")
        for name, statement in parameters.rebound(source, wanted).items()
        if stores[name] == 1 and isinstance(getattr(statement, "value", None), ast.Constant)
    )
    return analysis.replace_nodes(source, typed)


def with_parameters_lifted(
    source: str, question: str, taken: Collection[str], known: Mapping[str, object]
) -> tuple[str, dict[str, object]]:
    """Make a parameter of each value that the question names and the code filters by. Return the code and them."""
    values: dict[str, object] = {}
    changes: list[Change] = []
    tree = _plain_tree(source) or ast.Pass()
    for node in ast.walk(tree):
        match node:
            case ast.Compare(ast.Subscript(_, ast.Constant(str(column))), [ast.Eq()], [ast.Constant(value) as literal]):
                if (
                    isinstance(value, str | int)
                    and len(str(value)) > 1
                    and re.search(rf"\b{re.escape(str(value))}\b", question)
                ):
                    stem = re.sub(r"[^a-z0-9]+", "_", column.lower()).strip("_")
                    free = (
                        each for each in (stem, *(f"{stem}_{number}" for number in range(2, 9))) if _is_free(each, tree)
                    )
                    both = {**known, **values}
                    name = next((each for each in free if both.get(each) == value or each not in {*taken, *both}), None)
                    if name:
                        values[name] = value
                        changes.append((literal, name))
    return analysis.replace_nodes(source, changes), values


def without_parameters(source: str, known: Mapping[str, object]) -> str:
    """Take out the lines that only set a parameter to its own value."""
    if _plain_tree(source) is None:
        return source
    again = parameters.rebound(source, known).items()
    return analysis.replace_nodes(
        source, [(each, "") for name, each in again if ast.unparse(each) == f"{name} = {known[name]!r}"]
    )


def _is_free(name: str, tree: ast.AST) -> bool:
    usable = name.isidentifier() and analysis.analyse(f"{name} = 1").tree is not None and not hasattr(builtins, name)
    return usable and name not in analysis.names_in(tree)


def _reloads(tree: ast.Module, names: Collection[str], others: Collection[str]) -> Iterator[Change]:
    """Take out lines that load the table again: the file that they name is the loaded one, or made up."""
    for statement in tree.body if "df" in names else ():
        match statement:
            case ast.Assign(
                [ast.Name(name)], ast.Call(ast.Attribute(_, "read_csv" | "read_excel"), [ast.Constant(str(path)), *_])
            ):
                if path.removeprefix("./") not in others:
                    yield statement, "" if name == "df" else f"{name} = df"


def _reconversions(tree: ast.Module, numeric: Collection[str]) -> Iterator[Change]:
    """Take out text methods on a column that holds numbers already."""
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Subscript(ast.Name("df"), ast.Constant(str(name))) as column], value):
                if name in numeric and f"{ast.unparse(column)}.str." in ast.unparse(value):
                    yield statement, ""


def _misspelt_columns(tree: ast.Module, columns: Collection[str]) -> Iterator[Change]:
    """Correct a name that differs from just one column's in case, spaces or punctuation."""
    made = {
        node.slice.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store) and isinstance(node.slice, ast.Constant)
    }
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(_, ast.Constant(str(name)) as key) | ast.Call(
                ast.Attribute(_, "groupby"), [ast.Constant(str(name)) as key, *_]
            ):
                alike = [column for column in columns if _letters(column) == _letters(name)]
                if name not in columns and name not in made and len(alike) == 1:
                    yield key, parameters.literal(alike[0])


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _with_imports(source: str, names: Collection[str]) -> str:
    code = analysis.analyse(source)
    missing = (code.read & _IMPORTS.keys()) - set(code.defined) - set(names)
    return "\n".join([*sorted(_IMPORTS[name] for name in missing), "", source]).lstrip("\n")


def _plain_tree(source: str) -> ast.Module | None:
    """Return the tree of source that can be rewritten: with a magic in it, the tree's positions are not its own."""
    code = analysis.analyse(source)
    return code.tree if code.is_plain_python else None
