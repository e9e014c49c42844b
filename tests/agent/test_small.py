"""The help that the embedded model gets, with a scripted model in its place."""

import asyncio
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelnb
from modelnb.agent.small import answer_format, code_fixes, recipes
from modelnb.config import load_settings
from modelnb.file_door import ask
from modelnb.model import Endpoint, Model, Reply
from support import cells, read


class Small(Model):
    def __init__(self, *continuations):
        super().__init__(Endpoint("local", "", preset="local"), load_settings())
        self.continuations, self.asked = list(continuations), []

    def prepare(self):
        pass

    async def reply(self, messages, options, trace=None):
        self.asked.append(messages[-1].content)
        yield Reply(options.prefill + self.continuations.pop(0), "stop")


def asked(question, model):
    settings = load_settings(proof="always")
    return asyncio.run(ask(question, [Path("sales.csv")], Path("r.ipynb"), settings, model=model))


def test_a_small_models_typed_answer_stays_true_for_another_region(sales):
    code = 'df = pd.read_csv("data.csv")\nt = df[df["Region"] == "EMEA"].groupby("category")["amount"].sum()\n'
    model = Small(
        f" add up.\n```python\n{code}best = t.idxmax()\ntop = np.max(t)", "Books sold best in EMEA, with 30.0."
    )
    result = asked("Which category sold best in EMEA?", model)
    assert (result.answer, result.verdict) == ("Books sold best in EMEA, with 30.0.", "reproduced")
    assert 'region = "EMEA"' in cells(read("r.ipynb"), "parameters")[0].source
    (run,) = modelnb.batch("r.ipynb", {"region": ["APAC"]}, output="out").runs
    assert run.answer.startswith("Toys sold best in APAC, with 99.0.")


def test_a_requested_format_is_filled_from_variables(shared):
    model = Small(
        " x.\n```python\nmean = df['nope']\nbig = mean",
        " x.\n```python\nmean = df['amount'].mean()",
        ' mean > 30 else "No"',
    )
    result = shared.ask_model(model, "Reply as: mean=<number, to one decimal place>, big=<Yes or No>", data="sales.csv")
    assert (result.answer, result.attempts) == ("mean=35.9\n\nbig=Yes", 1)
    assert model.asked[1].startswith(model.asked[0]) and "KeyError" in model.asked[1]


@pytest.mark.parametrize(
    ("question", "found"),
    [
        ('Give {"total": <sum>, "best": "<name>"} with 3 decimals', [('"total": ', "", 3), ('"best": "', '"', 3)]),
        (
            "Write #low[a] #high[b], where a is an integer. b has two decimal places",
            [("#low[", "]", 0), ("#high[", "]", 2)],
        ),
        ("Winner: {team}", [("Winner: ", "", None)]),
        ("What is df['x'] where a[0] is in [0, 1] and x<3, y>2? Columns: [a, b]. See $x_{i}$.", []),
    ],
)
def test_formats_are_recognised_and_code_is_not_one(question, found):
    assert [(each.before, each.after, each.places) for each in answer_format.slots_in(question)] == found


@given(st.text("ab_ \n=[]()'\"#é<>{}:1.@;", max_size=40))
def test_any_text_is_safe_to_read_and_to_mend(text):
    assert all(slot.variable.isidentifier() for slot in answer_format.slots_in(text))
    assert code_fixes.fixed(text, {"df"}, [], []).strip() == text.strip()


def test_a_function_that_was_not_imported_is_found_in_its_library():
    source = f"[{', '.join(code_fixes._IMPORTS)}]\nresult = mannwhitneyu([1, 2], [3, 4]).statistic"
    exec(code_fixes.fixed(source, set(), [], []), names := {})
    assert names["result"] == 0


def test_a_number_that_was_only_typed_into_a_variable_is_flagged(shared):
    model = Small(" x.\n```python\nmean = 34.65\nprint(mean)", "{{ mean }}", "\n```answer\n{{ mean }}")
    assert shared.ask_model(model, "The mean?", data="sales.csv").unsupported_numbers == ["34.65"]


def test_numbers_in_text_are_taken_out_before_they_are_computed_with(shared):
    Path("sales.csv").write_text("weight\n" + "".join(f"{n}0 [{n}-99]\n" for n in range(1, 20)))
    code = "df['weight'] = df['weight'].str.strip().astype(int)\ntotal = df['weight'].sum()"
    model = Small(f" x.\n```python\n{code}")
    assert shared.ask_model(model, "Sum up weight, as total=<sum>", data="sales.csv").answer == "total=1900"


def test_after_an_approved_plan_it_writes_code_and_a_list_in_its_answer_is_no_claim(shared):
    model = Small(" Add up.", "total = df.amount.sum()", "7. Sum: 143.5\n8. Done")
    result = shared.ask_model(model, "The sum?", data="sales.csv", mode="plan")
    assert (result.answer, result.unsupported_numbers) == ("7. Sum: 143.5\n8. Done", [])


def test_a_recipe_is_filled_in_with_the_questions_columns_and_values():
    columns = [
        code_fixes.Column("city", values=("Oslo", "Rome")),
        code_fixes.Column("shop", asked=True),
        code_fixes.Column("sales", numeric=True, asked=True),
    ]
    (code,) = recipes.recipes_for("Which shop did best in Rome, by sales?", columns)
    assert code.startswith("""totals = df[df["city"] == "Rome"].groupby("shop")["sales"].sum()""")
