"""A few revisions, sweeps and follow-ups against cold runs. `make soak` runs hundreds."""

from collections import Counter

from .revisions import try_moves


def test_each_move_gives_what_a_cold_run_gives(project):
    counts, moves = Counter(), ["follow_up", "replace_step", "edit_input", "sweep"]
    assert list(try_moves(5, moves, counts)) == []
    assert counts["cases"] == 1 + len(moves) and counts["turns that went on from a kept run"]
