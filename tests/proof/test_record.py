import nbformat
import pytest

import modelnb
from displaced import kept_in
from support import editing, read, roles, shown, write_notebook


def test_an_ordinary_notebook_is_seeded_pinned_and_replays(project, sales, each_tier):
    original = write_notebook(
        "plain.ipynb",
        nbformat.v4.new_markdown_cell("Title"),
        "import random, pandas as pd\nprint(random.random(), {'a', 'b', 'c'}, object())",
        "pd.read_csv('sales.csv').head(1).to_csv('top.csv')",
        "open('sales.csv', 'a').write('APAC,Toys,1\\n')",
    )
    before = original.read_bytes(), (project / sales).read_bytes()
    result = modelnb.record(original, output="recorded.ipynb")
    assert (result.read, result.written) == (["sales.csv"], ["sales.csv", "top.csv"])
    assert any(pin.startswith("numpy==") for pin in result.pins) and not any("openai" in pin for pin in result.pins)
    assert roles(read("recorded.ipynb")) == ["header", None, None, None, None]
    assert modelnb.replay("recorded.ipynb").verdict == "reproduced"
    assert (original.read_bytes(), (project / sales).read_bytes()) == before
    assert (project / "outputs/top.csv").exists() and not (project / "top.csv").exists()


def test_a_users_own_seed_keeps_its_meaning_and_recording_twice_changes_nothing(project):
    path = write_notebook("a.ipynb", "import numpy as np; np.random.seed(0)", "print(round(np.random.rand(), 4))")
    modelnb.record(path, in_place=True, seed=5)
    once = path.read_bytes()
    assert shown(read(path).cells[-1].outputs) == "0.5488"
    modelnb.record(path, in_place=True)
    assert path.read_bytes() == once
    with editing(path) as notebook:
        notebook.cells[0].source += "\n\nmine = 1"
    modelnb.record(path, in_place=True)
    assert read(path).cells[0].source == notebook.cells[0].source


def test_an_error_is_recorded_only_when_allowed(project):
    path = write_notebook("a.ipynb", "1 / 0", "2")
    before = path.read_bytes()
    with pytest.raises(modelnb.Error, match=r"(?s)cell 1 .*ZeroDivisionError.*--allow-errors"):
        modelnb.record(path, in_place=True)
    assert path.read_bytes() == before
    assert modelnb.record(path, in_place=True, allow_errors=True).errors == [1]
    assert modelnb.replay(path).verdict == "reproduced"


def test_planted_links_are_neither_read_nor_written_through(project, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("untouched")
    (project / "outputs").mkdir()
    (project / "outputs/a.txt").symlink_to(canary)
    plant = f"import os\nfor make in (lambda: os.symlink({str(canary)!r}, 'link'), lambda: os.mkfifo('pipe')):\n"
    path = write_notebook(
        "a.ipynb", "open('outputs/a.txt', 'w').write('new')", plant + "  try: make()\n  except OSError: pass"
    )
    assert modelnb.record(path, in_place=True).written == ["outputs/a.txt"]
    assert canary.read_text() == "untouched" and (project / "outputs/a.txt").read_text() == "new"


@pytest.mark.parametrize(("cells", "verdict"), [([], "unverified"), (["", "print(1)"], "reproduced")])
def test_an_old_or_empty_notebook_of_another_kernel(project, cells, verdict):
    old = nbformat.v3.new_notebook(
        worksheets=[nbformat.v3.new_worksheet(cells=list(map(nbformat.v3.new_code_cell, cells)))]
    )
    old.metadata.kernelspec = {"name": "conda-env-mine-py", "display_name": "mine", "language": "python"}
    (project / "a.ipynb").write_text(nbformat.v3.writes_json(old), encoding="utf-8-sig")
    assert modelnb.replay("a.ipynb").verdict == "unverified"
    modelnb.record("a.ipynb", in_place=True)
    assert modelnb.replay("a.ipynb").verdict == verdict
    assert read("a.ipynb").metadata.kernelspec.name == "conda-env-mine-py"


def inherited(path):
    output = nbformat.v4.new_output("stream", text="4200\n")
    same = nbformat.v4.new_code_cell("print(4200)", outputs=[output], execution_count=1)
    return write_notebook(path, same, nbformat.v4.new_code_cell("print(4100)", outputs=[output], execution_count=2))


def test_replaced_outputs_are_named_and_can_be_had_back(project):
    original = inherited("a.ipynb").read_bytes()
    result = modelnb.record("a.ipynb", in_place=True)
    assert result.changed == [2] and "other outputs than a.ipynb held, in cell 3" in result.notes[0]
    assert kept_in(result.notes).read_bytes() == original
    again = modelnb.record("a.ipynb", in_place=True)
    assert again.changed == [] and "copy" not in " ".join(again.notes)


def test_a_destination_is_replaced_without_a_word_only_if_it_is_an_unchanged_run_of_the_same_notebook(project):
    inherited("a.ipynb").chmod(0o600)
    assert modelnb.record("a.ipynb", output="b.ipynb").changed == [2]
    assert (project / "b.ipynb").stat().st_mode & 0o077 == 0
    assert "kept" not in " ".join(modelnb.record("a.ipynb", output="b.ipynb").notes)
    with editing("b.ipynb") as notebook:
        notebook.cells[1].source += "  # mine"
    assert "# mine" in kept_in(modelnb.record("a.ipynb", output="b.ipynb").notes).read_text()


def test_a_notebook_cannot_claim_a_file_by_its_record(project):
    write_notebook("a.ipynb", "n = open('outputs/x.txt', 'w').write('first')")
    modelnb.record("a.ipynb", in_place=True)
    (project / "b.ipynb").write_text((project / "a.ipynb").read_text().replace("'first'", "'second'"))
    assert kept_in(modelnb.record("b.ipynb", in_place=True).notes).read_text() == "first"


def test_a_file_that_a_run_displaces_in_a_granted_folder_is_kept(project, tmp_path, monkeypatch):
    (shared := tmp_path / "shared").mkdir()
    (shared / "x.txt").write_text("a colleague's")
    monkeypatch.setenv("MODELNB_SANDBOX_WRITE", str(shared))
    write_notebook("a.ipynb", f"open('{shared}/x.txt', 'w').write('new')", "1 / 0")
    with pytest.raises(modelnb.Error) as caught:
        modelnb.record("a.ipynb", in_place=True)
    assert kept_in([caught.value.message]).read_text() == "a colleague's"
