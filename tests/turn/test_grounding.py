import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelnb.notebook.cells import new_cell, new_notebook
from modelnb.turn import grounding
from support import answer, python


def unsupported(wording, evidence):
    return grounding.unsupported(wording, grounding.numbers_in(" ; ".join(evidence)))


@pytest.mark.parametrize("claim", ["1,234,568", "1234567.9", "1.2 million", "$1.23M", "25.7%", "0.26", "Q3", "1. item"])
def test_rounding_scales_and_separators_are_supported(claim):
    assert unsupported(claim, ["total 1234567.89", "share 0.2567"]) == []


def test_invented_numbers_are_listed_once():
    assert unsupported("1,234,569, 26.7% and 26.7%", ["1234567.89 0.2567"]) == ["1,234,569", "26.7%"]


@pytest.mark.parametrize(
    "claim", ["1.234.567,89", "1 234 568", "1'234'568", "25,7 %", "-0.55", "fell by 0.55", "3-5", "3,5"]
)
def test_other_spellings_signs_and_ranges_are_supported(claim):
    assert unsupported(claim, ["1234567.89 0.2567 -0.5495 [3, 5]"]) == []


def test_a_wrong_sign_is_not_supported():
    assert unsupported("r is -0.26", ["0.2567"]) == ["-0.26"]


@given(st.floats(-1e12, 1e12), st.sampled_from([",.0f", ",.2f", ".3f", ".1%", ".2e", ".4g"]))
def test_no_rounding_of_an_output_is_a_false_alarm(number, style):
    assert unsupported(f"It is {number:{style}}.", [repr(number)]) == []


def test_an_unsupported_number_goes_back_once_and_is_then_marked(shared):
    step = python("total = df.amount.sum()")
    result, notebook, told = shared.ask([step, answer("It is 150."), answer("It is {{ total }}.")], data="sales.csv")
    assert (result.answer, result.unsupported_numbers) == (
        "It is 143.5.",
        [],
    ) and "numbers in your answer: 150" in told[-1]
    result, notebook, _ = shared.ask([step, answer("It is 150."), answer("It is 150.")], data="sales.csv")
    assert result.unsupported_numbers == ["150"]
    assert "Not computed by this notebook: 150" in notebook.cells[-1].outputs[0].data["text/markdown"]


def test_an_answer_that_was_sent_back_stands_if_the_budget_ends_first(shared, monkeypatch):
    monkeypatch.setenv("MODELNB_PRICE_IN", "0")
    monkeypatch.setenv("MODELNB_PRICE_OUT", "1e6")
    result, _, _ = shared.ask([answer("It is 150.")], max_cost=1)
    assert (result.status, result.unsupported_numbers) == ("answered", ["150"])


@pytest.mark.parametrize(
    "claim",
    ["1,200,000", "about 1,000,000", "$1.2m", "1.2 Million", "12,34,568", "2.5bn", "05.03.2024", "0.07", "9000"],
)
def test_loose_but_true_wording_is_supported(claim):
    assert unsupported(claim, ["1234567.89 2.5e9 2024-03-05", "At 7%, above 9k?"]) == []


@pytest.mark.parametrize("claim", ["EUR500", "Rs.500", "_500_", "500. It is so.", "100", "1,000,000"])
def test_no_spelling_hides_an_invented_number(claim):
    assert unsupported(claim, ["143.5 1234567"])


def test_a_field_supports_the_wording_beside_it(shared):
    assert (
        shared.ask([answer("{{ df.amount.sum() }}, or 144 if rounded")], data="sales.csv")[0].unsupported_numbers == []
    )


@pytest.mark.parametrize(
    ("step", "field"),
    [
        ("total = 48213", "total"),
        ("total = 48213.0\nprint(f'Total: {total:,.0f}')", "total:,.0f"),
        ("guess = float('48213')\ntotal = round(guess)\ntotal", "total"),
        ("rows, total = len(df), 0\ntotal = '48213'", "int(total)"),
        ("found = {'total': 48213}\nprint(found)", "found['total']"),
        ("found = {}\nfound['total'] = 48213", "found['total']"),
        ("found = pd.Series({'total': 48213})", "found['total']"),
        ("%%time\nlow, high = 48213, 48213", "high"),
    ],
)
def test_a_number_that_is_typed_into_a_variable_goes_back_and_is_then_marked(shared, step, field):
    with shared.turn(data="sales.csv") as submit:
        submit("python", step)
        assert submit("answer", f"{{{{ {field} }}}}").kind == "unsupported"
        assert submit("answer", f"{{{{ {field} }}}}").kind == "ended"
    assert [float(each) for each in shared.door.state.result.unsupported_numbers] == [48213]


def test_neither_printing_a_number_nor_an_unused_parameter_supports_it(shared):
    with shared.turn() as submit:
        submit("python", "print(48213)", parameters="total = 777")
        assert submit("answer", "48213 or {{ total }}").text == "48213, 777"


@pytest.mark.parametrize(
    "step",
    [
        "total = 0\nfor each in df.amount:\n    total += each",
        "total = 6 * 7",
        "found = [5]\nfound[0] = len(df)\ntotal = found[0]",
        "total = 9\ndef count():\n    global total\n    total = len(df)\ncount()",
        "total = 250",
    ],
)
def test_a_variable_that_is_computed_or_comes_from_the_question_is_not_marked(shared, step):
    with shared.turn("How many are above 250?", data="sales.csv") as submit:
        submit("python", step)
        assert submit("answer", "{{ total }}").kind == "ended"
    assert shared.door.state.result.is_good


def flagged(step, template):
    """Return the unsupported numbers of an answer below a step whose output is its own source."""
    cell = new_cell("step", 1, step)
    if "print" in step:
        cell["outputs"] = [{"output_type": "stream", "name": "stdout", "text": step}]
    return grounding.unsupported_in_answer(template, [], new_notebook() | {"cells": [cell]}, ())


@pytest.mark.parametrize(
    "step", ["print('Total: 48213')", "print('The total is $48,213.')", "total = best = 48213\nprint(best)"]
)
def test_a_printed_sentence_does_not_support_its_own_number(step):
    assert flagged(step, "It is 48213.") == ["48213"]


def test_a_label_supports_its_number():
    assert flagged("print('Top 5 of 2024')\nprint('Shop: 7', totals)", "The top 5 of 2024, for shop 7") == []


@pytest.mark.parametrize("use", ["n = (df.amount > k).sum()", "top = df.nlargest(k, 'x')", "KMeans(n_clusters=k)"])
def test_a_typed_setting_that_a_step_computes_with_is_no_result(use):
    assert flagged(f"k = 50\n{use}", "{{ k }}") == []


@pytest.mark.parametrize("use", ["assert k > 0", "share = k / len(df)", "found = dict(n=k, m=len(df))", "a.append(k)"])
def test_a_typed_result_stays_one_when_it_is_passed_on(use):
    assert flagged(f"k = 50\n{use}", "{{ k }}") == ["50"]


@pytest.mark.parametrize("step", ["a = [1]\n" + "a = [a, a]\n" * 24, "a = 0x" + "f" * 5000])
def test_a_typed_value_that_is_too_large_to_spell_out_is_not_followed(step):
    assert flagged(step, "{{ a }}") == []
