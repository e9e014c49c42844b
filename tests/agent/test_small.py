"""The embedded model's turn, with a scripted model in its place."""

import asyncio
from pathlib import Path

import pandas as pd
import pytest

import modelnb
from modelnb.agent.small import checks, query, wording
from modelnb.agent.small.tables import Column
from modelnb.config import load_settings
from modelnb.file_door import ask
from modelnb.model import Endpoint, Model, Reply
from modelnb.notebook import answer
from support import cells, read

TOTAL = 'SELECT SUM("amount") FROM df'
TABLES = {
    "df": [
        Column("shop", "text", ("North", "South"), is_listed=True),
        Column("buyer", "text", ("Ann",)),
        Column("day", "date"),
        Column("sold FROM stock", "number"),
    ]
}


class Small(Model):
    """It has replies for each language, and repeats the last of them."""

    def __init__(self, sql, pandas, plan="1. Add up."):
        super().__init__(Endpoint("local", "", preset="local"), load_settings())
        self.replies = {"SQL:": sql, "pandas:": pandas, "1.": [plan]}
        self.sent = []

    def prepare(self):
        pass

    async def reply(self, messages, options, trace=None):
        self.sent.append(f"{messages[-1].content}\n{options.grammar}")
        replies = self.replies[options.prefill]
        yield Reply(f"{options.prefill} {replies.pop(0) if len(replies) > 1 else replies[0]}", "stop")


def computed(shared):
    (words,) = answer.remarks_in(shared.notebook.cells).computed
    return words


def test_an_answer_says_what_was_computed_and_stays_true_for_another_region(sales):
    model = Small(
        [
            """SELECT "category" FROM df WHERE "region" = 'EMEA' """
            'GROUP BY "category" ORDER BY SUM("amount") DESC LIMIT 1'
        ],
        ['df[df["region"] == "EMEA"].groupby("category")["amount"].sum().idxmax()'],
    )
    settings = load_settings(proof="always")
    result = asyncio.run(
        ask("Which category sold best in EMEA?", [Path(sales)], Path("r.ipynb"), settings, model=model)
    )
    words = (
        "from `df`, keep the rows where `region` is {}, group by `category`, take `amount`, "
        "add up, keep the highest one."
    )
    assert result.answer == "Books\n\nRanked by: 30." and result.computed == [words.format("EMEA")]
    assert (result.verdict, result.steps, result.attempts) == ("reproduced", 1, 0)
    assert 'region = "EMEA"' in cells(read("r.ipynb"), "parameters")[0].source
    (run,) = modelnb.batch("r.ipynb", {"region": ["APAC"]}, output="out").runs
    assert run.answer == "Toys\n\nRanked by: 99." and run.computed == [words.format("APAC")]


@pytest.mark.parametrize(
    ("question", "sql", "pandas", "said"),
    [
        ("What did we take?", TOTAL, 'df["amount"].max()', "take `amount`, take the highest single value. No other"),
        ("What did we take in APAC?", TOTAL, 'df["amount"].sum()', "not use the value that you name in `region`"),
        (
            "What did we take?",
            f'{TOTAL} WHERE "amount" < 0',
            'df[df["amount"] < 0]["amount"].sum()',
            "nothing, or zero",
        ),
        ("What did we take?", TOTAL, "143.5", "No other way"),
        ("What did we take?", TOTAL, "df", "No other way"),
        ("Who is the boss?", "NONE", "NONE", "no calculation"),
    ],
)
def test_what_the_checks_do_not_support_is_no_answer(question, sql, pandas, said, shared):
    result = shared.ask_model(Small([sql], [pandas]), question, data="sales.csv")
    assert (result.status, result.answer, result.unsupported_numbers) == ("needs-input", None, [])
    assert said in result.reason and not cells(shared.notebook, "step")


def test_a_number_in_a_columns_name_needs_no_support(shared):
    model = Small(['SELECT SUM("in 24 h") FROM t'], ['t["in 24 h"].sum()'])
    result = shared.ask_model(model, "The trips?", cells=["import pandas as pd\nt = pd.DataFrame({'in 24 h': [3, 4]})"])
    assert result.answer == "7" and computed(shared) == "from `t`, take `in 24 h`, add up."


def test_a_later_try_can_confirm_the_query(shared):
    result = shared.ask_model(Small([TOTAL], ["df.nope(", 'df["amount"].sum()']), "The takings?", data="sales.csv")
    assert result.answer == "143.5" and computed(shared) == "from `df`, take `amount`, add up."


def test_a_statistic_beyond_the_query_needs_two_different_pieces_of_code(shared):
    first, second = 'stats.shapiro(df["amount"]).pvalue', 'stats.shapiro(df["amount"].dropna())[1]'
    assert shared.ask_model(Small([TOTAL], [first]), "Shapiro's p?", data="sales.csv").status == "needs-input"
    shared.ask_model(Small([TOTAL], [first, second]), "Shapiro's p?", data="sales.csv")
    assert "apply `stats.shapiro` to (from `df`, take `amount`), take `pvalue`" in computed(shared)


def test_a_chart_is_drawn_from_the_checked_result(shared):
    model = Small(
        ['SELECT "region", SUM("amount") FROM df GROUP BY "region"'], ['df.groupby("region")["amount"].sum()']
    )
    result = shared.ask_model(model, "Plot the amount by region", data="sales.csv")
    assert "EMEA   44.5" in result.answer
    assert any("image/png" in output.get("data", {}) for output in cells(shared.notebook, "step")[0].outputs)


def test_under_schema_neither_prompt_nor_grammar_holds_a_value(shared):
    pivot = "wide = pd.read_csv('sales.csv').pivot_table('amount', 'region', 'category')"
    model = Small([f"""{TOTAL} WHERE "region" = 'apac'"""], ['df[df["region"] == "APAC"]["amount"].sum()'])
    options = {"data": "sales.csv", "cells": [f"import pandas as pd\n{pivot}"]}
    assert shared.ask_model(model, "Takings in apac?", privacy="schema", **options).answer == "99"
    assert '"amount"' in model.sent[0] and not any(word in "".join(model.sent) for word in ("EMEA", "Toys", "10.5"))


def test_with_approval_no_try_runs_unseen_and_the_users_variables_stay(shared):
    seen = []
    result = shared.ask_model(
        Small([TOTAL], ['df["amount"].sum()']),
        "The takings?",
        data="sales.csv",
        cells=["result = 'mine'"],
        each_step=True,
        approve=lambda code: not seen.append(code),
        mode="plan",
    )
    assert result.answer.startswith("143.5") and sum("result_2 = " in code for code in seen) == 3
    assert shared.run(shared.live.kernel.run("assert result == 'mine'")).status == "ok"


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("""SELECT COUNT(*) FROM df WHERE "buyer" = 'ann' AND YEAR("day") >= 2021""", 1),
        ("""SELECT AVG(N) FROM df WHERE "shop" IN ('North', 'South') AND "day" < '2021-06-01'""", 3),
        ('SELECT COUNT(DISTINCT "buyer") FROM df WHERE "buyer" IS NOT NULL', 2),
        ("""SELECT 100 * (SELECT SUM(N) FROM df WHERE "shop" = 'North') / (SELECT SUM(N) FROM df)""", 50),
        ('SELECT (SELECT N FROM df WHERE MONTH("day") = 7) - (SELECT MIN(N) FROM df)', 4),
        ('SELECT "shop" FROM df GROUP BY "shop" ORDER BY SUM(N) DESC LIMIT 1', {"North": 6, "South": 6}),
        ('SELECT YEAR("day"), COUNT(*) FROM df GROUP BY YEAR("day")', {2020: 1, 2021: 2}),
        ('SELECT "buyer" FROM df ORDER BY N ASC LIMIT 1', {"Ann": 2}),
        ("SELECT N FROM df ORDER BY N DESC LIMIT 2", [6, 4]),
        ("SELECT SUM(N) FROM df UNION ALL df", 24),
        ('SELECT COUNT(*) FROM df JOIN df USING ("shop")', 5),
    ],
)
def test_a_query_means_in_pandas_what_it_means_in_sql(sql, expected):
    days = pd.to_datetime(["2020-01-01", "2021-01-01", "2021-07-01"])
    table = {"shop": ["North", "North", "South"], "buyer": ["Ann", "Bo", "Ann"], "day": days}
    names = {"df": pd.DataFrame(table | {"sold FROM stock": [2, 4, 6]}), "pd": pd}
    sql = " ".join(sql.replace("(N)", '("sold FROM stock")').replace(" N ", ' "sold FROM stock" ').split())
    source = query.Translation(sql, TABLES, "result", {"rows"}).source
    exec(source, names)
    result = names["result"]
    assert (result.to_dict() if isinstance(result, pd.Series) else result) == expected and "rows" not in names
    assert "take `[" not in wording.described(source, "result")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ('t["a"].std(ddof=0)', "from `t`, take `a`, take `std(ddof=0)`"),
        (
            'len(t[((t["a"] > 2) | (t["b"] < 1)) & t["{{ c }}"].isna()])',
            "from `t`, keep the rows where (`a` is above two or `b` is below one) and `{ { c }}` is missing, "
            "count the rows",
        ),
        (
            't["a"].max() - t["a"].mean()',
            "(from `t`, take `a`, take the highest single value) minus (from `t`, take `a`, take the average)",
        ),
    ],
)
def test_the_words_leave_nothing_out(code, words):
    assert wording.described(f"x = {code}", "x") == words


@pytest.mark.parametrize(
    ("question", "code", "problem"),
    [
        ("Takings in 2021?", 'df["n"].sum()', "the number 2021"),
        ("Takings of big sales?", 'df[df["n"] > 500]["n"].sum()', "not in the question"),
        ("The average sale?", 'df["n"].max()', "an average"),
        ("Total takings?", 'df["n"].max()', "a total"),
        ("Sales over $10,000, to 2 decimals?", 'len(df[df["n"] > 10000])', None),
        ("North or South, which sells more?", 'df.groupby("shop")["n"].sum()', None),
    ],
)
def test_code_is_checked_against_its_question(question, code, problem):
    found = checks.mismatch(code, question, TABLES)
    assert found is None if problem is None else problem in found
