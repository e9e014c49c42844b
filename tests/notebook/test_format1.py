from modelnb.files import digest
from modelnb.notebook import format1, header
from modelnb.notebook.cells import new_cell, new_notebook
from modelnb.proof.compare import Masks, has_digest

BLOCK = "# /// script\n# [tool.modelnb]\n# format = 1\n# seed = 0\n# ///\nimport random"


def old_notebook(source):
    return new_notebook() | {"cells": [new_cell("header", 0, BLOCK), new_cell("step", 1, source)]}


def test_an_upgrade_leaves_workers_unseeded_so_that_their_numbers_stay():
    notebook = old_notebook("import joblib")
    found = header.find(format1.upgraded(notebook))
    assert (found.format, found.seed_workers) == (2, False) and notebook["cells"][0]["source"] == BLOCK
    assert header.find(format1.upgraded(old_notebook("1"))).seed_workers


def test_a_notebook_that_is_not_ours_gets_no_format():
    assert "modelnb" not in format1.upgraded(new_notebook())["metadata"]


def test_an_old_digest_is_tried_without_the_new_masks():
    bar = f"100% ▕{'█' * 38}▏\n"
    recorded = digest({"streams": {"stdout": bar}, "shown": []})
    assert has_digest([{"output_type": "stream", "name": "stdout", "text": bar}], recorded, Masks())
    assert not has_digest([], recorded, Masks())
