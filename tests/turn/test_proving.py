import asyncio
import sys
from pathlib import Path

import modelnb
from modelnb import file_door
from modelnb.config import load_settings
from scripted import ScriptedModel
from support import answer, ask, cells, python, read, roles, write_notebook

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


def test_a_turn_that_meets_a_budget_before_the_first_reply_is_saved(project):
    with ScriptedModel([]) as model:
        result = modelnb.ask("Why?", model="scripted", base_url=model.url, max_tokens=10, proof="never")
    assert result.status == "limit" and "--max-tokens" in read(result.notebook).cells[-1].source


def test_a_notebook_whose_earlier_step_fails_now_is_proved_however_slow_it_is(sales, monkeypatch):
    ask([python("assert len(df) > 1\ntotal = df.amount.sum()"), TOTAL], data=sales)
    Path(sales).write_text("\n".join(Path(sales).read_text().splitlines()[:2]))
    monkeypatch.setattr("modelnb.proof.prove.MAX_AUTO_SECONDS", 0)
    assert ask([answer("{{ len(df) }}")])[0].verdict == "failed"


def test_a_turn_that_is_interrupted_before_the_earlier_cells_have_run_keeps_their_pins(sales, monkeypatch):
    _, before, _ = ask([SUM, TOTAL], data=sales, proof="never")

    async def interrupted(notebook):
        raise asyncio.CancelledError

    monkeypatch.setattr(sys.modules["modelnb.turn.turn"], "catch_up", interrupted)
    with ScriptedModel([]) as model:
        settings = load_settings(model="scripted", base_url=model.url)
        result = asyncio.run(file_door.ask("Why?", [], Path("report.ipynb"), settings))
    after = read("report.ipynb")
    assert result.status == "interrupted" and "pandas==" in before.cells[0].source
    assert after.cells[0].source == before.cells[0].source
    assert after.metadata.modelnb.cells == before.metadata.modelnb.cells
