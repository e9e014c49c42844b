import ast
import symtable

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelnb.notebook.analysis import Magic, analyse, normalised


@pytest.mark.parametrize(
    ("source", "defined", "read"),
    [
        ("total = df.sum()", ("total",), {"df"}),
        ("import a.b, c as d\nfrom e import f as g", ("a", "d", "g"), set()),
        ("def f(x, y=y):\n    z = x + rate\n    return z", ("f",), {"y", "rate"}),
        ("def f():\n    global count\n    count = 1", ("f", "count"), set()),
        ("class A(B):\n    size = limit", ("A",), {"B", "limit"}),
        ("rows = [x for x in x if (last := x)]", ("rows", "last"), {"x"}),
        ("count += 1", ("count",), {"count"}),
        ("for k, v in pairs:\n    pass", ("k", "v"), {"pairs"}),
        ("%%time\nfit = model.fit()\n%time score = fit.score()", ("fit", "score"), {"model", "fit"}),
        ("%%capture shown\nprint(n)", ("shown",), {"print", "n"}),
        ("files = !ls\nif files:\n    %cd data", ("files",), {"files"}),
        ("%%bash\nx=1", (), set()),
        ("text = '''\n%time a = 1\n!ls\n'''", ("text",), set()),
        ("rest = (7\n% size)", ("rest",), {"size"}),
    ],
)
def test_names(source, defined, read):
    code = analyse(source)
    assert (code.error, code.defined, code.read) == (None, defined, read)


def test_variables_leave_out_functions_and_imports():
    code = analyse("import os\ndef f():\n    import json.tool\nx = 1\nfrom a.b import c")
    assert code.variables == ("x",)
    assert code.imported == {"os", "json.tool", "a.b"}


def test_a_name_is_replaced_only_if_it_is_set_before_any_use():
    code = analyse("fig, ax = subplots()\nax.plot()\nn = n + 1\nprint(m)\nm = 1\ntable[k] = 2")
    assert code.replaced == {"fig", "ax"}


def test_magics_and_shell_lines():
    code = analyse("%matplotlib inline\n!ls \\\n -l\nnames = !cat a\ndf?\nx = 1")
    assert code.magics == (Magic("matplotlib", "inline"), Magic("pinfo", "df"))
    assert [line.split() for line in code.shell_lines] == [["ls", "-l"], ["cat", "a"]]
    assert ast.unparse(code.statements[-1]) == "x = 1"
    assert not code.is_plain_python
    assert analyse("%%bash\nls\n\npwd").shell_lines == ("ls", "pwd")
    assert [ast.unparse(each) for each in analyse("%%time\na = 1").statements] == ["a = 1"]


def test_an_error_beside_a_magic_is_found():
    error = analyse("%matplotlib inline\nx = (1,\ny = 2 2").error
    assert error is not None


def test_a_flood_of_magics_is_refused_quickly():
    assert analyse("!ls\n" * 100_000).error is not None


def test_normalised_keeps_only_what_changes_a_run():
    assert normalised("x=1 # one\n\n%cd a") == normalised("x = 1\n%cd a") != normalised("x = 1\n%cd b")
    assert normalised("plot();  # quiet") != normalised("plot()")
    assert normalised("%cd a\nplot();") != normalised("%cd a\nplot()")


PIECES = [
    "x",
    "y",
    " = ",
    "%time ",
    "%%time\n",
    "!",
    "?",
    "\n",
    "    ",
    "(",
    ")",
    "'''",
    "\\\n",
    "if x:",
    "\0",
    "#",
    ";",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_source_has_a_tree_or_an_error(source):
    code = analyse(source)
    assert (code.tree is None) != (code.error is None)
    assert isinstance(normalised(source), str)


NAMES = st.sampled_from("abc")
STATEMENTS = st.builds(
    str.format,
    st.sampled_from(
        [
            "{0} = {1}",
            "import {0}",
            "def {0}({1}):\n    {2} = {1}",
            "for {0} in {1}: pass",
            "with {0} as {1}: pass",
            "{0} = lambda {1}: {2}",
            "class {0}:\n    {1} = 1",
        ]
    ),
    NAMES,
    NAMES,
    NAMES,
)


@given(st.lists(STATEMENTS, max_size=4).map("\n".join))
def test_defined_names_are_those_that_python_binds(source):
    symbols = symtable.symtable(source, "cell", "exec").get_symbols()
    assert set(analyse(source).defined) == {each.get_name() for each in symbols if each.is_local()}
