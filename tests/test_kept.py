"""Files that a command displaces, through `ask` and `export`."""

import io
import os
from pathlib import Path

import nbformat
import pytest

import modelnb
from displaced import kept_in
from modelnb import kept
from modelnb.kept import Owner
from shortcuts import command_here
from support import answer, ask, python, write_notebook

SUMMARY = "open('outputs/summary.csv', 'w').write('computed')\nopen('outputs/log.txt', 'a').write('row\\n')"


def test_a_follow_up_keeps_a_file_that_was_edited_by_hand_and_appends_nothing_twice(project):
    result, _, _ = ask([python(SUMMARY), answer("Done.")])
    assert "kept" not in " ".join(result.notes)
    Path("outputs/summary.csv").write_text("by hand")
    result, _, _ = ask([answer("Again.")], proof="never")
    assert kept_in(result.notes).read_text() == "by hand"
    assert (Path("outputs/summary.csv").read_text(), Path("outputs/log.txt").read_text()) == ("computed", "row\n")
    result, _, _ = ask([python("open('outputs/summary.csv', 'w').write('better')"), answer("Rewritten.")])
    assert result.verdict == "reproduced" and "kept" not in " ".join(result.notes)

    os.rename("report.ipynb", "january.ipynb")
    result, _, _ = ask([python("import os; os.remove('outputs/summary.csv')"), answer("Gone.")], proof="never")
    assert kept_in(result.notes).read_text() == "better"


def test_the_files_of_the_last_good_run_stay_if_an_earlier_cell_fails_now(project):
    Path("in.txt").write_text("good")
    ask([python("with open('outputs/a.txt', 'w') as file: file.write(open('in.txt').read())"), answer("Done.")])
    os.remove("in.txt")
    ask([answer("Again.")], proof="never")
    assert Path("outputs/a.txt").read_text() == "good"


def test_the_outputs_of_an_inherited_notebook_can_be_had_back(project):
    cell = nbformat.v4.new_code_cell("print(4100)", outputs=[nbformat.v4.new_output("stream", text="4200\n")])
    original = write_notebook("report.ipynb", cell).read_bytes()
    result, _, _ = ask([answer("Done.")], proof="never")
    assert kept_in(result.notes).read_bytes() == original


@pytest.mark.parametrize("words", [["export", "-o", "mine.txt"], ["expand", "-o", "mine.ipynb"]])
def test_a_file_that_o_names_is_kept_unless_the_same_command_wrote_it(project, words):
    modelnb.record(write_notebook("a.ipynb", "1"), in_place=True)
    mine = write_notebook(words[-1], "'mine'").read_bytes()
    assert kept_in([command_here(words[0], "a.ipynb", *words[1:]).stderr]).read_bytes() == mine
    assert "kept" not in command_here(words[0], "a.ipynb", *words[1:]).stderr


def test_a_kept_file_is_private_is_kept_once_and_outlasts_the_cache(project, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = project / ("long" * 60 + ".csv")
    copy = kept.keep(io.BytesIO(b"old"), path, 10**18)
    assert kept.keep(io.BytesIO(b"old"), path, 10**18) == copy and copy.stat().st_mode & 0o077 == 0
    assert str(kept.folder()) in command_here("cache", "prune", "--all", "--recorded-data").stdout
    assert copy.read_bytes() == b"old"
    copy.write_text("edited where it is kept")
    assert kept.keep(io.BytesIO(b"old"), path, 10**18).read_bytes() == b"old"
    assert copy.read_text() == "edited where it is kept"


def test_a_file_that_cannot_be_kept_is_not_replaced(project):
    kept.folder().parent.mkdir(parents=True)
    kept.folder().write_text("in the way")
    (path := project / "mine.txt").write_text("mine")
    with pytest.raises(modelnb.InputError, match="unharmed"):
        Owner(project / "a.ipynb").save(path, b"new")
    assert path.read_text() == "mine"


def test_writing_the_same_content_does_not_make_a_file_ours(project):
    (path := project / "mine.txt").write_text("same")
    assert Owner(project / "a.ipynb").save(path, b"same") == []
    assert kept_in(Owner(project / "a.ipynb").save(path, b"new")).read_text() == "same"


def test_a_file_that_is_too_large_to_keep_is_not_replaced(project, monkeypatch):
    monkeypatch.setattr("modelnb.snapshots.scan.MAX_COPIED_BYTES", 1)
    (project / "outputs").mkdir()
    (project / "outputs/model").write_text("the user's")
    ways = ["open('outputs/model', 'w')", "import os; os.remove('outputs/model')"]
    ways.append("import os; open('outputs/new', 'w').close(); os.replace('outputs/new', 'outputs/model')")
    *_, sent = ask([*map(python, ways), "It can't be done."], proof="never")
    assert "no copy of it could be kept" in sent[3] and str(sent).count("PermissionError") == 3
    assert (project / "outputs/model").read_text() == "the user's"


def test_a_report_keeps_a_page_that_is_not_an_unchanged_report(project):
    modelnb.record(write_notebook("a.ipynb", "1 + 1"), in_place=True)
    (project / "page.html").write_text("<p>the user's")
    first, second = (modelnb.replay("a.ipynb", report="page.html").notes for _ in range(2))
    assert kept_in(first).read_text() == "<p>the user's" and "is kept" not in str(second)


def test_another_notebooks_file_stays_its_own_if_it_is_written_as_it_is(project):
    for name in ("first.ipynb", "second.ipynb"):
        with Owner(Path(name)).writing() as claims:
            Owner(Path(name)).copy(io.BytesIO(b"same"), project, Path("a.txt"), claims)
    assert Owner(Path("first.ipynb")).owns(project / "a.txt", os.stat("a.txt"))


def test_a_follow_up_adds_nothing_to_an_edited_file_and_renews_one_that_has_grown(project):
    Path("in.txt").write_text("jan")
    code = "from pathlib import Path\nPath('outputs/all.txt').write_text(Path('in.txt').read_text())\n"
    ask([python(code + "with open('outputs/log.txt', 'a') as log: log.write('row')"), answer("Done.")], proof="never")
    Path("outputs/log.txt").write_text("row, by hand")
    Path("outputs/all.txt").touch()
    Path("in.txt").write_text("jan feb")
    result, _, _ = ask([answer("Again.")], proof="never")
    assert (Path("outputs/log.txt").read_text(), Path("outputs/all.txt").read_text()) == ("row, by hand", "jan feb")
    assert "kept" not in " ".join(result.notes)


def test_the_proof_leaves_a_file_of_the_user_s_to_which_a_step_has_added(project):
    (project / "outputs").mkdir()
    (project / "outputs/log.txt").write_text("mine\n")
    result, *_ = ask([python("size = open('outputs/log.txt', 'a').write('row')"), answer("{{ size }}")])
    assert (result.verdict, (project / "outputs/log.txt").read_text()) == ("reproduced", "mine\nrow")
