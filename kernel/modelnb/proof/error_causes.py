"""Reads the cause of a failure from a cell's error."""

import re

from modelnb import pins
from modelnb.notebook import analysis, record
from modelnb.notebook.cells import Notebook, all_code, code_cells, errors_in, name_of, ours
from modelnb.subkernel.refusals import is_refusal
from modelnb.text import clip, list_first

from .baseline import baselines
from .evidence import Evidence
from .runner import CleanRun

_PIN = "in the `dependencies` of a `# /// script` block"
_PYTHON_2 = re.compile(
    r"Missing parentheses in call to|multiple exception types must be|leading zeros in decimal integer"
    r"|name '(xrange|unicode|unichr|basestring|raw_input|execfile)' is not defined"
    r"|'dict' object has no attribute '(iter(items|keys|values)|has_key)'"
    r"|No module named '(urllib2|urlparse|httplib|cPickle|c?StringIO|ConfigParser|Queue|Tkinter|__builtin__)'"
)
# What pandas and NumPy have removed: a pattern for the error, the package, the version, and what takes its place.
_TABLE = r"'(?:DataFrame|Series)' object has no attribute"
_REMOVED = [
    (rf"{_TABLE} '(append)'", "pandas", "2.0", "`pd.concat`"),
    (rf"{_TABLE} '(iteritems)'", "pandas", "2.0", "`items`"),
    (rf"{_TABLE} '(mad|lookup|slice_shift|tshift|is_monotonic)'", "pandas", "2.0", ""),
    (rf"{_TABLE} '(applymap)'", "pandas", "3.0", "`map`"),
    (rf"{_TABLE} '(first|last|swapaxes|backfill|pad|bool|view|ravel)'", "pandas", "3.0", ""),
    (rf"{_TABLE} '(ix|irow|icol|iget)'", "pandas", "1.0", "`loc` or `iloc`"),
    (rf"{_TABLE} '(as_matrix|get_values)'", "pandas", "1.0", "`to_numpy`"),
    (rf"{_TABLE} '([gs]et_value)'", "pandas", "1.0", "`at`"),
    (rf"{_TABLE} '(sort|order)'", "pandas", "1.0", "`sort_values`"),
    (rf"{_TABLE} '(convert_objects|reindex_axis|sortlevel|from_csv|from_items|to_sparse)'", "pandas", "1.0", ""),
    (r"keyword argument '((?:error|warn)_bad_lines)'", "pandas", "2.0", "`on_bad_lines`"),
    (r"fillna\(\) got an unexpected keyword argument '(method)'", "pandas", "3.0", "`ffill` or `bfill`"),
    (r"Invalid frequency: \d*([MQYA]|[HTSLUN])\b", "pandas", "3.0", "its new name, such as `ME`, `YE`, `h` or `min`,"),
    (r"module 'numpy' has no attribute '(float|int|object|str|complex)'", "numpy", "1.24", "the builtin of that name"),
    (r"`(np\.\w+)` was removed in the NumPy 2\.0", "numpy", "2.0", "what the error names"),
]
# Older versions have no wheels for a Python that we can run.
_OLDEST_TO_PIN = "1.0"
_LACKS = re.compile(
    r"module '(\w+)[\w.]*' has no attribute|cannot import name '\w+' from '(\w+)|No module named '(\w+)\."
)
_SIGNATURE = re.compile(r"([\w.]+)\(\) (got an unexpected keyword argument|takes .* positional argument)")


def certain(notebook: Notebook, run: CleanRun, index: int) -> Evidence | None:
    """Return the cause of an error that says why the cell can't run here, whatever else has changed."""
    name, message = _error_at(run, index)
    if name == "StdinNotImplementedError":
        cure = "Set the value in a cell tagged `parameters` instead, or tag the cell `skip-execution`."
        return Evidence("code", "The cell's `input()` waits for a person, and a clean run has none.", cure)
    if name == "OpenQuestion":
        cure = "Answer it in Jupyter and run `modelnb expand`, or run `papermill --engine modelnb`."
        return Evidence("code", "The notebook holds a question that is not yet cells.", cure)
    if _PYTHON_2.search(message) or (name in ("SyntaxError", "TabError") and stored_python(notebook).startswith("2.")):
        cure = "Convert the code to Python 3, then run `modelnb record`."
        return Evidence("environment", "The failing code is Python 2.", cure)
    if "binary incompatibility" in message or "compiled using NumPy 1.x" in message:
        cure = f"Pin the NumPy that it was made for, such as `numpy<2`, {_PIN}, then run `modelnb record`."
        return Evidence("environment", "A package was compiled for another version of NumPy.", cure)
    return None if _is_missing_column(notebook, message) else _removed_call(run, message)


def likely(notebook: Notebook, run: CleanRun, index: int) -> Evidence | None:
    """Return the cause of an error that a change of code, data or packages could have led to as well."""
    name, message = _error_at(run, index)
    if name == "FileNotFoundError":
        return Evidence("data", f"A file is missing: {clip(message, 200)}.", "Put it there, or correct the path.")
    if name == "ToolError" and run.dispatcher.missed:
        text = f"A call to {list_first(sorted(run.dispatcher.missed), 5)} has no recorded result."
        return Evidence("data", text, "`--fresh-tools` makes a read anew, and `modelnb record` stores its result.")
    if name and is_refusal(errors_in(run.cells[index].outputs)[-1]):
        text = "The sandbox refused something that the code needs."
        return Evidence("environment", text, "If you trust the code, run the `modelnb allow` that the error names.")
    if name in ("SyntaxError", "IndentationError", "TabError"):
        return _invalid_code(notebook, run, index)
    if name == "NameError" and (missing := re.search(r"name '(\w{1,80})' is not defined", message)):
        return _undefined(notebook, index, missing[1])
    if name in ("TimeLimit", "OutputLimit", "MemoryError"):
        cure = "Raise the limit, or give the cell less to do."
        return Evidence("environment", f"A limit stopped the cell: {clip(message, 200)}", cure)
    return _other_library(notebook, run, index)


def may_be_hidden_state(notebook: Notebook, run: CleanRun, index: int) -> bool:
    """Return whether the cell has no error, or one that a missing column or another value leads to."""
    name, message = _error_at(run, index)
    about_a_value = name in ("", "KeyError", "IndexError", "AssertionError", "ZeroDivisionError")
    return about_a_value or _is_missing_column(notebook, message)


def stored_python(notebook: Notebook) -> str:
    """Return the version of Python that gave the stored outputs, or nothing."""
    recorded = record.platform(notebook).get("python")
    return str(recorded or notebook["metadata"].get("language_info", {}).get("version") or "")[:20]


def is_other_python(notebook: Notebook, run: CleanRun) -> bool:
    then, now = stored_python(notebook), run.setup.environment.version
    return bool(then) and then.split(".")[:2] != now.split(".")[:2]


def _error_at(run: CleanRun, index: int) -> tuple[str, str]:
    """Return the name and message of the error that ended a cell, both empty if none did."""
    if run.cells[index].status == "ok":
        return "", ""
    error = errors_in(run.cells[index].outputs)[-1]
    return error["ename"], error["evalue"][:1000]


def _is_missing_column(notebook: Notebook, message: str) -> bool:
    """Return whether a table lacks an attribute that the code never calls, as in `df.order`."""
    found = re.match(rf"{_TABLE} '(?!ix'|is_monotonic')(\w+)'", message)
    return found is not None and f".{found[1]}(" not in all_code(notebook)


def _worked_before(notebook: Notebook, index: int) -> bool:
    expected = baselines(notebook)[index]
    return not expected.never_run and expected.error is None


def _removed_call(run: CleanRun, message: str) -> Evidence | None:
    for pattern, package, version, successor in _REMOVED:
        found, installed = re.search(pattern, message), run.setup.environment.distributions.get(package)
        if found and installed and not pins.is_installed(run.setup.environment, f"{package}<{version}"):
            cure = f"Use {successor} instead" if successor else "Rewrite the call"
            if version != _OLDEST_TO_PIN:
                cure += f", or put `{package}<{version}` {_PIN}"
            text = f"`{found[1]}` is gone since {package} {version}, and this is {package} {installed.version}."
            return Evidence("environment", text, f"{cure}. Then run `modelnb record`.")
    return None


def _invalid_code(notebook: Notebook, run: CleanRun, index: int) -> Evidence:
    text = f"The code of {name_of(index, notebook['cells'][index])} is not valid Python {run.setup.environment.version}"
    if is_other_python(notebook, run) and _worked_before(notebook, index):
        cure = "Mend the cell, or name that Python as `requires-python` in a `# /// script` block."
        return Evidence("environment", f"{text}; it ran on {stored_python(notebook)}.", cure)
    return Evidence("code", f"{text}.", "Mend the cell.")


def _undefined(notebook: Notebook, index: int, name: str) -> Evidence | None:
    places = [place for place, cell in code_cells(notebook) if name in analysis.analyse(cell["source"]).defined]
    if places and places[0] <= index:
        return None
    if places:
        text = f"`{name}` is set only further down, in {name_of(places[0], notebook['cells'][places[0]])}."
        cure = "Move that cell up, then run `modelnb record`."
    elif stored_python(notebook).startswith("2.") and name in ("long", "file", "cmp", "reduce", "reload"):
        return Evidence("environment", f"`{name}` is a builtin of Python 2.", "Convert the code to Python 3.")
    else:
        text, cure = f"No cell sets `{name}`.", "Add the code that does, then run `modelnb record`."
    return Evidence("hidden-state" if _worked_before(notebook, index) else "code", text, cure)


def _other_library(notebook: Notebook, run: CleanRun, index: int) -> Evidence | None:
    """Return evidence that a package is missing, or lacks something that it had when the cell ran before."""
    (name, message), environment = _error_at(run, index), run.setup.environment
    cure = f"Change the call, or put the version that it was written for {_PIN}. Then run `modelnb record`."
    lacks = _LACKS.match(message)
    module = next(filter(None, lacks.groups())) if lacks else None
    package = next((each for each in environment.distributions.values() if module in each.modules), None)
    if name == "ModuleNotFoundError" and package is None:
        cure = "Add a `%pip install` line for it, or put the module's file back. Then run `modelnb record`."
        return Evidence("environment", f"A package is missing: {clip(message, 200)}.", cure)
    # With recorded versions, those are the evidence. Without a stored run, it may be a slip of the pen.
    if "packages" in ours(notebook) or not _worked_before(notebook, index):
        return None
    if package:
        text = f"The cell ran before, and uses something that {package.name} {package.version} lacks."
        return Evidence("environment", text, cure)
    call = _SIGNATURE.match(message) if name == "TypeError" else None
    if call and not re.search(rf"\b(def|class) {call[1].partition('.')[0]}\b", all_code(notebook)):
        return Evidence("environment", f"The cell ran before, and `{call[1][:80]}` takes other arguments now.", cure)
    return None
