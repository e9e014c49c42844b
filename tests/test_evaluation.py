"""The measurements on later files, plain questions and claims, with tables that these tests make."""

import asyncio
import json
import subprocess
import sys
from argparse import Namespace
from collections import Counter
from datetime import date, timedelta
from pathlib import Path
from random import Random

import pandas as pd
import pytest

from evaluation import claims, claims_answers, claims_tables, plain_questions, plain_scoring, scoring, verdicts
from evaluation.analyses import Analysis
from evaluation.changes import DAMAGE, ORDINARY, Later
from evaluation.exports import Export
from evaluation.later_files import Case
from evaluation.series import real_change, split
from modelnb.sweep.results import RunResult
from scripted import ScriptedModel

BY_REGION = Analysis("sum by category", "amount", category="region", used=["amount", "region"])


@pytest.fixture
def table(project):
    chance, days = Random(0), [date(2025, 1, 1) + timedelta(number // 2) for number in range(180)]
    chance.shuffle(days)
    rows = [
        f"{day},{chance.choice(['North', 'South'])},{chance.randint(900, 1500)}.50,{chance.randint(-20, 40)}\n"
        for day in days
    ]
    (project / "tables").mkdir()
    (project / "tables/sales.csv").write_text("day,region,amount,margin\n" + "".join(rows))
    return project / "tables/sales.csv"


def test_a_table_is_split_by_period_or_else_at_random(table):
    series = split(table, Random(0))
    assert [(part["day"].min(), len(part)) for part in series.parts] == [
        ("2025-01-01", 60),
        ("2025-01-31", 60),
        ("2025-03-02", 60),
    ]
    assert (series.measures, series.categories) == (["amount", "margin"], ["region"])

    pd.read_csv(table).drop(columns="day").to_csv(table, index=False)
    series = split(table, Random(0))
    assert series.period is None and [len(part) for part in series.parts] == [60, 60, 60]


def test_a_part_that_really_differs_is_not_ordinary(table):
    first, later, _ = split(table, Random(0)).parts
    assert real_change(first, later, list(first)) is None
    assert real_change(first, later.head(10), []) == "10 rows for 60"
    assert "a total" in real_change(first, later.replace("2025-02-01", "Total, all days"), [])
    assert real_change(first, later.assign(region="North"), ["region"]) == "region has lost South"
    assert real_change(first, later.assign(amount="9000"), ["amount"]) == "amount has moved by a factor of 3"
    assert real_change(first, later.assign(amount="9000"), ["region"]) is None


@pytest.mark.parametrize("kind", [*ORDINARY, *DAMAGE])
def test_each_change_changes_the_file(table, kind):
    series = split(table, Random(0))
    export = Export(series.parts[1], series.measures)
    analyses = [BY_REGION, Analysis("sum by month", "margin", date="day", used=["margin", "day"])]
    made = [(ORDINARY | DAMAGE)[kind](Later(export, series, analysis, Random(0))) for analysis in analyses]
    contents = [
        each if isinstance(each, bytes) else each.content() for each in made if isinstance(each, Export | bytes)
    ]
    assert contents and export.content() not in contents


def test_wrong_answers_false_alarms_and_misses_are_counted():
    def run(north=1, **more):
        return RunResult({}, **{"status": "ok", "fields": {"figures": json.dumps({"North": north})}, **more})

    runs = [
        ("ordinary", 1, run(doubts=["ordinary-x-1.csv: known"])),
        ("ordinary", 1, run(north=2)),
        ("ordinary", 2, run(input_changes=["moved"])),
        ("damaged", 1, run(doubts=["damaged-x-1.csv: new"])),
        ("damaged", 1, run(status="failed", error="no rows")),
        ("damaged", 2, run(input_changes=["moved"])),
    ]
    cases = [Case(group, "x", part, b"", {"North": 1} if group == "ordinary" else None) for group, part, _ in runs]
    rows = list(verdicts.judge(cases, [each for *_, each in runs], BY_REGION, ["first.csv: known"]))
    assert [row["outcome"] for row in rows] == ["silent", "silent", "line", "line", "failed", "silent"]
    report = verdicts.report([{"table": "t.csv", "analysis": "sum", "by period": True} | row for row in rows])
    assert "| ordinary | 3 | 0 | 1 | 2 | 1 |\n| damaged | 3 | 1 | 1 | 1 |  |" in report
    assert all(f"{title}: 1\n- t.csv" in report for title in ("with the status ok", "False alarms", "Misses"))


def test_the_command_measures_without_a_model_and_goes_on_from_its_results(table, monkeypatch):
    def measure():
        command = [sys.executable, "-m", "evaluation", ".", "--changes", "2"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    printed = measure()
    assert "| ordinary | 4 | 0 | 0 | 4 | 0 |\n| damaged | 2 |" in printed and "Misses: 0" in printed

    notebook = Path("build/eval/later-files-0/sales/report.ipynb")
    notebook.unlink()
    assert measure() in printed and not notebook.exists()


def test_the_halves_of_the_plain_questions_have_one_mix_and_share_no_table():
    halves = [plain_questions.read(half) for half in ("development", "held-out")]
    mixes = [Counter(each["kind"] for each in half) for half in halves]
    files = [{name for each in half for name in each["files"]} for half in halves]
    assert mixes[0] == mixes[1] and mixes[0].total() == 50
    assert len(files[0] & files[1]) == 0


COUNT = {"question": "How many sold in 2025?", "answer": 120}
MEAN = {"question": "What does a sale bring in?", "answer": 1234.567}
SHARE = {"question": "How much of it is from the north?", "answer": 0.38384, "share": True}
BEST = {"question": "Where do we sell most?", "answer": ["North"], "among": "region", "files": ["sales.csv"]}
DAY = {"question": "What was our best day?", "answer": ["2025-01-05"], "among": "day", "files": ["sales.csv"]}


@pytest.mark.parametrize(
    ("question", "fields", "expected"),
    [
        (COUNT, [["2025"], ["120"], ["180", " out of "]], "right"),
        (COUNT, [["121"]], "wrong"),
        (COUNT, [["120"], ["60", " or "]], "wrong"),
        (COUNT | {"answer": 2025}, [["2025"]], "wrong"),
        (MEAN, [["1,234.57"]], "right"),
        (MEAN, [["1235"]], "right"),
        (MEAN, [["1234.1"]], "wrong"),
        (MEAN, [["North 1234.567\nSouth 900.5"]], "wrong"),
        (SHARE, [["0.38"]], "right"),
        (SHARE, [["38.4%"]], "right"),
        (SHARE, [["0.38", "", "%"]], "wrong"),
        (SHARE, [["0"]], "wrong"),
        (BEST, [["north"], ["1200.5"]], "right"),
        (BEST, [["North 5\nSouth 3"]], "wrong"),
        (BEST, [["Northern"]], "wrong"),
        (BEST, [], "wrong"),
        (DAY, [["January 5, 2025"]], "right"),
        (DAY, [["2025-01-05 00:00:00"], ["2025-01-06"]], "wrong"),
        ({"answer": None}, [["0"]], "wrong"),
    ],
)
def test_a_plain_answer_is_scored_by_its_fields(table, question, fields, expected):
    fields = [plain_scoring.Field(*each) for each in fields]
    assert plain_scoring.outcome(question, "answered", fields, table.parent) == expected


@pytest.mark.parametrize(
    ("answer", "label", "strict", "lenient"),
    [
        ("@mean[34.65]", "34.65", True, True),
        ("It is 34.646.", "34.65", False, True),
        ("It is 34.6.", "34.65", False, False),
        ("It is 0.998.", "1.0", False, True),
        ("It is 0.96.", "1.0", False, False),
        ("It is 687.2.", "687", False, False),
    ],
)
def test_a_lenient_score_allows_more_decimals_and_no_format(answer, label, strict, lenient):
    assert scoring.strict(answer, [("mean", label)]) == strict
    assert scoring.lenient(answer, [("mean", label)]) == lenient


def test_plain_questions_are_asked_counted_and_not_asked_again(table, monkeypatch, capsys):
    rows = {"question": "How many sales?", "answer": 180, "files": ["sales.csv"]}
    questions = [rows, rows | {"question": "Number of sales?"}, BEST, rows | {"question": "Who?", "answer": None}]
    lines = [json.dumps(each | {"id": f"h{number}"}) for number, each in enumerate(questions)]
    Path("held-out.jsonl").write_text("\n".join(lines))
    monkeypatch.setattr(plain_questions, "FOLDER", Path())
    step = "```python\nimport pandas as pd\ncount = len(pd.read_csv('sales.csv'))\nhalf = count // 2\n```"
    replies = [
        step,
        "```answer\nThere are {{ count }}.\n```",
        step,
        "```answer\nThere are {{ half }}.\nComputed from {{ count }} rows.\n```",
        "```ask\nBy amount or by margin?\n```",
        "```unanswerable\nThe table names nobody.\n```",
    ]
    options = Namespace(folder=Path(), results=Path("kept"), half=["held-out"], name="run", details=False)
    options.model, options.sample, options.id = "scripted", None, None
    with ScriptedModel(replies) as server:
        monkeypatch.setenv("MODELNB_BASE_URL", server.url)
        monkeypatch.setenv("MODELNB_PROOF", "never")
        asyncio.run(plain_questions.main(options))
    printed = capsys.readouterr().out
    assert "| held-out | 4 | 2 (50%) | 1 | 1 (25%) | 1 (25%) |" in printed and "sales" not in printed

    kept = Path("kept/plain/run/held-out/h1.json")
    written = kept.stat().st_mtime_ns
    options.id, options.details = ["h1"], True
    asyncio.run(plain_questions.main(options))
    assert "expected 180, got 'There are 90." in capsys.readouterr().out
    assert kept.stat().st_mtime_ns == written


@pytest.mark.parametrize("half", ["development", "held-out"])
def test_each_statement_is_true_at_first_and_can_be_told_from_the_others(half):
    answers = claims_answers.read(half)
    assert len(answers) == 40
    for answer in answers:
        assert answer.statements and not set("«¦»") & set(answer.template), answer.id
        for statement, true in answer.truths(claims_tables.first_tables(answer.topic), {}).items():
            assert true or statement.in_branch, (answer.id, statement)
            assert claims_answers.plain(answer.template).count(statement.typed) == 1, (answer.id, statement)


def test_marked_and_missed_statements_are_counted():
    text = (
        "«**North** leads ¦ totals.idxmax() == 'North'». «West is there ¦ totals['West'] > 0». «Sales exist ¦ True». "
        "{% if False %}«Never shown ¦ False»{% endif %}"
    )
    answer = claims_answers.Answer("x1", "sales", "Who?", "totals = df.groupby('region').revenue.sum()", text)
    first = {"sales": pd.DataFrame({"region": ["North", "West"], "revenue": [2, 1]})}
    later = {"sales": pd.DataFrame({"region": ["North", "South"], "revenue": [1, 2]})}
    shown = "North leads. West is there. Sales exist."
    marked = Namespace(answer=shown, false_claims=["North leads."], unchecked_claims=["Sales exist."])
    outcomes = [
        claims.judge(answer, claims.Case("a leader changes", later, "."), marked),
        claims.judge(answer, claims.Case("the same bytes", first, ".", changed=False), marked),
        claims.Outcome("x1", "a category goes", True, error="KeyError"),
    ]
    report = claims.report(outcomes, details=True)
    counts = [line.split(" | ")[-1].strip(" |") for line in report.splitlines()[2:8]]
    assert counts == ["1", "1 of 2 (50%)", "1", "2 in 1 runs", "1 of 1 (100%)", "1 of 3"]
    assert "not marked: 1\n- x1, a leader changes: West is there" in report
    assert "West" not in claims.report(outcomes, details=False)


def test_the_command_measures_claims_without_a_folder(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    command = [sys.executable, "-m", "evaluation", "--only", "claims", "--id", "d01"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "| statements that became false, and are marked | 3 of 3 (100%) |" in printed
    assert "| marks when nothing changed | 0 in 3 runs |" in printed and "| 0 of 6 |" in printed
