import pytest
from nbformat.v4 import new_code_cell, new_notebook

from modelnb.notebook import parameters
from modelnb.sweep.values import declared


@pytest.mark.parametrize(
    "source",
    [
        "a = 1\nb: str = 'x'",
        "a, b = 1, 'x'",
        "%matplotlib inline\na = 1\nif a:\n    !ls\nb = 'x'",
        "%%time\na = 1\nb = 'x'",
    ],
)
def test_a_run_and_a_sweep_see_the_same_values(source):
    notebook = new_notebook(cells=[new_code_cell(f"{source}\nnow = today()", metadata={"tags": ["parameters"]})])
    defaults = {name: each.default for name, each in declared(notebook).items() if each.plain}
    assert parameters.values_of(notebook) == defaults == {"a": 1, "b": "x"}


def test_lines_are_parsed_back():
    values = {"text": "%a\n!'b\"", "none": None, "nested": [1.5, {"k": (True,)}]}
    assert parameters.parse(parameters.lines(values)) == values


@pytest.mark.parametrize("text", ["a = f()", "a = 1e999", "a = ", "a.b = 1", "!ls\na = 1", "a = !ls", "%%time\na = 1"])
def test_only_assignments_of_literals_are_parsed(text):
    with pytest.raises(ValueError, match=r"name = value|not valid Python"):
        parameters.parse(text)
