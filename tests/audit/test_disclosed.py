"""An answer that reports the faults which its steps have mended draws no finding, and nothing hides behind that."""

from pathlib import Path

import pytest

import modelnb
from support import answer, ask, python

ROWS = [f"{n},{n * 7 % 31 + 0.5},{n * 5 % 23 + 0.25}\n" for n in range(1, 21)]
# Two rows stand twice, and `a` and `b` each have a placeholder.
TABLE = "id,a,b\n" + "".join([*ROWS, *ROWS[:2], "21,-9999,3.25\n", "22,4.5,-9999\n"])
MENDING = """
missing = -9999
once = df.drop_duplicates()
gaps = (once["a"] == missing).sum()
known = once[once.a != missing]
"""
REPORT = "The sum is {{ known.a.sum() }}. Repeated rows: {{ len(df) - len(once) }}."


def kinds_that_move(text):
    Path("t.csv").write_text(TABLE)
    ask([python(MENDING), answer(text)], data="t.csv", proof="never")
    findings = modelnb.audit("report.ipynb").findings
    assert {"duplicate-rows", "placeholder"} <= {each.kind for each in findings}
    return sorted((each.kind, *each.columns) for each in findings if each.moves or not each.checked)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("{% if gaps %}Placeholders: {{ gaps }}.{% endif %}", []),
        # These become zero too, but their code looks for something else.
        ("Frost days: {{ (known.b < 0).sum() }}.", [("placeholder", "b")]),
        ("Returning customers: {{ df.duplicated('id').sum() }}.", [("duplicate-rows",)]),
        ("Orders: {{ len(df) }}.", [("duplicate-rows",)]),
        ("{% if len(df) > 23 %}The quota is met.{% else %}The quota is missed.{% endif %}", [("duplicate-rows",)]),
    ],
)
def test_only_a_field_that_counts_the_faulty_rows_is_no_move(project, more, expected):
    assert kinds_that_move(f"{REPORT} {more}") == expected
