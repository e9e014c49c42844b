import contextlib
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from modelnb.notebook import answer
from modelnb.notebook.answer import Field


def fill(template, written_for=None, **variables):
    with mock.patch("IPython.display.display") as display:
        exec(answer.source(answer.parse(template), written_for or {}), variables)
    assert not [name for name in variables if name.startswith("_s")]
    return display.call_args.args[0]


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("x", Field("x")),
        ("x : ,.2f", Field("x", ",.2f")),
        ("x[1:3]", Field("x[1:3]")),
        ("x[1:3]:>5", Field("x[1:3]", ">5")),
        ("day:%H:%M", Field("day", "%H:%M")),
        ("{1: {2: 3}}[1]", Field("{1: {2: 3}}[1]")),
        ("'}}' + x", Field("'}}' + x")),
        ("x, y", Field("(x, y)")),
    ],
)
def test_colons_and_braces_may_be_pythons_own(field, expected):
    assert answer.parse("a {{ " + field + " }} {b}") == ["a ", expected, " {b}"]


def test_fields_are_filled_and_money_is_not_a_formula():
    data = fill("${{ a:,.2f }} and ${{ b }} in `{{ c }}`", a=1234.5, b=0.1 + 0.2, c="a_*")
    assert data == {"text/plain": "$1,234.50 and $0.3 in `a_*`", "text/markdown": "\\$1,234.50 and \\$0.3 in `a_*`"}


def test_other_parameters_are_said():
    assert fill("{{ n }}", {"n": "1"}, n=1)["text/plain"] == "1"
    assert "written for n = 1" in fill("{{ n }}", {"n": "1"}, n=2)["text/markdown"]


@given(st.lists(st.sampled_from([*"*_`[]()<>!\\&;#|~\n a", "<b>", "&lt;", "http://x"]), max_size=12).map("".join))
def test_a_value_stays_text(value):
    tokens = MarkdownIt().parse(fill("It is {{ value }}.", value=value)["text/markdown"])
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text"}
    assert "\n" in value or "".join(child.content for child in inline) == f"It is {value}."


@given(
    st.lists(st.sampled_from(["{{", "}}", "x", ":", "'", '"', "\\", "\n", " ", "{", ")", "#"]), max_size=10).map(
        "".join
    )
)
def test_any_template_gives_valid_code_or_an_explanation(template):
    with contextlib.suppress(ValueError):
        parts = answer.parse(template)
        assert compile(answer.source(parts, {}), "answer", "exec")
