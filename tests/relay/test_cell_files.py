"""The files that the user's own cells, Undo and Ask Again displace."""

from pathlib import Path

from displaced import kept_in
from kernels import kernel
from pages import Page
from scripted import Status
from support import answer, python, write_notebook

FILE = Path("outputs/summary.csv")


def writes(text):
    return f"with open('{FILE}', 'w') as file: file.write({text!r})"


def test_a_file_that_was_edited_by_hand_is_kept_when_a_cell_or_an_undo_replaces_it(model):
    with kernel() as client:
        assert client.run(writes("computed")).text == ""
        FILE.write_text("by hand")
        assert kept_in([client.run(writes("computed")).text]).read_text() == "by hand"
        assert client.run(writes("computed again")).text == ""

        FILE.write_text("before a death")
        assert client.run(writes("computed") + "\nimport os; os._exit(1)").status == "error"
        assert kept_in([client.run("pass").text]).read_text() == "before a death"

        model.replies += [python(writes("the turn's")), answer("It is written.")]
        client.run("%%ask\nWrite it.")
        FILE.write_text("after the turn")
        assert kept_in([client.run("%modelnb undo").text]).read_text() == "after the turn"
        assert FILE.read_text() == "computed"


def test_the_earlier_turns_file_comes_back_if_ask_again_is_cut_short(project, model):
    model.replies += [python(writes("first")), answer("It is written."), python(writes("second")), Status(401)]
    write_notebook("a.ipynb", "%%ask\nWrite it.")
    with kernel() as client:
        page = Page(client, project, "a.ipynb")
        page.ask(question := page.cell("%%ask"))
        request = client.send("%modelnb again", {"cellId": question["id"]}, silent=True)
        page.receive("turn", lambda turn: turn["state"] == "ended")
        client.finish(request)
        assert len(model.requests) == 4 and FILE.read_text() == "first"
