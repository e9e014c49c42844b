"""What is sure to fail, found before an action runs. The sandbox is the guard; these checks only save a run."""

import ast
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from modelnb.notebook import analysis, answer, parameters
from modelnb.proof.provenance import in_reach
from modelnb.sandbox import OUTPUTS, Workspace
from modelnb.sandbox.paths import within
from modelnb.subkernel.refusals import allow_command

from .actions import Action
from .live_notebook import LiveNotebook

_READERS = re.compile(r"open|read_\w+|scan_\w+|load|loadtxt|urlopen|urlretrieve|(requests|httpx)\.(get|post)")
_WRITERS = re.compile(r"to_(csv|excel|json|parquet|pickle|html|feather)|savefig|write_(csv|parquet)")
_URL = re.compile(r"(?i)(https?|ftp|s3|gs)://(?!localhost|127\.)")


class Problem(NamedTuple):
    """Why an action can't run, in words from which the author can mend it."""

    kind: Literal["invalid", "sandbox"]
    text: str


def find_problem(action: Action, notebook: LiveNotebook) -> Problem | None:
    if action.kind == "answer":
        try:
            answer.parts_of(action.text)
        except ValueError as error:
            return Problem("invalid", f"{error}.")
    if action.kind != "python":
        return None
    code = analysis.analyse(action.text)
    if code.error is not None:
        kernels_version = tuple(map(int, notebook.live.setup.environment.version.split(".")[:2]))
        if kernels_version > sys.version_info[:2]:
            # It may be syntax that our Python doesn't know yet.
            return None
        line = (code.error.text or "").strip()[:200]
        return Problem("invalid", f"SyntaxError in line {code.error.lineno}, `{line}`: {code.error.msg}.")
    for name in parameters.rebound(action.text, notebook.parameters):
        text = f"`{name}` is a parameter, and setting it again would undo a rerun's value. Just use it."
        return Problem("invalid", text)
    return next((Problem("sandbox", text) for text in _sandbox_refusals(action.text, notebook)), None)


def _sandbox_refusals(source: str, notebook: LiveNotebook) -> Iterator[str]:
    setup, workspace = notebook.live.setup, notebook.live.workspace
    code = analysis.analyse(source)
    changes_folder = "chdir" in source or any(magic.name == "cd" for magic in code.magics)
    if setup.tier.name == "none" or changes_folder:
        return
    for name, target, mode in _certain_calls(code.statements):
        path = setup.project.place(target)
        if _URL.match(target):
            if _READERS.fullmatch(name) and not workspace.grants.network:
                grant = _grant("--network", workspace)
                yield f"The sandbox gives code no network. Use the files of the project.{grant}"
        elif "://" in target or target.startswith(("~", "/dev/", "/proc/")) or path.is_relative_to(workspace.own):
            continue
        elif _WRITERS.fullmatch(name) or (name == "open" and re.search("[wax+]", mode)):
            if not within(path, (setup.project.outputs, *workspace.grants.write)):
                grant = _grant(f"--write {shlex.quote(str(path.parent))}", workspace)
                yield f"The sandbox lets code write only to {OUTPUTS}/. Write to {OUTPUTS}/{path.name} instead.{grant}"
        elif re.match("open|read_", name) and path.is_relative_to(setup.project.root) and not in_reach(path, setup):
            grant = _grant(f"--read {shlex.quote(str(path))}", workspace)
            yield f"The sandbox hides {target}. Use another file.{grant}"


def _grant(flags: str, workspace: Workspace) -> str:
    return f" Only the user can allow it: {allow_command(flags, workspace)}"


def _certain_calls(statements: Iterable[ast.stmt]) -> Iterator[tuple[str, str, str]]:
    """Yield the name, literal first argument and mode of each call that is not under a condition or a `try`."""
    for statement in statements:
        certain = [statement] if isinstance(statement, ast.Expr | ast.Assign) else getattr(statement, "items", [])
        for node in (node for each in certain for node in ast.walk(each)):
            match node:
                case ast.Call(ast.Attribute(_, "open")):
                    continue
                case ast.Call(function, [ast.Constant(str(target)), *rest]) if "\0" not in target:
                    name = getattr(function, "attr", None) or getattr(function, "id", "")
                    mode = rest[0].value if rest and isinstance(rest[0], ast.Constant) else ""
                    yield ast.unparse(function) if name in ("get", "post") else name, target, str(mode or "")
