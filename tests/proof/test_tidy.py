import json
from pathlib import Path

import pytest

import modelnb
from support import SALES, answer, ask, cells, command, python, read, roles, write_notebook

LOOK = "peek = df.head(2)\npeek"
CHECK = "assert (df['amount'] > 0).all()"
SAVE = "df.to_csv('outputs/copy.csv')"
TOTAL = "total = df['amount'].sum()\ntotal"


def test_a_tidy_copy_has_only_what_is_needed_and_reproduces(project):
    Path("sales.csv").write_text(SALES)
    steps = [
        ("A look.", LOOK),
        ("A mistake.", "df['nothing']"),
        ("A check.", CHECK),
        ("A file.", SAVE),
        ("Add.", TOTAL),
    ]
    replies = [f"{plan}\n{python(code)}" for plan, code in steps]
    _, notebook, _ = ask([*replies, answer("{{ total }} in all.")], data="sales.csv", proof="always")
    look, check, save, total = (cell.id for cell in cells(notebook, "step"))
    original = Path("report.ipynb").read_bytes()

    explained = json.loads(command("explain", "report.ipynb", "--json").stdout)
    (field,) = explained["fields"]
    assert (field["value"], field["files"], field["columns"]) == (143.5, ["sales.csv"], ["amount"])
    assert (field["cells"][-1], explained["unused"]) == (total, [look, check, save])
    assert "total = 143.5\n    cells: 2, 3, " in command("explain", "report.ipynb").stdout

    result = modelnb.tidy("report.ipynb", output="final.ipynb")
    copy = read("final.ipynb")
    assert [cell.source for cell in cells(copy, "step")] == [CHECK, SAVE, TOTAL]
    assert [cell.source for cell in cells(copy, "plan")] == ["A check.", "A file.", "Add."]
    assert {"question", "expectations"} <= set(roles(copy)) and "attempt" not in roles(copy)
    assert result.kept == {check: "it checks data that is used", save: "it writes outputs/copy.csv"}
    assert look in result.removed and "peek" not in cells(copy, "answer")[0].source
    assert (
        result.verdict == copy.metadata.modelnb.verdict.verdict == modelnb.replay("final.ipynb").verdict == "reproduced"
    )
    assert Path("report.ipynb").read_bytes() == original

    Path("sales.csv").write_text(SALES.replace("99", "98"))
    refused = command("tidy", "report.ipynb", "-o", "other.ipynb", "--json")
    assert (refused.returncode, json.loads(refused.stdout)["error"]["code"]) == (1, "not-reproduced")
    assert not Path("other.ipynb").exists()


def test_a_step_stays_if_the_clean_run_shows_that_the_graph_missed_it(project):
    # Nothing in the source says that `sorted` changes the list.
    steps = ["stack = [2, 1]", "sorted([1], key=stack.__delitem__)", "n = stack[-1]"]
    _, notebook, _ = ask([*map(python, [*steps, "other = 5"]), answer("{{ n }}")], proof="always")
    ids = [cell.id for cell in cells(notebook, "step")]
    original = Path("report.ipynb").read_bytes()
    assert ids[1] in modelnb.explain("report.ipynb").unused
    result = modelnb.tidy("report.ipynb", output="report.ipynb")
    assert "another result" in result.kept[ids[1]]
    assert read("report.ipynb").metadata.modelnb.turns[0].answer == "2"
    assert Path(result.notes[0].rpartition(" kept as ")[2]).read_bytes() == original


def test_a_step_stays_that_writes_a_file_again_although_it_changes_nothing_in_this_data(project):
    Path("sales.csv").write_text(SALES)
    steps = [SAVE, "df.dropna().to_csv('outputs/copy.csv')", TOTAL]
    ask([*map(python, [LOOK, *steps]), answer("{{ total }}")], data="sales.csv", proof="always")
    modelnb.tidy("report.ipynb", output="final.ipynb")
    assert [cell.source for cell in cells(read("final.ipynb"), "step")] == steps


def test_a_notebook_without_an_answer_is_refused(project):
    with pytest.raises(modelnb.InputError, match="has no answer"):
        modelnb.tidy(write_notebook("plain.ipynb", "x = 1"), output="out.ipynb")
