from datetime import date

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from loading import load
from modelnb.loaders import dates

LAYOUTS = ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%A, %B %d, %Y", "%Y/%m/%d", "%Y-%m-%d 00:00:00", "%Y%m%d"]


@seed(1)
@settings(database=None, deadline=None)
@given(st.dates(date(1970, 1, 1), date(2060, 1, 1)), st.sampled_from(LAYOUTS))
def test_one_clear_date_settles_its_column(day, layout):
    assert dates.read(day.strftime(layout), dates.orders([date(2024, 1, 31).strftime(layout)])) == day


@pytest.mark.parametrize("text", ["01/02/2024", "30/02/2024", "24-01-31", "45321", "2024-01-31 09:30"])
def test_what_could_be_misread_is_refused(text):
    assert dates.may_be_date(text)
    with pytest.raises(ValueError, match="Write"):
        dates.read(text, frozenset())


@pytest.mark.parametrize(
    ("texts", "days"),
    [
        (["03-04-25"], None),
        (["31-01-25", "03-04-25"], None),
        (["31-01-99", "03-04-25"], [date(1999, 1, 31), date(2025, 4, 3)]),
        (["01-31-25", "03-04-25"], [date(2025, 1, 31), date(2025, 3, 4)]),
        (["03/04/25"], None),
        (["31/01/25", "03/04/25"], [date(2025, 1, 31), date(2025, 4, 3)]),
        (["30-Sept-25", "01-Oct-25"], [date(2025, 9, 30), date(2025, 10, 1)]),
    ],
)
def test_a_grid_refuses_just_the_dates_that_a_data_file_calls_ambiguous(tmp_path, texts, days):
    loaded = load(tmp_path / "t.csv", "day\n" + "\n".join(texts))
    assert ("Ambiguous" in loaded.notes) == (days is None)
    if days is None:
        with pytest.raises(ValueError, match="more than one day"):
            dates.read(texts[0], dates.orders(texts))
    else:
        assert [dates.read(text, dates.orders(texts)) for text in texts] == days == list(loaded.df.day.dt.date)
