import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelnb.guest.table_digest import TableDigest
from modelnb.proof.compare import compare
from modelnb.proof.compare.text import close_floats

VALUES = np.random.default_rng(0).normal(size=1000) * 1000


def status(old, new):
    def displayed(tables):
        notes = [TableDigest(10**6).of(table) for table in tables]
        return [{"output_type": "display_data", "data": {"text/plain": "..."}, "metadata": {"modelnb_tables": notes}}]

    return compare(displayed(old), displayed(new)).status


def with_value(value, place=500):
    return np.where(np.arange(1000) == place, value, VALUES)


@given(st.floats(), st.floats(), st.sampled_from([None, 2, -1, 1 + 2e-9, 1 + 1e-11, 1 + 1e-13]), st.integers(0, 999))
def test_no_change_beyond_the_tolerance_passes(old, other, factor, place):
    new = other if factor is None else old * factor
    found = status([with_value(old, place)], [with_value(new, place)])
    if old == new or (old != old and new != new):
        assert found == "same"
    elif not close_floats(old, new):
        assert found == "differs"


def test_rounding_in_every_value_is_close():
    assert status([VALUES], [VALUES * (1 + 1e-12)]) == "close"
    assert status([with_value(0)], [with_value(2e-16)]) == "close"
    assert status([with_value(1.0)], [with_value(np.nextafter(1, 0))]) == "close"


def test_values_that_meet_where_the_scale_wraps_differ():
    assert status([with_value(12582912.0)], [with_value(51539607552.0)]) == "differs"
    assert status([with_value(33.0)], [with_value(-2113929216.0)]) == "differs"


def test_the_ends_of_the_scale_differ():
    assert status([with_value(np.finfo(float).max)], [with_value(np.inf)]) == "differs"
    assert status([with_value(5e-324)], [with_value(1e-323)]) == "differs"


def test_a_mask_counts_and_what_it_covers_does_not():
    def masked(value, place):
        return [[np.ma.array(with_value(value), mask=np.arange(1000) == place)]]

    assert status(masked(1, 500), masked(2, 500)) == "same"
    assert status(masked(1, 500), masked(1, 501)) == "differs"


@pytest.mark.parametrize("container", [list, set, pd.Series])
def test_an_unknown_object_is_not_asked_for_its_repr(container):
    asked = []

    class Query:
        def __repr__(self):
            asked.append(self)
            return "<Query>"

    with pytest.raises(TypeError):
        TableDigest(1000).of(container([Query(), Query()]))
    assert not asked


def test_values_that_change_places_differ():
    ones = np.ones(1000)
    for place in range(1, 300):
        first, second = ones.copy(), ones.copy()
        first[0] = second[place] = 2
        assert status([first], [second]) == "differs"
    assert status([ones, ones * 2], [ones * 2, ones]) == "differs"


def test_the_width_of_a_type_does_not_count():
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", None], "c": pd.to_datetime(["2024-01-02", None])})
    assert status([frame], [frame.astype({"a": "int32", "b": object, "c": "datetime64[s]"})]) == "same"
    assert status([frame], [frame.astype({"a": str})]) == "differs"


def test_the_digest_stays_as_it_is():
    """Notebooks hold these digests for good."""
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", None], "c": [0.5, -1e9]})
    assert TableDigest(1000).of(frame) == {
        "exact": "f9d17bbd9ed9721150736f57fca69da3",
        "rest": "472d4a6e66b96b34e9d3a4376b9f70b0",
        "floats": "03bd5eb300000000aee5315b0000000097a6459300000000e3c8e63b00000000",
    }
