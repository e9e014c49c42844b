"""`ask` on a notebook file, with a kernel of its own."""

import asyncio
import json
import subprocess
import threading
from pathlib import Path

import pytest

import modelnb
from modelnb import file_door
from modelnb.config import load_settings
from modelnb.notebook import answer as answer_cells
from modelnb.proof import provenance
from modelnb.turn.events import Proving
from scripted import ScriptedModel, Status
from support import (
    BIN,
    answer,
    ask,
    cells,
    command,
    editing,
    fence,
    flags,
    python,
    read,
    roles,
    shown,
    wait_until,
    write_notebook,
)

DRAW = "import random, numpy as np\nprint(random.random(), np.random.rand(), np.random.default_rng().random())"


def test_a_turn_with_a_failed_step_replays_and_runs_on_a_stock_kernel(sales, each_tier):
    result, notebook, _ = ask(
        [
            "First the plan.\n" + python(f"df['amount'] *= 2\ndf.drop(0, inplace=True)\n{DRAW}\ndf['nope']"),
            python(f"{DRAW}\nprint(df.sample(2).index.tolist())\ntotal = df['amount'].sum()"),
            answer("The total is {{ total:,.2f }}."),
        ],
        data=sales,
        seed=7,
    )
    assert (result.status, result.answer, result.verdict) == ("answered", "The total is 143.50.", "reproduced")
    assert (result.steps, result.attempts, result.usage.calls, result.usage.total_tokens) == (1, 1, 3, 45)
    assert roles(notebook) == [
        "header",
        "parameters",
        "loader",
        "expectations",
        "question",
        "plan",
        "attempt",
        "step",
        "answer",
    ]
    assert [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"] == [1, 2, 3, 4, 5, 6]
    assert '"pandas==' in notebook.cells[0].source and "seed = 7" in notebook.cells[0].source
    assert [(file.path, file.access) for file in provenance.recorded(notebook)] == [("sales.csv", "read")]
    assert modelnb.replay("report.ipynb").verdict == "reproduced"

    with editing("report.ipynb") as copy:
        copy.cells[0].source = "import sys; sys.modules['modelnb'] = None\n" + copy.cells[0].source
    assert command("report.ipynb", "out.ipynb", "-k", "python3", program="papermill").returncode == 0
    for role in ("step", "answer"):
        assert shown(cells(read("out.ipynb"), role)[0].outputs) == shown(cells(notebook, role)[0].outputs)


def test_sql_and_bash_steps_and_parameters(sales):
    query = "select category, sum(amount) as total from df where region = $region group by 1 order by 2 desc"
    result, notebook, told = ask(
        [
            fence("parameters", "region = 'EMEA'") + "\n" + fence("sql", query + """ -- \\n \"\"\" '$other'"""),
            fence("sh", "wc -l < sales.csv > outputs/lines.txt; cat outputs/lines.txt"),
            answer("{{ result.category[0] }} in {{ region }}"),
        ],
        data=sales,
    )
    assert (result.answer, result.verdict) == ("Books in EMEA", "reproduced")
    assert "the DataFrame `result`" in told[3] and "<output>\n5\n</output>" in told[5]
    assert 'region = "EMEA"' in cells(notebook, "parameters")[0].source

    command("report.ipynb", "out.ipynb", "-k", "python3", "-p", "region", "APAC", program="papermill")
    text = shown(read("out.ipynb").cells[-1].outputs)
    assert text.startswith("Toys in APAC") and "not checked" not in text


def test_a_second_turn_sees_the_first_and_cannot_change_its_parameters(sales, project):
    first = [fence("parameters", "top = 1") + "\n" + python("total = df.amount.sum()"), answer("{{ total }}")]
    _, before, _ = ask(first, "The total?", data=sales, proof="never")
    (project / "costs.csv").write_text("category,cost\nToys,1\n")
    second = [fence("parameters", "top = 2") + "\n" + python("1"), answer("{{ total - df_costs.cost[0] }}")]
    result, after, told = ask(second, "And the rest?", data=[sales, "costs.csv"])
    assert (result.answer, result.verdict) == ("142.5", "reproduced")
    assert "Earlier question: The total?" in told[1] and "`top` is set already and can't change" in told[3]
    assert [cell.id for cell in after.cells[: len(before.cells)]] == [cell.id for cell in before.cells]
    assert roles(after)[len(before.cells) :] == ["loader", "expectations", "question", "attempt", "answer"]
    assert [(turn.turn, turn.answer) for turn in after.metadata.modelnb.turns] == [(1, "143.5"), (2, "142.5")]


def test_a_users_notebook_keeps_its_cells_and_its_failure_is_not_sent(project):
    write_notebook("report.ipynb", "x = 20", "raise ValueError('pri' + 'vate')")
    result, notebook, told = ask([answer("{{ x + 1 }}")])
    assert (result.answer, result.verdict) == ("21", "failed") and "cell 4" in result.reason
    assert "hidden-state" not in result.causes
    assert roles(notebook)[:4] == ["header", "parameters", None, None] and "private" not in "".join(told)


def test_after_a_death_the_variables_come_back(project):
    result, notebook, told = ask([python("x = 2 + 3"), python("import os; os._exit(9)"), answer("{{ x }}")])
    assert "exited with code 9" in told[5] and "exited with code 9" in cells(notebook, "attempt")[0].source
    assert (result.answer, result.verdict) == ("5", "reproduced")


def test_with_a_grant_code_needs_approval_and_the_secret_is_masked(project, monkeypatch):
    monkeypatch.setenv("TOKEN", "canary-token")
    monkeypatch.setenv("MODELNB_SANDBOX_ENV", "TOKEN")
    code = "import os; open('outputs/ran', 'w').close(); print(os.environ['TOKEN'])"
    result, _, told = ask([python(code), answer("{{ open('outputs/ran', 'w') }}"), "I can't."], proof="never")
    assert "nobody to ask" in told[3] and "nobody to ask" in told[5] and not (project / "outputs/ran").exists()

    asked = []
    replies = [python("print(1)"), python(code), "Done."]
    result, notebook, told = ask(replies, approve=lambda text: asked.append(text) or text == code)
    assert asked == ["print(1)", code] and "did not approve" in told[3] and "[masked TOKEN]" in told[5]
    assert result.verdict == "reproduced" and "canary-token" not in json.dumps([notebook, told])


def test_a_skipped_proof_still_pins_and_a_granted_network_skips_none(project, monkeypatch):
    monkeypatch.setenv("MODELNB_SANDBOX_NETWORK", "1")
    result, notebook, _ = ask(["Nothing to do."], proof="never")
    assert result.verdict == "unverified" and "turned off" in notebook.metadata.modelnb.verdict.reason
    assert '"ipykernel==' in notebook.cells[0].source
    assert ask(["Again."])[0].verdict == "reproduced"


def test_what_is_saved_holds_no_script_or_remote_image(project):
    html = "from IPython.display import HTML\nHTML('<b>ok</b><scr' + 'ipt>1</script>')"
    image = "![x](http://127.0.0.1:1/x.png)"
    result, notebook, _ = ask([f"{image}\n" + python(html), answer(image)])
    assert "<script" not in cells(notebook, "step")[0].outputs[0].data["text/html"]
    assert image not in json.dumps(notebook.cells) and result.verdict == "reproduced"


def test_files_end_as_a_clean_run_writes_them(project):
    write = "f = open('outputs/a.txt', 'w'); f.write({!r})"
    ask([python(write.format("good")), python(write.format("bad!!") + "; f.close(); 1 / 0"), "Done."])
    assert (project / "outputs/a.txt").read_text() == "good"


def test_a_follow_up_does_not_see_the_file_of_a_cell_that_the_user_has_edited(project):
    monthly = fence("parameters", "month = 'may'") + "\n" + python("open(f'outputs/{month}.txt', 'w').close()")
    ask([monthly, python("open('outputs/flag.txt', 'w').close()"), answer("Done.")])
    with editing("report.ipynb") as notebook:
        cells(notebook, "parameters")[0].source = "month = 'june'"
        cells(notebook, "step")[1].source = "pass"
    result, *_ = ask([python("import os\nis_there = os.path.exists('outputs/flag.txt')"), answer("{{ is_there }}")])
    assert (result.answer, result.verdict) == ("False", "reproduced")
    assert "no longer write outputs/flag.txt" in " ".join(result.notes)
    assert sorted(path.name for path in (project / "outputs").iterdir()) == ["june.txt", "may.txt"]


def test_an_earlier_answer_follows_a_parameter_once_a_revision_or_an_edit_uses_it(project):
    def ignored():
        return answer_cells.options_in(cells(read("report.ipynb"), "answer")[0].source).get("ignores")

    first = fence("parameters", "rate = 2") + "\n" + python("total = sum(range(5))")
    _, notebook, _ = ask([first, answer("{{ total }}")], proof="always")
    assert ignored() == {"rate": 2}
    ask([fence(f"python replace={cells(notebook, 'step')[0].id}", "total = sum(range(5)) * rate"), answer("Done.")])
    assert not ignored()
    with editing("report.ipynb") as notebook:
        cells(notebook, "step")[0].source = "total = sum(range(6))"
    ask([answer("Done.")])
    assert ignored() == {"rate": 2}


def test_a_turn_on_changed_data_marks_what_is_stale(project):
    (project / "n.txt").write_text("44")
    ask([python("n = int(open('n.txt').read()); n"), answer("It is 44, or {{ n }}.")], proof="never")
    (project / "n.txt").write_text("55")
    result, notebook, _ = ask(["Unknown."], proof="never")
    assert notebook.metadata.modelnb.turns[0].answer == "It is 44, or 55. [not checked for this data]"
    assert result.unchecked_claims == ["It is 44, or 55."] and roles(notebook)[4:6] == ["answer", "question"]


def test_a_turn_that_fails_is_pinned_and_keeps_the_earlier_record(project):
    (project / "n.txt").write_text("a")
    ask([python("len(open('n.txt').read())"), "One."])
    with pytest.raises(modelnb.UnavailableError):
        ask([python("import jinja2"), Status(401)])
    assert '"jinja2==' in read("report.ipynb").cells[0].source
    (project / "n.txt").write_text("b")
    assert modelnb.replay("report.ipynb").causes == ["data"]


def test_state_that_no_undo_can_see_fails_the_proof_plainly(project):
    hidden = python("import string; string.digits = 'changed'; 1 / 0")
    result, notebook, _ = ask([hidden, python("import string; n = string.digits; n"), answer("{{ n }}"), Status(401)])
    assert (result.answer, result.verdict, result.causes) == ("changed", "differs", ["hidden-state"])
    assert notebook.cells[-2].source.startswith("**Not reproduced.**")
    assert notebook.metadata.modelnb.verdict.verdict == "differs"
    # The next turn starts from a clean run, and the notice goes.
    result, notebook, _ = ask([answer("{{ n }}")])
    assert (result.answer, result.verdict) == ("0123456789", "reproduced")
    assert "Not reproduced" not in json.dumps(notebook)


def test_after_an_earlier_step_has_failed_the_model_sees_that_and_the_last_good_record_stays(project):
    Path("n.txt").write_text("44")
    step = python("n = int(open('n.txt').read())\nassert n > 0, 'n must be positive'\nprint('n is', n)")
    _, before, _ = ask([step, answer("{{ n }}")])
    Path("n.txt").write_text("-1")
    result, after, told = ask(["Sorry."], "And now?")
    assert "AssertionError: n must be positive" in told[1] and "44" not in told[1]
    assert (result.verdict, result.causes) == ("failed", ["data"])
    assert provenance.recorded(after) == provenance.recorded(before) and after.cells[0] == before.cells[0]
    assert modelnb.replay("report.ipynb", recorded_data=True).verdict == "reproduced"
    assert command("export", "report.ipynb", "--bundle").returncode == 0


def test_two_questions_to_one_file_take_turns(project):
    go = threading.Event()

    def held_back(request):
        assert go.wait(60)
        return answer("{{ x }}")

    def start(model):
        arguments = [BIN / "modelnb", "ask", "?", "-o", "a.ipynb", "--json", *flags(model)]
        return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    replies = [python("x = 1 + 1"), held_back, python("x += 1"), answer("{{ x }}")]
    with ScriptedModel(replies) as model, start(model) as first:
        wait_until(lambda: len(model.requests) == 2)
        with start(model) as second:
            assert "Waiting" in second.stderr.readline()
            go.set()
            results = [json.loads(each.communicate(timeout=120)[0]) for each in (first, second)]
    assert [(each["answer"], each["verdict"]) for each in results] == [("2", "reproduced"), ("3", "reproduced")]
    assert [turn.turn for turn in read("a.ipynb").metadata.modelnb.turns] == [1, 2]
    assert modelnb.replay("a.ipynb").verdict == "reproduced"


def test_an_older_copy_that_an_editor_saves_loses_no_step_and_the_verdict_covers_the_saved_file(project):
    older = write_notebook("report.ipynb", "x = 20").read_text()

    def save_older_copy(request):
        Path("report.ipynb").write_text(older)
        return answer("{{ y }}")

    result, notebook, _ = ask([python("y = x + 1"), save_older_copy])
    assert roles(notebook) == ["header", "parameters", None, "question", "step", "answer"]
    assert (result.answer, result.verdict) == ("21", "reproduced")

    def change_a_cell(request):
        with editing("report.ipynb") as edited:
            edited.cells[2].source = "x = 30"
        return "Done."

    result, notebook, _ = ask([change_a_cell])
    assert (notebook.cells[2].source, result.verdict) == ("x = 30", "differs")


def test_a_save_during_the_proof_is_proved_too(project):
    def edit_once(event):
        if isinstance(event, Proving) and read("a.ipynb").cells[2].source == "x = 20":
            with editing("a.ipynb") as edited:
                edited.cells[2].source = "x = 30"

    write_notebook("a.ipynb", "x = 20")
    with ScriptedModel([answer("{{ x }}"), Status(401)]) as model:
        settings = load_settings(model="m", base_url=model.url)
        result = asyncio.run(file_door.ask("?", [], Path("a.ipynb"), settings, edit_once))
    assert result.verdict == read("a.ipynb").metadata.modelnb.verdict.verdict == "differs"
