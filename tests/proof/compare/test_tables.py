import random

import pandas as pd
import pytest

from modelnb.proof.compare import compare, compare_files, table_shapes
from modelnb.proof.compare.pairing import moved, paired
from modelnb.proof.compare.table_changes import change_of


def as_html(table):
    return [{"output_type": "display_data", "data": {"text/html": table._repr_html_()}, "metadata": {}}]


def as_text(table):
    return [{"output_type": "stream", "name": "stdout", "text": f"Totals\n{table!r}\n"}]


def as_styler(table):
    return as_html(table.style.format(precision=2, thousands=",").set_caption("Sales"))


def told(show, old, new):
    found = compare(show(old), show(new))
    assert found.status == "differs"
    return found.diff.splitlines()[1:]


def ranking(**amounts):
    amounts = {"AMER": 300.0, "Asia Pacific": 212.5, "EMEA": 180.0} | amounts
    series = pd.Series(amounts, name="net amount").dropna().sort_values(ascending=False)
    return series.rename_axis("region")


def sales(garden=83214.89):
    rows = [("Books", "APAC", 10.25), ("Books", "EMEA", -20.25), ("Garden", "APAC", 30.25), ("Garden", "EMEA", garden)]
    return pd.DataFrame(rows, columns=["category", "region", "revenue"]).assign(units=2)


@pytest.mark.parametrize("show", [as_html, as_text])
@pytest.mark.parametrize("shape", [pd.Series.to_frame, pd.Series.reset_index, lambda s: s.rename_axis(None).to_frame()])
def test_a_ranking_is_matched_by_label(show, shape):
    assert told(show, shape(ranking()), shape(ranking(EMEA=340.0))) == [
        "row EMEA, column net amount: 180.0 → 340.0",
        "row EMEA has moved from place 3 to 1",
    ]
    assert told(show, shape(ranking()), shape(ranking(AMER=None, LATAM=1.25))) == [
        "row AMER is gone",
        "row LATAM is new",
    ]


def test_a_series_is_matched_by_label():
    assert told(as_text, ranking(), ranking(EMEA=250.0)) == [
        "row EMEA: 180.0 → 250.0",
        "row EMEA has moved from place 3 to 2",
    ]
    old, new = (sales(each).groupby(["category", "region"]).revenue.sum() for each in (1.25, 2.25))
    assert told(as_text, old, new) == ["row Garden, EMEA: 1.25 → 2.25"]


@pytest.mark.parametrize("show", [as_html, as_text, as_styler])
@pytest.mark.parametrize(
    ("shape", "place"),
    [
        (lambda df: df.pivot_table("revenue", "category", "region"), "row Garden column EMEA"),
        (lambda df: df.pivot_table(["revenue", "units"], "category", "region"), "row Garden column revenue EMEA"),
        (lambda df: df.set_index(["category", "region"]), "row Garden EMEA column revenue"),
        (lambda df: df, "row Garden EMEA column revenue"),
        (lambda df: df.set_index("category"), "row Garden (2 of 2) column revenue"),
    ],
)
def test_a_changed_value_is_named_by_its_whole_labels(show, shape, place):
    [line] = told(show, shape(sales()), shape(sales(88214.89)))
    assert line.replace(",", "") == f"{place}: 83214.89 → 88214.89"


@pytest.mark.parametrize("show", [as_html, as_text])
def test_columns_are_matched_by_name(show):
    new = sales(1.25).drop(columns="units").assign(tax=1)[["category", "region", "tax", "revenue"]]
    assert told(show, sales(), new) == [
        "column units is gone",
        "column tax is new",
        "row Garden, EMEA, column revenue: 83214.89 → 1.25",
    ]


def test_a_row_that_nothing_names_is_found_by_its_values():
    old = pd.DataFrame({"x": [0.5, 1.5, 2.5], "y": [1.5, 1.5, 3.5]})
    new = pd.concat([pd.DataFrame({"x": [9.5], "y": [9.5]}), old], ignore_index=True)
    assert told(as_html, old, new) == ["rows: 3 → 4", "row 0 is new"]


def test_a_row_that_an_abbreviation_hides_is_not_called_gone():
    old, new = (pd.DataFrame({"x": range(count)}, index=[f"r{n}" for n in range(count)]) for count in (100, 101))
    assert told(as_html, old, new) == ["row r95 is no longer shown", "row r100 is now shown"]


def test_a_change_beside_a_printed_table_is_shown_too():
    old, new = (f"{ranking(EMEA=amount)}\nbest: {best}" for amount, best in ((1.5, "a"), (2.5, "b")))
    assert compare_files("a.txt", old.encode(), new.encode()).diff == "row EMEA: 1.5 → 2.5\n-best: a\n+best: b"


def test_a_version_is_not_taken_for_a_padded_number():
    old, new = (pd.DataFrame({"v": [v, "3.9"], "n": [n, 1]}, index=["a", "b"]) for v, n in (("3.1", 1), ("3.10", 2)))
    assert told(as_html, old, new) == ["row a, column v: 3.1 → 3.10", "row a, column n: 1 → 2"]


def test_the_rows_that_stay_are_in_their_old_order():
    generator = random.Random(1)
    for _ in range(300):
        old, new = (generator.choices("abcdefgh", k=generator.randrange(9)) for _ in range(2))
        pairs = paired(old, new)
        assert all(new[now] == old[was] for now, was in pairs.items()) and len(set(pairs.values())) == len(pairs)
        gone = moved(pairs, {place for place in pairs if generator.random() < 0.3})
        staying = [was for now, was in pairs.items() if now not in gone]
        assert staying == sorted(staying) and bool(gone) == (list(pairs.values()) != sorted(pairs.values()))


def test_broken_tables_are_read_or_passed_over():
    generator, pivot = random.Random(2), sales().pivot_table(["revenue", "units"], ["category", "region"])
    readers = [
        (pivot.to_html(), table_shapes.in_html),
        (f"{pivot}\n{ranking()}", lambda text: table_shapes.in_text(text)[0]),
        (pivot.to_csv(), lambda text: filter(None, [table_shapes.in_csv(text, ",")])),
    ]
    for text, read in readers:
        whole = next(iter(read(text)))
        for _ in range(400):
            start = generator.randrange(len(text))
            stop = start + generator.choice([0, 1, 1, 5, 60])
            broken = text[:start] + generator.choice(["", " ", "\n", "<tr>", "<td rowspan=9>", ","]) + text[stop:]
            for table in read(broken):
                assert all(len(row) == len(table.columns) for row in table.rows)
                assert all(change_of(whole, table).lines()) and not list(change_of(table, table).lines())


def test_spans_that_make_a_huge_table_are_refused():
    assert table_shapes.in_html("<table><tr><td rowspan=9999 colspan=99999>x</td>" + "<tr>" * 9999) == []
