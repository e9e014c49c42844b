"""A few revisions, sweeps and follow-ups against cold runs. `make soak` runs hundreds."""

from collections import Counter

import pytest

from .revisions import try_moves


@pytest.mark.parametrize(
    ("seed", "moves"), [(1, ["replace_step", "sweep", "edit_input"]), (2, ["follow_up", "replace_parameter"])]
)
def test_each_move_gives_what_a_cold_run_gives(project, seed, moves):
    counts = Counter()
    assert list(try_moves(seed, moves, counts)) == []
    assert counts["cases"] == 1 + len(moves)
