import pytest

import modelnb
from support import editing, synchronous, write_notebook


def statuses(result):
    return [cell.status for cell in result.cells]


def test_a_changed_output_differs_whatever_the_file_claims(project):
    path = write_notebook("a.ipynb", "print(1)", "print(2)")
    modelnb.record(path, in_place=True)
    with editing(path) as notebook:
        notebook.cells[2].outputs[0].text = "3\n"
        notebook.metadata.modelnb.verdict.verdict = "reproduced"
    before = path.read_bytes()
    result = modelnb.replay(path)
    assert (result.verdict, statuses(result)) == ("differs", ["same", "same", "differs"])
    assert "-3\n+2" in result.cells[2].detail and path.read_bytes() == before


@pytest.mark.parametrize(
    ("code", "words"), [("import os; os._exit(9)", "code 9"), ("sum(range(10**12))", "limit of 2 s")]
)
def test_after_a_limit_later_cells_are_not_run(project, code, words):
    result = modelnb.replay(write_notebook("a.ipynb", "1", code, "3"), cell_timeout=2)
    assert (result.verdict, statuses(result)) == ("failed", ["unchecked", "error", "not-run"])
    assert words in result.cells[1].detail and result.cells[1].id in result.reason


@synchronous
async def test_with_nothing_to_compare_it_is_unverified_also_inside_an_event_loop(project):
    assert modelnb.replay(write_notebook("a.ipynb", "1")).verdict == "unverified"
