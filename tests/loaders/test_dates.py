from datetime import date

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from modelnb.loaders import dates

LAYOUTS = ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%A, %B %d, %Y", "%Y/%m/%d", "%Y-%m-%d 00:00:00", "%Y%m%d"]


@seed(1)
@settings(database=None, deadline=None)
@given(st.dates(date(1970, 1, 1), date(2060, 1, 1)), st.sampled_from(LAYOUTS))
def test_one_clear_date_settles_its_column(day, layout):
    assert dates.read(day.strftime(layout), dates.orders([date(2024, 1, 31).strftime(layout)])) == day


@pytest.mark.parametrize("text", ["01/02/2024", "30/02/2024", "24-01-31", "45321", "2024-01-31 09:30"])
def test_what_could_be_misread_is_refused(text):
    assert dates.is_datelike(text)
    with pytest.raises(ValueError, match="Write"):
        dates.read(text, frozenset())
