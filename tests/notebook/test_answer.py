import re
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from modelnb.notebook import answer
from modelnb.notebook.answer import Field


def fill(template, written_for=None, **variables):
    return output_of(template, written_for, **variables)["data"]


def output_of(template, written_for=None, **variables):
    with mock.patch("IPython.display.display") as display:
        exec(answer.source(answer.parse(template), written_for or {}), variables)
    assert not [name for name in variables if name.startswith("_s")]
    return {"data": display.call_args.args[0], "metadata": display.call_args.kwargs["metadata"]}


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


@pytest.mark.parametrize("field", ["", "x y", "(yield)", "await x", "f(a=1, a=2)"])
def test_what_could_not_run_is_no_field(field):
    with pytest.raises(ValueError, match="is not a field"):
        answer.parse("{{" + field + "}}")


def test_fields_are_filled_and_money_is_not_a_formula():
    data = fill("${{ a:,.2f }} and ${{ b }} in `{{ c }}`", a=1234.5, b=0.1 + 0.2, c="a_*")
    assert data == {
        "text/plain": "$1,234.50 and $0.3 in `a_*`",
        "text/markdown": "<span>\\$</span>1,234.50 and <span>\\$</span>0.3 in `a_*`",
    }


def test_other_parameters_are_said():
    assert fill("{{ n }}", {"n": "1"}, n=1)["text/plain"] == "1"
    assert "written for n = 1" in fill("{{ n }}", {"n": "1"}, n=2)["text/markdown"]


def joined(*pieces, max_size=10):
    return st.lists(st.sampled_from(pieces), max_size=max_size).map("".join)


values = joined(*"*_`[]()<>!\\&;#|~\n\r a-+=", "1.", "- ", "---", "<b>", "&lt;", "http://x", max_size=6)


@given(values, st.sampled_from(["It is {}.", "{} it is", "It is\n{}", "It is:\n\n{}", "- It is {}"]))
def test_a_value_stays_text(value, wording):
    tokens = MarkdownIt().parse(fill(wording.format("{{ value }}"), value=value)["text/markdown"])
    own = {token.type for token in MarkdownIt().parse(wording)}
    leaves = [leaf for token in tokens for leaf in token.children or [token]]
    assert {leaf.type for leaf in leaves} <= {"text", "softbreak", "fence", *own}
    assert "".join("".join(leaf.content for leaf in leaves).split()) == "".join(
        wording.removeprefix("- ").format(value).split()
    )


@given(values)
def test_a_value_stays_text_in_a_table_and_before_a_link(value):
    parser, value = MarkdownIt().enable("table"), re.sub(r"[\r\n]", "", value)
    page = parser.render(fill("|a|\n|-|\n|{{ value }}[b](#c)|", value=value)["text/markdown"])
    assert re.findall(r"<(\w+)", page) == ["table", "thead", "tr", "th", "tbody", "tr", "td", "a"]


fields = joined("x", "x", *":'\"\\\n {}()#*,\0", "yield", "await ", "lambda", ":=", ".2f", max_size=4)
templates = st.lists(joined(*"{}'\"\\\n a\0", max_size=3) | fields.map("{{{{{}}}}}".format), max_size=3).map("".join)


@given(templates)
def test_any_template_gives_valid_code_or_an_explanation(template):
    try:
        parts = answer.parse(template)
    except ValueError as error:
        assert "is not a field" in str(error)
    else:
        assert compile(answer.source(parts, {}), "answer", "exec")
        assert answer.parse("".join(map(answer.spelt, parts))) == parts


@given(joined("a", " ", "'", '"', "\\", "\n", "é", "%s", "{", "}", "'" * 3), values)
def test_the_plain_text_is_the_wording_with_the_value_in_it(wording, value):
    wording = f"A{wording.replace('{', '{ ')}z"
    assert answer.text_in([output_of(wording + "{{ value }}", value=value)]) == wording + value


@given(st.integers() | st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["", ":,.2f", ":.0%", ":>9"]))
def test_a_number_reads_back_as_it_was_before_its_format(number, style):
    found = answer.fields_in([output_of("{{ n" + style + " }}", n=number)])["n"]
    assert type(found) is type(number) and found == pytest.approx(number, rel=1e-11)


@given(st.lists(st.integers(0, 999).map(str), min_size=1, max_size=4), st.sampled_from([" ", "\n", "\n\n", "\t", " '"]))
def test_each_typed_number_is_found_again_in_the_cell(numbers, between):
    parts = answer.parse("{{ x }} a" + between + between.join(numbers))
    assert re.findall(r"\b\d+\b", answer.wording_in(answer.source(parts, {}))) == numbers
