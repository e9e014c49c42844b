"""The source of the modules in `helpers/`, as the header holds it.

Each module becomes one function, so that its names and the notebook's variables can't replace each other. The function
stands on one line, as a plain string, so that the file stays short and can still be searched. A header keeps the
definitions that it has: a later release must not change what a saved notebook computes.
"""

import ast
import builtins
import functools
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from . import analysis

_FOLDER = Path(__file__).with_name("helpers")
_NEIGHBOUR = re.compile(r"(?m)^from \.(\w+) import (\([^)]*\)|.*)$")
_EXPORTS = re.compile(r"(?m)^__all__ = (\[[^\]]*\])\n")
# `guest/precompiled.py` fills `sys.compiled_helpers`. A notebook's variable may be called `compile`.
LOADER = """\
def _from_source(name, source):
    # Each call below has a function's source on one line. To read one, print its string, or run `name??`.
    import builtins, linecache, sys
    file, found = f"<header: {name}>", {}
    linecache.cache[file] = 0, None, source.splitlines(True), file
    code = sys.__dict__.get("compiled_helpers", {}).get(source) or builtins.compile(source, file, "exec")
    builtins.exec(code, builtins.globals(), found)
    return found.popitem()[1]"""


def one_line(name: str, source: str) -> str:
    """Return an expression for the function that `source` defines. It needs `LOADER`."""
    return f'_from_source("{name}", {source!r})'


def modules_for(sources: Iterable[str]) -> list[str]:
    """Return the modules that these cells call, each after those that it needs."""
    return list(dict.fromkeys(module for source in sources for module in _called_by(source)))


# Each step asks about all the cells of its notebook.
@functools.lru_cache(maxsize=2048)
def _called_by(source: str) -> tuple[str, ...]:
    exports = _exports()
    if not any(name in source for name in exports):
        return ()
    code = analysis.analyse(source)
    called = sorted(code.read.intersection(exports).difference(code.defined))
    return tuple(dict.fromkeys(module for name in called for module in _with_neighbours(exports[name])))


def names() -> list[str]:
    """Return each variable that a definition can set."""
    return [*_exports(), *(variable_of(path.stem) for path in sorted(_FOLDER.glob("[!_]*.py")))]


def variable_of(module: str) -> str:
    """Return the variable that a module's definition sets."""
    return f"_helpers_{module}"


def definition(module: str, header: str = "") -> str:
    """Return code that defines a module by itself: as the source `header` does, or else as it is now."""
    own = re.search(rf"(?m)^{variable_of(module)} = _from_source\(.*", header)
    return f"{LOADER}\n{own[0] if own else line_of(module)}"


def _text(module: str) -> str:
    return (_FOLDER / f"{module}.py").read_text("utf-8")


@functools.cache
def _exports() -> dict[str, str]:
    """Return the module of each name that cells can call."""
    lists = {path.stem: _EXPORTS.search(_text(path.stem)) for path in sorted(_FOLDER.glob("*.py"))}
    return {name: module for module, names in lists.items() if names for name in ast.literal_eval(names[1])}


@functools.cache
def _with_neighbours(module: str) -> tuple[str, ...]:
    needed = [each for neighbour, _ in _NEIGHBOUR.findall(_text(module)) for each in _with_neighbours(neighbour)]
    return (*needed, module)


@functools.cache
def line_of(module: str) -> str:
    """Return the header's line that defines a module."""
    text = _NEIGHBOUR.sub(_lookups, _EXPORTS.sub("", _text(module)))
    opening, docstring, code = text.split('"""', 2)
    # A notebook's variable may be called `sum` or `len`.
    used = sorted(analysis.names_in(ast.parse(code)).intersection(dir(builtins)) | {"locals"})
    imports = "".join(f"from builtins import {line.rstrip(',')}\n" for line in textwrap.wrap(", ".join(used), 90))
    body = textwrap.indent(f'{opening}"""{docstring}"""\n{imports}{code}\nreturn locals()\n', "    ")
    names = [f'{name} = _helpers_{module}["{name}"]' for name, home in _exports().items() if home == module]
    body = body.replace("\n\n\n", "\n\n")
    function = one_line(module, f"def _define_{module}():\n{body}")
    return "; ".join([f"{variable_of(module)} = {function}()", *names])


def _lookups(statement: re.Match[str]) -> str:
    """Return assignments in place of an import from a neighbour."""
    return "\n".join(f'{name} = _helpers_{statement[1]}["{name}"]' for name in re.findall(r"\w+", statement[2]))
