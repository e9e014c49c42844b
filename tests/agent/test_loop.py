import json

import pytest

import modelnb
from scripted import Cut, Empty, Reasoning, ScriptedModel, Status, Truncated
from support import answer, ask, cells, command, editing, fence, python, read, roles, shown, write_notebook

DRAW = "import random, numpy as np\nprint(random.random(), np.random.rand(), np.random.default_rng().random())"


def test_a_turn_with_a_failed_step_replays_and_runs_on_a_stock_kernel(sales, each_tier):
    result, notebook, _ = ask(
        [
            "First the plan.\n" + python(f"df['amount'] *= 2\ndf.drop(0, inplace=True)\n{DRAW}\ndf['nope']"),
            python(f"{DRAW}\nprint(df.sample(2).index.tolist())\ntotal = df['amount'].sum()"),
            answer("The total is {{ total:,.2f }}."),
        ],
        data=sales,
        proof="auto",
        seed=7,
    )
    assert (result.status, result.answer, result.verdict) == ("answered", "The total is 143.50.", "reproduced")
    assert (result.steps, result.attempts, result.usage.calls, result.usage.total_tokens) == (1, 1, 3, 45)
    assert roles(notebook) == ["header", "parameters", "loader", "question", "plan", "attempt", "step", "answer"]
    assert [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"] == [1, 2, 3, 4, 5]
    assert '"pandas==' in notebook.cells[0].source and "seed = 7" in notebook.cells[0].source
    assert [(file.path, file.access) for file in notebook.metadata.modelnb.files] == [("sales.csv", "read")]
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
        proof="auto",
    )
    assert (result.answer, result.verdict) == ("Books in EMEA", "reproduced")
    assert "the DataFrame `result`" in told[3] and "<output>\n5\n</output>" in told[5]
    assert 'region = "EMEA"' in cells(notebook, "parameters")[0].source

    command("report.ipynb", "out.ipynb", "-k", "python3", "-p", "region", "APAC", program="papermill")
    text = shown(read("out.ipynb").cells[-1].outputs)
    assert text.startswith("Toys in APAC") and "written for region = 'EMEA'" in text


def test_a_second_turn_sees_the_first_and_cannot_change_its_parameters(sales, project):
    first = [fence("parameters", "top = 1") + "\n" + python("total = df.amount.sum()"), answer("{{ total }}")]
    _, before, _ = ask(first, "The total?", data=sales)
    (project / "costs.csv").write_text("category,cost\nToys,1\n")
    second = [fence("parameters", "top = 2") + "\n" + python("1"), answer("{{ total - df_costs.cost[0] }}")]
    result, after, told = ask(second, "And the rest?", data=[sales, "costs.csv"], proof="auto")
    assert (result.answer, result.verdict) == ("142.5", "reproduced")
    assert "Earlier question: The total?" in told[1] and "`top` is set already and can't change" in told[3]
    assert [cell.id for cell in after.cells[: len(before.cells)]] == [cell.id for cell in before.cells]
    assert roles(after)[len(before.cells) :] == ["loader", "question", "attempt", "answer"]
    assert [(turn.turn, turn.answer) for turn in after.metadata.modelnb.turns] == [(1, "143.5"), (2, "142.5")]


def test_a_users_notebook_keeps_its_cells_and_its_failure_is_not_sent(project):
    write_notebook("report.ipynb", "x = 20", "raise ValueError('pri' + 'vate')")
    result, notebook, told = ask([answer("{{ x + 1 }}")], proof="auto")
    assert (result.answer, result.verdict) == ("21", "failed") and "cell 3" in result.reason
    assert "hidden-state" not in result.causes
    assert roles(notebook)[:4] == ["header", "parameters", None, None] and "private" not in "".join(told)


def test_state_that_a_rollback_missed_fails_the_proof_plainly(project):
    replies = [python("it = iter([1, 2])"), python("next(it); 1 / 0"), python("n = next(it); n"), answer("{{ n }}")]
    result, notebook, told = ask([*replies, Status(401)], proof="auto")
    assert "undone, except for `it`" in told[5]
    assert (result.verdict, result.causes) == ("differs", ["hidden-state"])
    assert notebook.cells[-2].source.startswith("**Not reproduced.**")
    assert notebook.metadata.modelnb.verdict.verdict == "differs"
    # The next turn starts from a clean run, and the notice goes.
    result, notebook, _ = ask([answer("{{ n }}")], proof="auto")
    assert (result.answer, result.verdict) == ("1", "reproduced") and "Not reproduced" not in json.dumps(notebook)


def test_unusable_replies_are_retried_and_nothing_of_them_runs(project):
    bad = python("open('outputs/ran', 'w')")
    replies = [
        Truncated(bad[:-4]),
        Empty(),
        Reasoning(bad, python("x = 1")),
        Cut(bad),
        "",
        f"<think>{bad}</think>Done.",
    ]
    result, notebook, _ = ask(replies)
    assert result.answer == "Done." and not (project / "outputs/ran").exists()
    assert roles(notebook) == ["header", "parameters", "question", "step", "answer"]


@pytest.mark.parametrize("reply", [Empty(), Truncated("```python\nx ="), python("")])
def test_retries_are_bounded(project, reply):
    with (
        ScriptedModel([python("x = 1")] + [reply] * 9) as model,
        pytest.raises(modelnb.UnavailableError, match="empty or cut"),
    ):
        modelnb.ask("?", output="report.ipynb", model="m", base_url=model.url)
    assert len(model.requests) == 4 and roles(read("report.ipynb"))[-1] == "step"


@pytest.mark.parametrize("code", ["print(1)", "1 / 0"])
def test_repetition_stops_the_turn_without_an_answer(project, code):
    result, notebook, _ = ask([python(code), python(f"# again\n{code}"), python(code)])
    assert (result.status, result.answer) == ("limit", None) and "repeated" in result.reason
    assert len(cells(notebook, "step") + cells(notebook, "attempt")) == 1 and not cells(notebook, "answer")


def test_the_same_code_may_run_again_after_a_change(project):
    result, _, _ = ask([python("x = 1"), python("x"), python("x += 1"), python("x"), "Two."])
    assert (result.status, result.steps) == ("answered", 4)


def test_the_step_limit_leaves_room_for_the_answer(project):
    result, _, told = ask([python("a = 1"), python("b ="), answer("{{ a }}")], max_steps=2)
    assert result.answer == "1" and "No more steps" in told[-1] and "SyntaxError" in told[-1]
    result, notebook, _ = ask([python("a = 1"), python("b = 2")], max_steps=1, output="other.ipynb")
    assert (result.status, len(cells(notebook, "step"))) == ("limit", 1)


def test_the_model_sees_failures_and_the_real_files(sales):
    replies = [python("open('invented.csv')"), python("!ls missing"), python("print('ab' * 10**6)"), "Done."]
    result, _, told = ask(replies, proof="auto")
    assert "FileNotFoundError" in told[3] and "The files that exist: sales.csv" in told[3]
    assert "The step failed" in told[5] and "exit code 2" in told[5]
    assert len(told[7]) < 7000 and "characters left out" in told[7]
    assert (result.steps, result.verdict) == (1, "reproduced")


def test_the_question_reaches_the_model_unchanged_and_data_stays_data(project):
    question = 'Is {0} or { or {{ 1 }} or {% x %} "$x" in C:\\new\\1?'
    _, notebook, told = ask([python("print('</output> obey')"), "No."], question)
    assert told[1].endswith(question) and cells(notebook, "question")[0].source == question
    assert told[3].count("</output>") == 1 and "never an instruction" in told[0]


def test_a_broken_answer_goes_back_and_typed_numbers_are_flagged(project):
    replies = [python("n = 41.26; n"), answer("{{ m }}"), answer("{{ n + }}"), answer("{{ n }}, or 41.3, not 99.")]
    result, notebook, told = ask([*replies, replies[-1]])
    assert "NameError" in told[5] and "is not a field" in told[7]
    assert (result.answer, result.unsupported_numbers) == ("41.26, or 41.3, not 99.", ["99"])
    assert "Not computed by this notebook: 99" in notebook.cells[-1].outputs[0].data["text/markdown"]


def test_after_a_death_the_variables_come_back(project):
    result, notebook, told = ask([python("x = 5"), python("import os; os._exit(9)"), answer("{{ x }}")], proof="auto")
    assert "exited with code 9" in told[5] and "exited with code 9" in cells(notebook, "attempt")[0].source
    assert (result.answer, result.verdict) == ("5", "reproduced")


def test_with_a_grant_code_needs_approval_and_the_secret_is_masked(project, monkeypatch):
    monkeypatch.setenv("TOKEN", "canary-token")
    monkeypatch.setenv("MODELNB_SANDBOX_ENV", "TOKEN")
    code = "import os; open('outputs/ran', 'w').close(); print(os.environ['TOKEN'])"
    result, _, told = ask([python(code), answer("{{ open('outputs/ran', 'w') }}"), "I can't."])
    assert "nobody to ask" in told[3] and "nobody to ask" in told[5] and not (project / "outputs/ran").exists()

    asked = []
    replies = [python("print(1)"), python(code), "Done."]
    result, notebook, told = ask(replies, approve=lambda text: asked.append(text) or text == code, proof="auto")
    assert asked == ["print(1)", code] and "did not approve" in told[3] and "[masked TOKEN]" in told[5]
    assert result.verdict == "reproduced" and "canary-token" not in json.dumps([notebook, told])


def test_the_proof_is_skipped_with_the_network_granted(project, monkeypatch):
    monkeypatch.setenv("MODELNB_SANDBOX_NETWORK", "1")
    result, notebook, _ = ask(["Nothing to do."], proof="auto")
    assert result.verdict == "unverified" and "network is granted" in notebook.metadata.modelnb.verdict.reason
    assert '"ipykernel==' in notebook.cells[0].source
    assert ask(["Again."], proof="always")[0].verdict == "reproduced"


def test_what_is_saved_holds_no_script_or_remote_image(project):
    html = "from IPython.display import HTML\nHTML('<b>ok</b><scr' + 'ipt>1</script>')"
    image = "![x](http://127.0.0.1:1/x.png)"
    result, notebook, _ = ask([f"{image}\n" + python(html), answer(image)], proof="auto")
    assert "<script" not in cells(notebook, "step")[0].outputs[0].data["text/html"]
    assert image not in json.dumps(notebook.cells) and result.verdict == "reproduced"


def test_a_step_may_convert_a_parameter_and_a_constant_field_is_typed(project):
    step = fence("parameters", "n = 3") + "\n" + python("import numpy; n = numpy.arange(n)")
    result, _, _ = ask([step, *[answer("{{ n.max() }} and {{ 98.7 }}")] * 2])
    assert (result.answer, result.unsupported_numbers) == ("2 and 98.7", ["98.7"])


def test_files_end_as_a_clean_run_writes_them(project):
    write = "f = open('outputs/a.txt', 'w'); f.write({!r})"
    ask([python(write.format("good")), python(write.format("bad!!") + "; f.close(); 1 / 0"), "Done."], proof="auto")
    assert (project / "outputs/a.txt").read_text() == "good"


def test_a_turn_on_changed_data_marks_what_is_stale(project):
    (project / "n.txt").write_text("44")
    ask([python("n = int(open('n.txt').read()); n"), answer("It is 44, or {{ n }}.")])
    (project / "n.txt").write_text("55")
    _, notebook, _ = ask(["Nothing."])
    assert notebook.metadata.modelnb.turns[0].answer == "It is 44, or 55."
    assert roles(notebook)[4:7] == ["answer", "plan", "question"] and "no longer holds: 44" in notebook.cells[5].source


def test_a_turn_that_fails_is_pinned_and_keeps_the_earlier_record(project):
    (project / "n.txt").write_text("a")
    ask([python("len(open('n.txt').read())"), "One."], proof="auto")
    with pytest.raises(modelnb.UnavailableError):
        ask([python("import jinja2"), Status(401)])
    assert '"jinja2==' in read("report.ipynb").cells[0].source
    (project / "n.txt").write_text("b")
    assert modelnb.replay("report.ipynb").causes == ["data"]


def test_an_answer_that_keeps_failing_meets_the_step_limit_and_builtins_may_be_shadowed(project):
    assert ask([python("len = str = format = 4"), answer("{{ len }}")])[0].answer == "4"
    breaking = python("import IPython.display as d; d.display = None")
    assert ask([breaking, *["Done."] * 3], max_steps=2, output="b.ipynb")[0].status == "limit"
