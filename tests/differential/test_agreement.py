"""A few cases of the differential test. `make soak` runs hundreds."""

from collections import Counter

import pytest

from .trial import try_notebook


@pytest.mark.parametrize("seed", range(3))
def test_no_result_is_green_where_papermill_gives_another(project, seed):
    counts = Counter()
    assert list(try_notebook(seed, 2, counts)) == []
    assert counts["cases"] == 2 and not [name for name in counts if name.startswith("false red")]
