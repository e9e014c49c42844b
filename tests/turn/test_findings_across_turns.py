"""What later turns, their undoing and `expand` make of the findings of earlier answers."""

import copy

import papermill
import pytest
from nbformat.v4 import new_code_cell, new_output

from doors import JOINED, ORDERS, TOTAL, replacing
from modelnb.agent_door.caller import Caller
from modelnb.notebook import findings
from modelnb.notebook.carried_revisions import as_data as revised_data
from modelnb.notebook.cells import KERNELSPEC, ours
from modelnb.notebook.expand import expand_cells
from modelnb.notebook.questions import TURN_TYPE, as_data
from modelnb.turn.events import Auditing
from scripted import ScriptedModel
from support import answer, cells, fence, python, read, roles, write_notebook

MENDED = JOINED.replace("shops,", "shops.drop_duplicates('shop'),")
REASON = "A shop in two cities counts for both."
INTENDED = [python(f"{ORDERS}\n{JOINED}"), TOTAL, fence("intended", f"1:{REASON}")]
COUNT = answer("There are {{ len(orders) }} orders.")


def shown(notebook):
    """Return the turn of each findings cell, and whether it is about the notebook as it is."""
    return [(ours(cell)["turn"], findings.is_current(notebook, cell)) for cell in findings.cells_of(notebook)]


def expanded(before, door):
    """Return the notebook that `expand` makes of an inline turn with these cells."""
    own = [cell for cell in door.notebook["cells"] if ours(cell).get("turn") == door.state.number]
    data = as_data("%%ask\nQ", door.notebook, own) | revised_data(before, door.notebook, door.state.number)
    notebook = copy.deepcopy(before)
    notebook["cells"].append(new_code_cell("%%ask\nQ", outputs=[new_output("display_data", {TURN_TYPE: data})]))
    assert expand_cells(notebook, ()) == (1, {})
    return notebook


def test_an_answer_without_a_proof_is_audited_by_the_first_proof_that_covers_it(shared):
    shared.ask(INTENDED[:2])
    before = copy.deepcopy(shared.door.notebook)
    result, notebook, _ = shared.ask([COUNT], follows=True, proof="always")
    assert (result.verdict, shown(notebook)) == ("reproduced", [(1, True)])
    assert shown(expanded(before, shared.door)) == [(1, True)]
    assert roles(notebook)[-4:] == ["findings", "answer", "question", "answer"]


def test_a_revised_answer_is_audited_although_its_turn_has_no_answer(shared):
    shared.ask([python(ORDERS), python(MENDED), TOTAL], proof="always")
    replies = [replacing(-2, "python", JOINED), fence("ask", "Which year?")]
    result, notebook, _ = shared.ask(replies, follows=True, proof="always")
    assert (result.status, result.verdict, shown(notebook)) == ("needs-input", "reproduced", [(1, True)])


def test_a_reworded_answer_keeps_its_finding_and_a_mend_takes_it_out_until_it_is_undone(shared):
    shared.ask(INTENDED, proof="always")
    reworded = replacing(-1, "answer", "The total is {{ total }}.")
    _, notebook, _ = shared.ask([reworded], follows=True, proof="always")
    assert shown(notebook) == [(1, True)] and REASON in cells(notebook, "findings")[0].source
    before = copy.deepcopy(shared.door.notebook)
    replies = [replacing(-2, "python", f"{ORDERS}\n{MENDED}"), COUNT]
    _, notebook, _ = shared.ask(replies, follows=True, proof="always")
    assert shown(notebook) == shown(expanded(before, shared.door)) == []
    shared.door.edit(*shared.door.revisions_undone())
    assert findings.cells_of(shared.door.notebook) == findings.cells_of(before)
    assert shown(shared.door.notebook) == [(1, True)]


@pytest.mark.parametrize("last", [("stop", "No budget is left."), None])
def test_an_earlier_answer_keeps_its_finding_while_the_author_works_on_it(shared, last):
    _, notebook, _ = shared.ask(INTENDED[:2])
    with shared.turn(follows=True, proof="always") as submit:
        assert submit("answer", "The total is {{ total }}.", cells(notebook, "answer")[0].id).kind == "audited"
        submit("python", "print(shops)")
        if last:
            submit(*last)
            assert (shared.door.state.result.answer, len(shared.door.findings)) == ("The total is 87.", 1)
    assert shown(shared.door.notebook) == [(1, True)]


def test_the_engine_keeps_the_finding_of_the_first_of_two_questions(project, monkeypatch):
    write_notebook("in.ipynb", "%%ask\nTotal?", "%%ask\nHow many?", kernelspec=KERNELSPEC)
    with ScriptedModel([*INTENDED, COUNT]) as model:
        monkeypatch.setenv("MODELNB_MODEL", "scripted")
        monkeypatch.setenv("MODELNB_BASE_URL", model.url)
        papermill.execute_notebook("in.ipynb", "report.ipynb", engine_name="modelnb", progress_bar=False)
    assert shown(notebook := read("report.ipynb")) == [(1, True)] and REASON in cells(notebook, "findings")[0].source


def test_under_schema_a_line_of_progress_quotes_no_cell():
    caller, lines = Caller(), []
    caller.connect(lines.append)
    caller.show(Auditing("Trying another reading of cell 3 (1a2b3c4d, `ada = df[df.name == 'Ada']`)."))
    assert lines == ["Auditing."]
