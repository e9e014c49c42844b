import pytest

import modelnb
from modelnb import InputError
from modelnb.notebook import masks
from modelnb.notebook.masks import DeclaredMasks
from support import editing, write_notebook

BLOCK = "# /// script\n# [tool.modelnb]\n# masks = {!r}\n# ///"


@pytest.mark.parametrize(
    ("mask", "text", "masked"),
    [
        ("took {number} s", "3 rows took 1.5e-3 s, 4 left", "3 rows took {number} s, 4 left"),
        ("took {number} s", "took many s", "took many s"),
        ("run {word}", "run a-1f gave 3", "run {word} gave 3"),
        ("(at {text})", "3 (at noon, or so) 4 (5)", "3 (at {text}) 4 (5)"),
        ("host: {text}", "host: a b\n3", "host: {text}\n3"),
        (".* {number}", "a 3", "a 3"),
    ],
)
def test_a_mask_hides_only_its_placeholders(mask, text, masked):
    assert DeclaredMasks([mask]).apply(text) == masked


@pytest.mark.parametrize("given", [["(a+)+$"], ["{word}" * 9], ["{word}" + "a" * 200], ["a {word}"] * 21, ["\n{word}"]])
def test_a_bad_mask_is_refused_before_the_notebook_runs(project, given):
    with pytest.raises(InputError, match="Correct `masks`"):
        modelnb.replay(write_notebook("a.ipynb", BLOCK.format(given).replace("'", '"')))


def test_masks_have_a_time_limit(monkeypatch):
    monkeypatch.setattr(masks, "MAX_SECONDS", 0)
    with pytest.raises(InputError, match="take more than"):
        DeclaredMasks(["{text}a{text}b"]).apply("a" * 9000)


def test_the_verdict_names_the_masks_and_what_they_hide_whole(project):
    noise = "import os\nprint('run', os.urandom(4).hex())"
    given = ["run {word}"]
    modelnb.record(write_notebook("a.ipynb", BLOCK.format(given), f"{noise}\nprint(3)", noise), output="b.ipynb")
    with editing("b.ipynb") as notebook:
        for cell in notebook.cells:
            cell.outputs, cell.execution_count = [], None
    result = modelnb.replay("b.ipynb")
    assert [cell.status for cell in result.cells[-2:]] == ["same", "unchecked"]
    assert result.verdict == "reproduced" and "masks were applied: 'run {word}'" in result.reason


@pytest.mark.parametrize("mask", ["{text}", "{number}", "total: {word}"])
def test_a_mask_that_hides_the_result_verifies_nothing(project, mask):
    stale = write_notebook("a.ipynb", f"{BLOCK.format([mask])}\nprint('total: 5')")
    with editing(stale) as notebook:
        notebook.cells[0].outputs = [{"output_type": "stream", "name": "stdout", "text": "total: 3\n"}]
    assert modelnb.replay(stale).verdict == "unverified"
