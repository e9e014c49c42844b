from pathlib import Path

import modelnb
from support import answer, ask, cells, python, roles, write_notebook

SUM = python("total = df.amount.sum()")
TOTAL = answer("{{ total }}")


def test_a_failed_proof_goes_back_to_the_model_once(sales):
    unsteady = python("import os\ntotal = os.urandom(8).hex()\nprint(total)")
    result, notebook, told = ask([unsteady, TOTAL, SUM, TOTAL], data=sales)
    assert (result.answer, result.verdict, result.usage.calls) == ("143.5", "reproduced", 4)
    assert "nondeterminism" in told[5] and roles(notebook)[-3:] == ["attempt", "step", "answer"]
    assert [turn.answer for turn in notebook.metadata.modelnb.turns] == ["143.5"]
    result, _, _ = ask([unsteady, TOTAL] * 2, output="b.ipynb")
    assert result.verdict == "differs"


def test_a_users_unsteady_cell_is_not_the_models_to_mend(project):
    write_notebook("report.ipynb", "import os; print(os.urandom(8).hex())")
    assert ask([python("total = 1 + 1"), TOTAL])[0].verdict == "differs"


def test_an_assumption_stops_a_rerun_on_data_that_breaks_it(sales):
    step = python("assert (df.amount > 0).all(), 'amounts must be positive'\ntotal = df.amount.sum()")
    _, _, told = ask([step, TOTAL], data=sales)
    assert "`assert` lines" in told[0]
    Path(sales).write_text(Path(sales).read_text().replace("99", "-99"))
    result = modelnb.replay("report.ipynb")
    assert result.verdict == "failed" and "amounts must be positive" in result.describe()


def test_a_repair_keeps_the_steps_that_do_not_rest_on_the_wrong_one(shared):
    steps = ["a = 1 + 1", "import os\nnoise = os.urandom(8).hex()\nnoise", "size = len(noise)", "b = a * 2\nb"]
    with shared.turn(proof="auto", users_kernel=True) as submit:
        for step in steps:
            submit("python", step)
        observation = submit("answer", "{{ b }}")
        assert observation.kind == "unproved" and "size = len(noise)" in observation.text
        assert submit("python", "print(b, 'noise' in globals())").text == "4 False"
        assert submit("answer", "{{ b }}").kind == "ended"
    assert [cell.source for cell in cells(shared.notebook, "step")][:2] == [steps[0], steps[3]]
    assert (shared.door.state.result.verdict, len(cells(shared.notebook, "attempt"))) == ("reproduced", 2)
