"""Reads and compiles a notebook's header once in the fork server, so that no fork has to. Nothing of it runs here."""

from __future__ import annotations

import ast
import contextlib
import functools
import re
import sys
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, Callable

from ipykernel import compiler


def prepare(shell: Any, source: str) -> None:
    """Have the shell reuse what it makes of this cell. One that warns or fails as it is compiled is left alone."""
    try:
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            cell = shell.input_transformer_manager.transform_cell(source)
            tree = ast.parse(cell)
            codes = {node: compile(ast.Module([node], []), "", "exec", dont_inherit=True) for node in tree.body}
            helpers = {text: _compile_helper(text, file) for file, text in _helpers_in(tree)}
    except (SyntaxError, ValueError, RecursionError):
        return
    if warned or "__future__" in source:
        return
    vars(sys)["compiled_helpers"] = helpers
    _remember(shell.input_transformer_manager, "transform_cell", source, cell)
    _remember(shell, "should_run_async", source, False)
    _remember(compiler, "murmur2_x86", source, compiler.murmur2_x86(source, compiler.get_tmp_hash_seed()))
    _remember(shell.compile, "ast_parse", cell, tree)

    class Compiler(compiler.XCachingCompiler):
        def __call__(self, source: Any, filename: str, symbol: str, **options: Any) -> CodeType:
            nodes = source.body if isinstance(source, ast.Module) else []
            if len(nodes) == 1 and nodes[0] in codes:
                return _in_file(codes[nodes[0]], filename)
            return super().__call__(source, filename, symbol, **options)

    shell.compile.__class__ = Compiler


def _helpers_in(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Yield the file name and the source of each function that the header holds as a string."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "_from_source":
            texts = [each.value for each in node.args if isinstance(each, ast.Constant) and isinstance(each.value, str)]
            if len(texts) == 2:
                yield f"<header: {texts[0]}>", texts[1]


def _compile_helper(source: str, file: str) -> CodeType:
    """Also put its regular expressions in the cache of `re`, since compiling them takes longer than using them."""
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    assignments = (node for node in nodes if isinstance(node, ast.Assign))
    values = {getattr(node.targets[0], "id", None): node.value for node in assignments}
    for call in (node for node in nodes if isinstance(node, ast.Call) and node.args):
        if getattr(getattr(call.func, "value", None), "id", None) == "re":
            pattern = values.get(call.args[0].id) if isinstance(call.args[0], ast.Name) else call.args[0]
            if isinstance(pattern, ast.Constant) and isinstance(pattern.value, str):
                with contextlib.suppress(re.error):
                    re.compile(pattern.value)
    code: CodeType = compile(tree, file, "exec", dont_inherit=True)
    return code


def _remember(owner: Any, name: str, source: str, result: object) -> None:
    """Have a function give `result` for `source`. ipykernel and IPython each ask for some of them."""
    function: Callable[..., object] = getattr(owner, name)

    @functools.wraps(function)
    def remembering(text: str, *arguments: object, **options: object) -> object:
        return result if text == source else function(text, *arguments, **options)

    setattr(owner, name, remembering)


def _in_file(code: CodeType, filename: str) -> CodeType:
    """A cell's file name has the id of the process in it."""
    constants = tuple(_in_file(each, filename) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=filename, co_consts=constants)
