"""An answer's cell, run with the helpers as a header holds them."""

import base64
import contextlib
import functools
import io
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager
from markdown_it import MarkdownIt

from modelnb.notebook import analysis, answer, answer_basis, helper_source
from modelnb.notebook.cells import new_cell, new_notebook
from modelnb.notebook.helpers import answer_data
from modelnb.notebook.helpers.answer_template import Field, parse, tokens
from modelnb.sanitize import clean_markdown


@functools.cache
def helpers():
    variables = {"pd": pd}
    exec("\n".join(map(helper_source.definition, helper_source.modules_for(["show_answer"]))), variables)
    return variables


def run(source, variables):
    with mock.patch("IPython.display.display") as display:
        exec(source, helpers() | variables)
    return [{"data": call.args[0], "metadata": call.kwargs["metadata"]} for call in display.call_args_list]


def outputs_of(template, **variables):
    return run(answer.source(template), variables)


def fill(template, **variables):
    (output,) = outputs_of(template, **variables)
    return output["data"]


def text(template, **variables):
    return answer.text_in(outputs_of(template, **variables))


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
    assert parse("a {{ " + field + " }} {b}") == ["a ", expected, " {b}"]


@pytest.mark.parametrize("field", ["", "x y", "(yield)", "await x", "f(a=1, a=2)"])
def test_what_could_not_run_is_no_field(field):
    with pytest.raises(ValueError, match="is not a field"):
        parse("{{" + field + "}}")


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("a\n{% if x %}b", "line 2 .* never closed. Add `{% endif %}`"),
        ("a\n\n{% endfor %}", "line 3 .* no open block"),
        ("{% for x in y %}\n{% endif %}", "line 2 .* Close the `for` of line 1"),
        ("{% if x %}{% else %}{% elif y %}{% endif %}", "can't stand here"),
        ("{% set x = 1 %}", "is not a tag: the tags are"),
        ("{% claim %}a{% endclaim %}", "is not a tag"),
        ("{% if x %}" * 30, "nested more than"),
        ("a\n{{ totl }} b", "name 'totl' is not defined\nIn line 2 of the answer: {{ totl }} b\nCorrect"),
        ("{% if 0 %}\n{% elif 1 / 0 %}\n{% endif %}", "In line 2 "),
        ("{% for x in [1] %}\n\n{{ x | round }}{% endfor %}", "(?s)In line 3 .* without filters"),
        ("{% for x in range(10**12) %}a{% endfor %}", "more than 1000 passes"),
        ("![a](outputs/none.png)", "Save the file in a step"),
    ],
)
def test_a_mistake_names_the_authors_line_and_the_fix(template, words):
    with pytest.raises(Exception, match=words):
        outputs_of(template)


def test_fields_are_filled_and_money_is_not_a_formula():
    data = fill("${{ a:,.2f }} and ${{ b }} in `{{ c }}`", a=1234.5, b=0.1 + 0.2, c="a_*")
    assert data == {
        "text/plain": "$1,234.50 and $0.3 in `a_*`",
        "text/markdown": "<span>\\$</span>1,234.50 and <span>\\$</span>0.3 in `a_*`",
    }


def test_a_float_gets_six_digits_or_two_decimals():
    values = [500 / 11, 1234567.891, 0.000123456789, 99.0, np.float32(0.1), 10**20, -2 / 3, float("inf")]
    shown = "45.4545 1234567.89 0.000123457 99.0 0.1 100000000000000000000 -0.666667 inf"
    assert text("{% for x in values %}{{ x }} {% endfor %}", values=values) == shown


def test_branches_and_loops_leave_no_empty_lines():
    template = """Totals:
{% for name, x in totals.items() if x %}
  {% if x > 5 %}
- {{ loop.index }} {{ name }}: much
  {% elif x > 1 %}
- {{ name }}: {{ x }}
  {% else %}
- {{ name }}: little
  {% endif %}
{% else %}
None.
{% endfor %}
End {%- if True %}.{% endif %}"""
    outputs = outputs_of(template, totals={"a": 9, "b": 2, "c": 0, "d": 1})
    assert answer.text_in(outputs) == "Totals:\n- 1 a: much\n- b: 2\n- d: little\nEnd."
    assert answer.fields_in(outputs) == {
        "loop.index [1]": 1,
        "name [1]": "a",
        "name [2]": "b",
        "x [2]": 2,
        "name [3]": "d",
    }
    assert text(template, totals={}) == "Totals:\nNone.\nEnd."


def test_the_analysis_sees_what_the_markdown_reads():
    template = (
        "{% for a, b in pairs if b > low %}{{ a + c }}{{ loop.index }}{% endfor %}{% claim (d := e) %}{% endclaim %}"
    )
    code = analysis.analyse(answer.source(template + "![x](outputs/{{ f }}.png)", computed="{{ g }}"))
    assert code.read == {"show_answer", "pairs", "low", "c", "e", "f", "g"} and not code.defined


def test_tables_and_figures_stand_in_reading_order(tmp_path, monkeypatch):
    from matplotlib.figure import Figure

    monkeypatch.chdir(tmp_path)
    axes = Figure(figsize=(1, 1)).subplots()
    axes.figure.savefig("top.png")
    df = pd.DataFrame({"name": ["a", "b"], "share": [1 / 3, None]})
    template = (
        "First {{ df }}\n\n{{ df.share:.0% }} then {{ df.style }}{{ axes }}{{ axes.figure }}\n![Top](top.png)\nEnd."
    )
    outputs = outputs_of(template, df=df, axes=axes)
    kinds = [next(iter(each["data"])).partition("/")[2] for each in outputs]
    assert kinds == ["markdown", "html", "html", "markdown", "html", "png", "png", "png", "markdown"]
    assert outputs[1]["metadata"]["modelnb"]["field"] == "df"
    assert "<td>0.333333</td>" in outputs[1]["data"]["text/html"] and "<td>33%</td>" in outputs[2]["data"]["text/html"]
    assert base64.b64decode(outputs[7]["data"]["image/png"]) == (tmp_path / "top.png").read_bytes()
    assert answer.text_in(outputs).split()[:5] == ["First", "name", "share", "a", "0.333333"]
    assert outputs == outputs_of(template, df=df, axes=axes)
    assert "Shown: 500 of 600 rows" in fill("{{ pd.Series(range(600)) }}")["text/html"]


@pytest.mark.parametrize("field", ["df", "df.iloc[:, 0]", "df.style", "df.style.format(str, escape='html')"])
def test_data_in_a_table_stays_text(field):
    evil = "<b>{{ 1 }}</b>"
    df = pd.DataFrame({evil: [evil]}, index=pd.Index([evil], name=evil))
    page = fill("{{ " + field + " }}", df=df)["text/html"]
    assert "<b>" not in page and page.count("&lt;b&gt;{{ 1 }}&lt;/b&gt;") == 4 and df.index.name == evil


def joined(*pieces, max_size=10):
    return st.lists(st.sampled_from(pieces), max_size=max_size).map("".join)


values = joined(*"*_`[]()<>!\\&;#|~\n\r a-+=", "1.", "- ", "---", "<b>", "&lt;", "http://x", "{{ 1 }}", max_size=6)


@given(values, st.sampled_from(["It is {}.", "{} it is", "It is\n{}", "It is:\n\n{}", "- It is {}"]))
def test_a_value_stays_text(value, wording):
    found = MarkdownIt().parse(fill(wording.format("{{ value }}"), value=value)["text/markdown"])
    own = {token.type for token in MarkdownIt().parse(wording)}
    leaves = [leaf for token in found for leaf in token.children or [token]]
    assert {leaf.type for leaf in leaves} <= {"text", "softbreak", "fence", *own}
    assert "".join("".join(leaf.content for leaf in leaves).split()) == "".join(
        wording.removeprefix("- ").format(value).split()
    )


@given(values)
def test_a_value_stays_text_in_a_table_and_before_a_link(value):
    page = MarkdownIt().enable("table").render(fill("|a|\n|-|\n|{{ value }}[b](#c)|", value=value)["text/markdown"])
    assert re.findall(r"<(\w+)", page) == ["table", "thead", "tr", "th", "tbody", "tr", "td", "a"]


@pytest.mark.parametrize("wording", ["<div>{}</div>", "A ` b {}", "A \\` {} `", "\\{}", "``{}``", "`a` {} `b`"])
def test_a_value_stays_text_beside_html_and_backticks(wording):
    page = MarkdownIt().render(fill(wording.format("{{ value }}"), value="<b>x</b> *y*")["text/markdown"])
    assert "<b>" not in page and "<em>" not in page and "x&lt;/b" in page


fields = joined("x", "x", *":'\"\\\n {}()#*,\0", "yield", "await ", "lambda", ":=", ".2f", max_size=4)
tags = joined("if ", "for x in ", "claim ", "else", "endif", "endfor", "x", *"-:)(#\n", max_size=3)
parts = (
    joined(*"{}%'\"\\\n a\0", "![a](", ".png)", max_size=3)
    | fields.map("{{{{{}}}}}".format)
    | tags.map("{{%{}%}}".format)
)


@given(st.lists(parts, max_size=4).map("".join))
def test_any_template_parses_or_gives_an_explanation(template):
    assert analysis.analyse(answer.source(template)).error is None
    try:
        parse(template)
    except ValueError as error:
        assert str(error).startswith("In line ")
    else:
        assert "".join(source for _, source in tokens(template)) == template


@given(joined(*"a é\\\n\r\0\x0c\u2028\ud800\"'", '"""', "'''", "\n%time ", "\n!ls", "\n>>> ", "\nIn [1]: ", "😀"))
def test_any_markdown_survives_its_quoting(markdown):
    source = answer.with_template(answer.source("é", names=["é"]) + "\n# kept", markdown)
    assert answer.template_in(source) == markdown
    # IPython empties a line that has only spaces, which markdown reads alike.
    as_run = answer.template_in(TransformerManager().transform_cell(source))
    assert re.sub("(?m)^ +$", "", as_run) == re.sub("(?m)^ +$", "", markdown)
    changed = answer.with_options(source, missing=["x"])
    assert answer.options_in(changed) == {"names": ["é"], "missing": ["x"]} and changed.endswith("# kept")
    assert answer.template_in(changed) == markdown


@given(joined("a", " ", "'", '"', "\\", "\n", "é", "%s", "{", "}", "{%", "'" * 3, ". ", "- ", "|", "```"), values)
def test_the_plain_text_is_the_wording_with_the_value_in_it(wording, value):
    assert text(answer.as_template(f"A{wording}z") + "{{ value }}", value=value) == f"A{wording}z{value}"


@given(st.integers() | st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["", ":,.2f", ":.0%", ":>9"]))
def test_a_number_reads_back_as_it_was_before_its_format(number, style):
    found = answer.fields_in(outputs_of("{{ n" + style + " }}", n=number))["n"]
    assert type(found) is type(number) and found == pytest.approx(number, rel=1e-11)


SALES = pd.DataFrame(
    {"month": ["2024-01", "2024-02", "2024-03"], "product": ["Desk", "Lamp", "Cloud"], "revenue": [50, 60, 90]}
).assign(low=1)
LATER = SALES.assign(revenue=[95, 70, 60])
STEP = """
totals = df.groupby("product")["revenue"].sum()
name, amount = totals.idxmax(), totals.max()
ranking = totals.sort_values(ascending=False)
monthly = df.sort_values("month")["revenue"]
now, before = monthly.iloc[-1], monthly.iloc[-2]
n = int((totals > limit).sum())
"""


def written(template, step=STEP):
    """Return the cell of an answer that is written for SALES."""
    cells = [new_cell("parameters", 1, "limit = 55"), new_cell("step", 1, "df = given"), new_cell("step", 1, step)]
    basis = answer_basis.Basis(new_notebook() | {"cells": cells}, cells, template, 1)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        run(basis.examining_code(), variables_for(SALES, step))
    found = answer_basis.examined([{"name": "stdout", "text": printed.getvalue()}])
    return answer.source(template, written_for=found.written_for, names=found.names, computes=basis.computes())


def variables_for(df, step=STEP):
    variables = {"df": df, "limit": 55, "pd": pd}
    exec(step, variables)
    return variables


def marked(source, df, step=STEP):
    outputs = run(source, variables_for(df, step))
    return answer.false_claims_in(outputs), answer.unchecked_claims_in(outputs)


@pytest.mark.parametrize(
    "template",
    [
        "Revenue rose to {{ now }}.",
        "It made {{ now }}, the highest so far.",
        "{{ name }} leads with {{ amount }}, the best result ever seen by {{ now }}.",
        "Cloud sold best, with {{ amount }}.",
        "Cloud sold best, with {{ totals['Cloud'] }}.",
        "Desk made {{ now }}.",
        "The total was 200.",
        "Revenue is above {{ limit }}.",
        "{{ name }} made nearly half of it.",
        "All products made money.",
        "{{ name }} accounts for most of it.",
        "{{ name }} leads by a wide margin.",
        "Sales picked up to {{ now }}.",
        "We hit the target.",
        "The difference is not significant.",
        "A two-sided test gives {{ now }}, which is significant.",
        "The values below are higher than {{ now }}.",
        "In March it was {{ now }}.",
        "{% for x in [1] %}It doubled to {{ x }}.{% endfor %}",
        "{% if len(df) %}There are sales. Revenue is up.{% endif %}",
        "## Strong growth",
        "The treatment works.",
        "**No**, it is {{ now }}.",
        "Lamps made {{ now }}.",
        "Unsurprisingly it is Desk, with {{ totals['Desk'] }}.",
        "Der Umsatz stieg auf {{ now }}.",
        "Выручка выросла до {{ now }}.",
        "收入增至{{ now }}。",
        "| a | b |\n|-|-|\n| Lamp | {{ now }} |",
    ],
)
def test_a_typed_statement_is_marked_only_once_the_data_has_changed(template):
    source = written(template)
    assert marked(source, SALES) == marked(source, SALES[::-1].reset_index(drop=True).copy()) == ([], [])
    false, unchecked = marked(source, LATER)
    assert not false and len(unchecked) == 1


@pytest.mark.parametrize(
    "template",
    [
        "{{ totals.idxmax() }} leads.",
        "{{ name }} sold best, with {{ amount }}.",
        "The lowest revenue is {{ ranking.iloc[-1] }}.",
        "Revenue {% if now > before %}rose{% else %}fell{% endif %} to {{ now }}.",
        "{% claim now > 0 %}Cloud made more than 0{% endclaim %}.",
        "{{ n }} products made more than {{ limit }}.",
        "Desk made {{ totals['Desk'] }}.",
        "The column low has {{ len(df) }} values across all products. See the table below.",
        "The best products:\n\n{{ ranking }}",
        "1. {{ now }}\n2. {{ before }}",
        "## Revenue by product\n\n**Key points to take away**\n\nR² = {{ now }}, z = {{ before }} in Zürich",
        "After min-max scaling, a two-sided test gives {{ now }}.",
        "The question gives no seed, so it is {{ now }}. The values above are rounded.",
        "It is {{ now }}. Amounts are in euros. This assumes a constant price.",
        "{% claim now > 0 %}Yes, the treatment works{% endclaim %}.",
        "{% if now > before %}Der Umsatz stieg{% else %}Der Umsatz fiel{% endif %}: {{ now }}.",
    ],
)
def test_words_that_follow_the_data_are_not_marked(template):
    assert marked(written(template), LATER) == ([], [])


def test_marks_keep_the_markdown_around_them():
    template = (
        "# Cloud\n\n- It rose. It is {{ now }}.\n- {% claim now > before %}**Up**{% endclaim %}\n\n|a|\n|-|\n|Desk|"
    )
    (output,) = run(written(template), variables_for(LATER))
    markdown, unchecked = output["data"]["text/markdown"], "<strong>[not checked for this data]</strong></mark>"
    page = MarkdownIt().enable("table").render(markdown)
    assert f"<h1><mark>Cloud {unchecked}</h1>" in page and f"<li><mark>It rose. {unchecked} It is 60.</li>" in page
    assert "<li><mark><strong>Up</strong> <strong>[no longer true]</strong></mark></li>" in page
    assert f"<td>Desk <mark>{unchecked}</td>" in page and clean_markdown(markdown) == markdown
    assert "- **Up** [no longer true]" in output["data"]["text/plain"]


def test_a_field_that_has_lost_its_value_is_false_and_the_cell_does_not_raise():
    template = (
        "A {{ totals.get('Desk'):.1f }}. B {{ totals['Desk'] }}. {% claim totals['Desk'] %}C.{% endclaim %} D {{ [] }}."
    )
    assert marked(written(template), SALES[1:]) == (["A None.", "B (no value: KeyError).", "C."], [])
    never = answer.with_options(written("It is {{ totals.get('Sofa') }}."), missing=["totals.get('Sofa')"])
    assert marked(never, LATER) == ([], [])


def test_a_search_that_finds_nothing_is_a_lost_value():
    outputs = run(written("It is {{ next(x for x in totals if x == 50) }}."), variables_for(LATER))
    assert answer.false_claims_in(outputs) == ["It is (no value: LookupError)."] and answer.missing_in(outputs)


def test_a_false_claim_is_marked_without_words_and_in_a_block_of_code():
    assert marked(written("{% claim now > before %}{% endclaim %}"), LATER) == (["now > before"], [])
    source = written("{% claim now > before %}\n```\nup\n```\n{% endclaim %}")
    assert run(source, variables_for(LATER))[0]["data"]["text/markdown"] == "```\nup [no longer true]\n```"


def test_a_branch_that_nan_has_chosen_guards_nothing():
    source = written("Revenue {% if now > before %}rose{% else %}fell{% endif %}.")
    assert marked(source, SALES.assign(revenue=[50, 60, None])) == ([], ["Revenue fell."])


@pytest.mark.parametrize(
    ("step", "template"),
    [
        ("pd.read_csv('more.csv').to_string()", "It rose."),
        ("import os\nmore = pd.read_csv(os.path.abspath('more.csv'))", "It rose to {{ more.a[0] }}."),
        ("more = iter(pd.read_csv('more.csv').a)", "It rose."),
        ("df.shape", "It rose to {{ pd.read_csv('more.csv').a[0] }}."),
    ],
)
def test_a_file_counts_if_no_variable_holds_its_data(step, template, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "more.csv"
    file.write_bytes(b"a\n2\n")
    source = written(template, step)
    file.write_bytes(b"a\r\n2\r\n")
    assert marked(source, SALES, step) == ([], [])
    file.write_bytes(b"a\n1\n")
    assert len(marked(source, SALES, step)[1]) == 1


def test_a_long_parameter_counts_to_its_end():
    ids = list(range(100))
    text = answer_data.parameter_text(ids)
    assert not answer_data.has_changed("ids", text, {"ids": ids})
    assert answer_data.has_changed("ids", text, {"ids": [*ids, 100]})


def test_a_digest_ignores_how_pandas_stores_text_and_times():
    digest, times = answer_data.digest, np.array(["2024-01-01"], "M8[ns]")
    assert len({digest(SALES.astype({"product": kind})) for kind in (object, "string", "category")}) == 1
    assert digest(times) == digest(times.astype("M8[s]")) != digest(times + np.timedelta64(1, "D"))


def test_a_caption_stays_text():
    assert "<b>" not in fill("{{ df.style.set_caption(name) }}", df=SALES, name="<b>")["text/html"]


def test_the_marks_follow_words_that_a_person_has_edited():
    source = answer.with_template(written("It is {{ now }}."), "Lamp made {{ now }}. It is {{ before }}.")
    assert marked(source, SALES) == ([], []) and marked(source, LATER) == ([], ["Lamp made 60."])


def test_a_name_that_has_left_the_data_is_still_marked():
    assert marked(written("Desk made {{ now }}."), SALES[1:]) == ([], ["Desk made 90."])


def test_a_digest_is_the_same_in_another_process_and_tells_values_apart():
    code = """
import pandas as pd
from modelnb.notebook.helpers.answer_data import digest
times = pd.to_datetime(["2024-01-01", None])
values = [set("abc"), pd.DataFrame({"a": [{"x", "y"}, None], "b": [object(), 1], "t": times}), list(set("pqr"))]
found = [digest(each) for each in values]
"""
    variables = {}
    exec(code, variables)
    assert subprocess.check_output([sys.executable, "-c", code + "print(found)"], text=True).strip() == str(
        variables["found"]
    )
    digest = answer_data.digest
    assert digest(pd.Series([0.1 + 0.2, 5])) == digest(pd.Series([0.3, 5.0])) != digest(pd.Series([5, 0.3]))
    assert digest(SALES) != digest(SALES.assign(revenue=[60, 50, 90])) and digest(object()) is None
