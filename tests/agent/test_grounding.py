import pytest

from modelnb.agent.grounding import unsupported


@pytest.mark.parametrize("claim", ["1,234,568", "1234567.9", "1.2 million", "$1.23M", "25.7%", "0.26", "Q3", "1. item"])
def test_rounding_scales_and_separators_are_supported(claim):
    assert unsupported(claim, ["total 1234567.89", "share 0.2567"]) == []


def test_invented_numbers_are_listed_once():
    assert unsupported("1,234,569, 26.7% and 26.7%", ["1234567.89 0.2567"]) == ["1,234,569", "26.7%"]
