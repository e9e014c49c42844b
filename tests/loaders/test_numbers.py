from decimal import Decimal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from modelnb.loaders import numbers


@seed(1)
@settings(database=None, deadline=None)
@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]))
def test_grouped_numbers_are_read_back(number, marks):
    assert numbers.read(f"{number:,}".translate(str.maketrans(",.", marks)), frozenset()) == number


def test_neighbours_settle_an_ambiguous_number():
    assert numbers.read("1,234", numbers.marks(["0,5", "7"])) == Decimal("1.234")
    assert numbers.read("1,234", numbers.marks(["0.5"])) == 1234
    with pytest.raises(ValueError, match=r"Write 1\.2340 or 1234"):
        numbers.read("1,234", numbers.marks(["0.5", "0,5"]))


@pytest.mark.parametrize("text", ["", "nan", "inf", "5%", "1,2,3", "1_000", "1 2", "0x10"])
def test_what_is_not_a_number(text):
    assert not numbers.readings(text)
