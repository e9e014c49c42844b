"""The rules for an answer's words, and what a later run says about them."""

import json
import subprocess
from pathlib import Path

import pytest

import modelnb
from modelnb.events import Notice
from modelnb.notebook import answer as answer_cell
from support import BIN, answer, ask, cells, command, fence, python, read

MONTHS = "month,product,revenue,clerk\n2024-01,Desk,50,Ann\n2024-02,Lamp,40,Bo\n2024-03,Cloud,{},{}\n"
TOTALS = python('totals = df.groupby("category")["amount"].sum()\nbest = totals.idxmax()')


def cli(*arguments, code=0):
    done = command(*arguments, "--json")
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def test_a_field_that_never_had_a_value_is_noted(shared):
    shared.ask([TOTALS, answer("{{ totals.get('Sofa') }}")], data="sales.csv")
    assert answer_cell.options_in(shared.notebook.cells[-1].source)["missing"] == ["totals.get('Sofa')"]


def test_typed_words_go_back_once_and_are_not_marked_while_nothing_has_changed(shared):
    typed = answer("Toys sold best, and {{ best }} leads.")
    result, _, told = shared.ask([TOTALS, typed, typed], data="sales.csv")
    assert 'newer data: "Toys", "best".' in told[-1]
    assert (result.answer, result.attempts) == ("Toys sold best, and Toys leads.", 1)


def test_under_schema_privacy_the_author_is_not_told_what_is_in_the_data(shared):
    replies = [TOTALS, answer("So:\n{{ int(best) }}"), answer("Toys or {{ best }}.")]
    result, _, told = shared.ask(replies, data="sales.csv", privacy="schema")
    assert (result.status, result.attempts) == ("answered", 1)
    assert "line 2: {{ int(best) }}\nValueError" in told[-1] and "Toys" not in "".join(told)


def test_a_false_claim_and_an_error_go_back_with_their_place(shared):
    false = answer("{% claim totals.max() < 0 %}A loss.{% endclaim %}")
    result, _, told = shared.ask([TOTALS, answer("So:\n{{ totl }}"), false, false], data="sales.csv")
    assert "NameError: name 'totl' is not defined\nIn line 2 of the answer: {{ totl }}" in told[-3]
    assert "false in this run: A loss." in told[-1]
    assert result.false_claims == ["A loss."] and result.answer == "A loss. [no longer true]" and not result.is_good


def test_checking_a_claim_beside_a_figure_runs_no_step_again(shared):
    plot = python("chart = totals.plot.bar()")
    text = answer("{% claim totals.max() > 0 %}There is a gain.{% endclaim %}\n\n{{ chart }}")
    shared.ask([TOTALS, plot, text], data="sales.csv")
    assert "image/png" in shared.notebook.cells[-1].outputs[-1].data
    assert [each.text for each in shared.door.events if isinstance(each, Notice)] == []


@pytest.mark.parametrize(
    ("steps", "text", "unsupported"),
    [
        (["acc = 49 / 50; print(acc)", "acc = 81 / 100; print(acc)"], "98% accuracy", ["98%"]),
        (["p = 1 / 30000"], "It is {{ p:.1e }}, so p < 0.001.", []),
        (["p = 1 / 30"], "It is {{ p:.1e }}, so p < 0.001.", ["0.001"]),
        ([], "One sale is 99.", []),
    ],
)
def test_what_supports_a_typed_number(shared, steps, text, unsupported):
    replies = [*map(python, steps), *[answer(text)] * (2 if unsupported else 1)]
    assert shared.ask(replies, data="sales.csv")[0].unsupported_numbers == unsupported


def test_a_monthly_report_says_when_its_words_no_longer_hold(project):
    data = Path("months.csv")
    data.write_text(MONTHS.format(60, "Cy"))
    step = python(
        'import matplotlib.pyplot as plt\nsales = df.set_index("month")["revenue"]\nnow = sales.iloc[-1]\n'
        'ax = sales.plot.bar()\nplt.savefig("outputs/bars.png")'
    )
    words = answer(
        "Revenue rose to {{ now }}. {% claim now == sales.max() %}It is the highest so far.{% endclaim %}\n\n"
        "{{ sales }}\n\n{{ ax }}\n\n![Bars](outputs/bars.png)"
    )
    result, notebook, _ = ask([step, words, words], data="months.csv", proof="always")
    assert (result.verdict, result.false_claims, result.unchecked_claims) == ("reproduced", [], [])
    assert ["image/png" in each.data for each in cells(notebook, "answer")[0].outputs] == [False, False, True, True]

    data.write_text(MONTHS.format(60, "Di"))
    assert cli("record", "report.ipynb", "--in-place")["unchecked_claims"] == []

    data.write_text(MONTHS.format(30, "Di"))
    marks = {"false_claims": ["It is the highest so far."], "unchecked_claims": ["Revenue rose to 30."]}
    assert marks.items() <= cli("record", "report.ipynb", "--in-place", code=1).items()
    assert marks.items() <= cli("replay", "report.ipynb", "--current-env", code=1).items()
    stock = [BIN / "papermill", "report.ipynb", "stock.ipynb", "-k", "python3"]
    subprocess.run(stock, check=True, capture_output=True)
    assert marks.items() <= vars(answer_cell.remarks_in(read("stock.ipynb").cells)).items()

    accepted = cli("record", "report.ipynb", "--in-place", "--accept", code=1)
    assert (accepted["false_claims"], accepted["unchecked_claims"]) == (marks["false_claims"], [])


def test_accepting_does_not_clear_the_mark_of_a_lost_value(project):
    data = Path("months.csv")
    data.write_text(MONTHS.format(60, "Cy"))
    step = python("now = df.revenue.where(df.revenue > 45).iloc[-1]")
    ask([step, answer("It is {{ now }}.")], data="months.csv", proof="never")
    data.write_text(MONTHS.format(30, "Cy"))
    assert cli("record", "report.ipynb", "--in-place", "--accept", code=1)["false_claims"] == ["It is nan."]


def test_a_sweep_says_what_an_answer_ignores_and_fails_a_run_with_a_false_claim(sales):
    ask([python("total = df.amount.sum()"), answer("Revenue is {{ total }}.")], data=sales, proof="never")
    step = (
        fence("parameters", 'region = "EMEA"\nleast = 1') + "\n" + python('made = df[df.region == "EMEA"].amount.sum()')
    )
    words = answer("{{ region }} made {{ made }}. {% claim made > least %}That is enough.{% endclaim %}")
    result, notebook, told = ask([step, words, words], proof="never")
    assert "names the parameter `region`, but the code has its value typed in" in "".join(told)
    assert any("ignores `region`" in note for note in result.notes)
    assert answer_cell.options_in(cells(notebook, "answer")[0].source)["ignores"] == {"region": "EMEA", "least": 1}

    grid = [{"region": "EMEA", "least": 1}, {"region": "APAC", "least": 1}, {"region": "EMEA", "least": 1000}]
    for cached in (False, True):
        swept = modelnb.batch("report.ipynb", grid, output="out", jobs=1)
        same, other, false = swept.runs
        assert (same.answer, same.unchecked_claims) == (result.answer, [])
        assert (other.status, other.cached, other.unchecked_claims) == ("ok", cached, ["APAC made 44.5."])
        assert (false.status, false.false_claims) == ("failed", ["That is enough."])
    first = answer_cell.text_in(cells(read(other.notebook), "answer")[0].outputs)
    assert first == "Revenue is 143.5.\n\nThis answer ignores `region`: it is the same as for region = 'EMEA'."
    assert any("ignores `region`: only its wording" in note for note in swept.notes)
    assert swept.table["false_claims"][2] == "That is enough."


def test_the_engine_saves_a_run_with_a_false_claim_and_fails(project):
    step = fence("parameters", "width = 6") + "\n" + python("area = width**2")
    ask([step, answer("{% claim area > 30 %}It is large.{% endclaim %}")], proof="never")
    done = command("report.ipynb", "out.ipynb", "-p", "width", "2", "--engine", "modelnb", program="papermill")
    assert done.returncode == 1 and 'no longer true where it says "It is large."' in done.stderr
    assert answer_cell.remarks_in(read("out.ipynb").cells).false_claims == ["It is large."]
