"""What is sure to fail, found before a step runs. The sandbox is the guard; these only save a run."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator

from modelnb.notebook import analysis, parameters
from modelnb.proof.provenance import in_reach
from modelnb.sandbox import OUTPUTS
from modelnb.sandbox.paths import within

from .replies import Action
from .workbench import Workbench

_READERS = re.compile(r"open|read_\w+|scan_\w+|load|loadtxt|urlopen|urlretrieve|(requests|httpx)\.(get|post)")
_WRITERS = re.compile(r"to_(csv|excel|json|parquet|pickle|html|feather)|savefig|write_(csv|parquet)")
_URL = re.compile(r"(?i)(https?|ftp|s3|gs)://(?!localhost|127\.)")
_IPYTHON = re.compile(r"(?m)^[ \t]*[%!?]|=[ \t]*[%!]|\?[ \t]*$")


def problem(action: Action, bench: Workbench) -> tuple[str, str] | None:
    """Its kind, and a message from which the model can mend it."""
    if action.kind != "python":
        return None
    tree = analysis.analyse(action.text).tree
    if tree is None:
        theirs = tuple(map(int, bench.live.setup.environment.version.split(".")[:2]))
        return _syntax_error(action.text) if theirs <= sys.version_info[:2] else None
    for name in parameters.rebound(action.text, bench.parameters):
        return "parameter", f"`{name}` is a parameter, and setting it again would undo a rerun's value. Just use it."
    return next((("sandbox", text) for text in _refusals(tree, bench)), None)


def _syntax_error(source: str) -> tuple[str, str] | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(source)
    except SyntaxError as error:
        if not _IPYTHON.search(source):
            return "syntax", f"SyntaxError in line {error.lineno}, `{(error.text or '').strip()[:200]}`: {error.msg}."
    except (ValueError, RecursionError, MemoryError):
        pass
    return None


def _refusals(tree: ast.Module, bench: Workbench) -> Iterator[str]:
    setup, grants = bench.live.setup, bench.live.workspace.grants
    if setup.tier.name == "none" or "chdir" in ast.dump(tree):
        return
    for name, target, mode in _certain_calls(tree):
        path = setup.project.place(target)
        if _URL.match(target):
            if _READERS.fullmatch(name) and not grants.network:
                yield "The sandbox gives code no network. Use the files of the project."
        elif (
            "://" in target
            or target.startswith(("~", "/dev/", "/proc/"))
            or path.is_relative_to(bench.live.workspace.own)
        ):
            continue
        elif _WRITERS.fullmatch(name) or (name == "open" and re.search("[wax+]", mode)):
            if not within(path, (setup.project.outputs, *grants.write)):
                yield f"The sandbox lets code write only to {OUTPUTS}/. Write to {OUTPUTS}/{path.name} instead."
        elif re.match("open|read_", name) and path.is_relative_to(setup.project.root) and not in_reach(path, setup):
            yield f"The sandbox hides {target}. Use another file."


def _certain_calls(tree: ast.Module) -> Iterator[tuple[str, str, str]]:
    """Calls that are not under a condition or a `try`, with a literal first argument."""
    for statement in tree.body:
        plain = [statement] if isinstance(statement, ast.Expr | ast.Assign) else getattr(statement, "items", [])
        for node in (node for each in plain for node in ast.walk(each) if isinstance(node, ast.Call)):
            texts = [each.value if isinstance(each, ast.Constant) else None for each in node.args]
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            name = ast.unparse(node.func) if name in ("get", "post") else name
            if (
                texts
                and isinstance(texts[0], str)
                and "\0" not in texts[0]
                and (name != "open" or isinstance(node.func, ast.Name))
            ):
                yield name, texts[0], str(texts[1] or "") if texts[1:] else ""
