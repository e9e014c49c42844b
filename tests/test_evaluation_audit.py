"""The measurement of the audit, with a table that these tests make."""

from argparse import Namespace
from collections import Counter
from dataclasses import replace

import pytest

from evaluation import audit, audit_cases
from evaluation.audit_cases import Case

GAPS = Case(
    "t01",
    "dropped-keys",
    "sales.csv",
    steps='df.groupby("region").amount.sum()',
    plant='df = put(df, "region", 0.2, None)',
)


@pytest.fixture
def tables(project):
    rows = [f"{number},{['North', 'South'][number % 2]},{100 + number**2}\n" for number in range(30)]
    (project / "tables").mkdir()
    (project / "tables/sales.csv").write_text("order,region,amount\n" + "".join(rows))
    return project / "tables"


def finding(kind, message="3 rows have no `region`.", moves=True, checked=True):
    return {"kind": kind, "message": message, "moves": [{"old": 1, "new": 2}] if moves else [], "checked": checked}


def outcome(clean, planted, case=GAPS):
    return audit.Outcome(case, {"clean": {"findings": clean}, "planted": {"findings": planted}})


@pytest.mark.parametrize(
    ("clean", "planted", "found"),
    [
        ([], [finding("dropped-keys")], True),
        ([], [finding("dropped-keys", moves=False, checked=False)], True),
        ([], [finding("dropped-keys", moves=False)], False),
        ([], [finding("placeholder")], False),
        ([finding("dropped-keys")], [finding("dropped-keys", "9 rows have no `region`.")], False),
        ([finding("dropped-keys")], [finding("dropped-keys"), finding("dropped-keys", "2 rows have no `shop`.")], True),
    ],
)
def test_a_defect_is_found_by_a_new_shown_finding_of_a_fitting_kind(clean, planted, found):
    assert outcome(clean, planted).is_found is found


def test_a_finding_on_a_clean_analysis_is_a_false_alarm_unless_it_is_labelled():
    labelled = replace(GAPS, wanted=[["dropped-keys", "`region`", "A tenth of the sales is left out."]])
    outcomes = [
        outcome([finding("dropped-keys")], []),
        outcome([finding("dropped-keys")], [], labelled),
        outcome([finding("dropped-keys"), finding("dropped-keys", "2 rows have no `shop`.")], [], labelled),
        outcome([finding("spellings", moves=False)], []),
    ]
    assert [each.is_false_alarm for each in outcomes] == [True, False, True, False]
    report = audit.report(outcomes)
    assert "| all | 0 of 4 (0%) | 3 of 4 (75%) | 2 of 4 (50%) |" in report
    assert "- t01: [dropped-keys, moves an answer] 2 rows have no `shop`." in report


def test_an_audit_that_fails_counts_against_the_product():
    failed = audit.Outcome(GAPS, {"clean": {"error": "no kernel"}, "planted": {"findings": [finding("dropped-keys")]}})
    assert (failed.is_found, failed.is_false_alarm) == (False, True)


def test_a_defect_that_leaves_the_result_alone_is_refused(tables, project):
    harmless = replace(GAPS, plant='df["amount"] = df.amount.astype(float)')
    with pytest.raises(SystemExit, match="t01 doesn't change its result"):
        audit.prepare(harmless, tables, project / "case")


def test_a_case_is_audited_and_scored_again_from_its_saved_findings(tables, project, monkeypatch, capsys):
    case = replace(GAPS, steps='totals = df.groupby("region").amount.sum()', answer="{{ totals }}")
    monkeypatch.setattr(audit_cases, "read", lambda half: [case])
    options = {"folder": project, "results": project / "results", "half": ["development"], "id": None, "kind": None}
    row = "| all | 1 of 1 (100%) | 0 of 1 (0%) | 0 of 1 (0%) |"
    audit.main(Namespace(**options, check=False, saved=False))
    assert row in capsys.readouterr().out

    notebook = project / "results/audit/t01/planted" / audit_cases.NOTEBOOK
    notebook.unlink()
    audit.main(Namespace(**options, check=False, saved=True))
    assert row in capsys.readouterr().out and not notebook.exists()


def test_the_halves_share_no_table_and_are_even_over_the_kinds():
    development, held_out = (audit_cases.read(half) for half in ("development", "held-out"))
    assert Counter(each.kind for each in development) == dict.fromkeys(audit.KINDS, 4)
    assert Counter(each.kind for each in held_out) == dict.fromkeys(audit.KINDS, 8)
    assert not {each.table for each in development} & {each.table for each in held_out}
