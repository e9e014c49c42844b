import sys
import traceback

import pytest
from ipykernel import compiler
from IPython.core.interactiveshell import InteractiveShell

from modelnb.guest import precompiled
from modelnb.notebook import helper_source

HEADER = "ran = []\n\n\ndef fail():\n    return [1 / zero for zero in [0]]\n"


@pytest.fixture
def shell(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(compiler, "murmur2_x86", compiler.murmur2_x86)
    return InteractiveShell(ipython_dir=str(tmp_path), compiler_class=compiler.XCachingCompiler)


def test_a_prepared_cell_runs_only_when_asked_and_shows_its_lines(shell):
    precompiled.prepare(shell, HEADER)
    assert "ran" not in shell.user_ns
    assert shell.run_cell("x = 1").success and shell.run_cell(HEADER).success
    with pytest.raises(ZeroDivisionError) as caught:
        shell.user_ns["fail"]()
    assert traceback.extract_tb(caught.tb)[-1].line == "return [1 / zero for zero in [0]]"
    assert shell.compile.ast_parse(HEADER) is shell.compile.ast_parse(HEADER)


def test_a_cell_that_warns_as_it_is_compiled_still_does(shell):
    precompiled.prepare(shell, "x = 1 is 1")
    with pytest.warns(SyntaxWarning):
        shell.run_cell("x = 1 is 1")


def test_the_headers_helpers_are_compiled_ahead_and_show_their_source(shell, monkeypatch):
    monkeypatch.setattr(sys, "compiled_helpers", {}, raising=False)
    source = helper_source.definition("notes")
    precompiled.prepare(shell, source)
    ((text, code),) = sys.compiled_helpers.items()
    assert code.co_filename == "<header: notes>"
    sys.compiled_helpers[text] = compile(text.replace("In doubt", "Ahead"), code.co_filename, "exec")
    assert shell.run_cell("compile = exec = globals = None").success and shell.run_cell(source).success
    assert shell.user_ns["_helpers_notes"]["TITLES"]["doubts"] == "Ahead"
    assert "def show_table_notes(" in shell.object_inspect("show_table_notes", detail_level=1)["source"]
    with pytest.raises(TypeError) as caught:
        shell.user_ns["_helpers_notes"]["escaped"](None)
    assert traceback.extract_tb(caught.tb)[1].line.startswith("text = re.sub(")
