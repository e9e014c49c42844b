"""Revising steps, parameters and answers: the kernel and the notebook end up as after a clean run."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell, new_output

import modelnb
from doors import replacing
from kernels import kernel
from modelnb.agent import replies
from modelnb.agent.modes import tools
from modelnb.cli import main
from modelnb.model import Reply, ToolCall
from modelnb.notebook.cells import ours
from modelnb.notebook.expand import expand
from modelnb.notebook.questions import TURN_TYPE
from modelnb.turn.actions import Action
from modelnb.turn.events import Revised
from modelnb.turn.turn import undo_turn
from scripted import ScriptedModel
from support import SALES, answer, ask, cells, fence, python, read, roles, shown, write_notebook

BOTH_KERNELS = pytest.mark.parametrize("users_kernel", [False, True])


def add(submit, *sources, **more):
    return [submit("python", source, **more).outcome.cell["id"] for source in sources]


def value(shared, expression):
    return shown(shared.run(shared.live.kernel.run(expression, counted=False)).outputs)


def ran_last(shared):
    return [cell["source"] for cell in [each for each in shared.door.events if isinstance(each, Revised)][-1].ran]


def code(notebook):
    return [(cell.id, cell.source, cell.outputs) for cell in notebook.cells[1:] if cell.cell_type == "code"]


def test_new_code_starts_from_the_state_above_its_cell_and_leaves_other_steps_alone(shared):
    steps = ["import math\nrows = [1, 2, 3, 4]", "slow = math.sqrt(sum(rows))\ni = 0"]
    steps += ["import math\nrows = rows[1:]\nonly_old = 1\ni = 1", "total = sum(rows)", "i = math.floor(2.5)"]
    with shared.turn() as submit:
        ids = add(submit, *steps)
        told = submit("python", new := "import math\nrows = rows[2:]\ni = 5", ids[2])
        assert ran_last(shared) == [steps[0], new, steps[3]]
        assert value(shared, "total, i, 'only_old' in dir(), slow > 3") == "(7, 2, False, True)"
    (folded,) = cells(shared.notebook, "attempt")
    assert steps[2] in folded.source and ours(folded)["replaced_by"] == told.outcome.cell["id"]
    assert [cell.source for cell in cells(shared.notebook, "step")] == [*steps[:2], new, *steps[3:]]


def test_a_fitted_model_is_not_fitted_again_for_another_use_of_it(shared):
    fit = "class Model:\n    def cdf(self, x):\n        return x / self.top\nmodel = Model()\nmodel.top = len(df)"
    shared.ask([python(fit), python("p = model.cdf(10)"), answer("It is {{ p }}.")], data="sales.csv")
    shared.ask([replacing(2, "python", "p = model.cdf(20)"), answer("Done.")], follows=True)
    assert [source[:11] for source in ran_last(shared)] == ["p = model.c", "show_answer"]


@pytest.mark.parametrize(
    ("old", "new", "cold"), [("b = []", "b = a", "([1, 2], 2)"), ("b = a", "b = []", "([1, 2], 0)")]
)
def test_a_later_change_in_place_follows_an_alias_that_a_revision_makes_or_removes(shared, old, new, cold):
    with shared.turn() as submit:
        ids = add(submit, "a = [1]", old, "a += [2]", "count = len(b)")
        submit("python", new, ids[1])
        assert value(shared, "a, count") == cold


def test_a_change_in_place_through_an_alias_is_not_made_twice(shared):
    with shared.turn() as submit:
        ids = add(submit, "a = [1]", "b = a", "b.append(2)", "total = sum(a)")
        submit("python", "b.append(10)", ids[2])
        assert value(shared, "a, total, a is b") == "([1, 10], 11, True)"


@pytest.mark.parametrize(
    "steps, new, cold",
    [
        (["a = 1", "is_on = True", "if is_on:\n    a = 2", "b = a"], "is_on = False", "(1, 1)"),
        (["a = 1", "is_on = False", "if is_on:\n    a = 2", "b = a", "a = 9"], "is_on = True", "(9, 2)"),
        (["a = 1", "b = 0", "later = 3"], "b = 'later' in globals()", "(1, False)"),
    ],
)
def test_a_cell_that_takes_another_branch_gives_what_a_cold_run_gives(shared, steps, new, cold):
    with shared.turn(users_kernel=True) as submit:
        submit("python", new, add(submit, *steps)[1])
        assert value(shared, "a, b") == cold


def test_the_folder_and_the_environment_keep_nothing_of_the_old_code(shared):
    old, look = (
        "os.chdir('outputs')\nos.environ['REGION'] = 'north'",
        "os.path.exists('sales.csv'), os.getenv('REGION')",
    )
    with shared.turn(users_kernel=True) as submit:
        ids = add(submit, "import os", old, f"seen = {look}")
        assert submit("python", "1 / 0", ids[1]).kind == "revision-failed"
        assert value(shared, look) == "(False, 'north')"
        submit("python", "unused = 1", ids[1])
        assert value(shared, "seen") == "(True, None)"


def test_new_code_cannot_use_an_import_of_a_later_cell(shared):
    with shared.turn() as submit:
        ids = add(submit, "a = 1", "import math\nb = math.pi")
        told = submit("python", "a = math.floor(2.5)", ids[0])
        assert told.kind == "revision-failed" and "NameError" in told.text
        assert value(shared, "a, math.floor(b)") == "(1, 3)"


def test_a_shell_step_is_replaced_twice_and_its_file_is_not_added_to(shared):
    with shared.turn(users_kernel=True) as submit:
        id = submit("bash", "echo 1 >> outputs/a.txt").outcome.cell["id"]
        add(submit, "text = open('outputs/a.txt').read()")
        id = submit("bash", "echo 2 >> outputs/a.txt", id).outcome.cell["id"]
        assert submit("bash", "echo 3 >> outputs/a.txt; false", id).kind == "revision-failed"
        assert (shared.folder / "outputs/a.txt").read_text() == "2\n"
        submit("bash", "echo 4 >> outputs/a.txt", id)
        assert value(shared, "text.split()") == "['4']"


def test_random_draws_are_those_of_a_cold_run(shared):
    first, new, last = "import random\na = random.random()", "b = random.sample(range(99), 9)", "c = random.random()"
    with shared.turn() as submit:
        add(submit, first, new, last)
        cold = value(shared, "a, b, c")
    with shared.turn() as submit:
        submit("python", new, add(submit, first, "b = random.random()", last)[1])
        assert value(shared, "a, b, c") == cold


APPEND = "with open('outputs/log.txt', 'a') as file:\n    file.write(str(n))"


def test_files_are_those_of_a_cold_run(shared):
    with shared.turn() as submit:
        ids = add(submit, "n = 1\nopen('outputs/old.txt', 'w').close()", APPEND)
        submit("python", "n = 2", ids[0])
    assert {path.name: path.read_text() for path in shared.folder.glob("outputs/*")} == {"log.txt": "2"}


@BOTH_KERNELS
@pytest.mark.parametrize("first", ["n = 1", "n = eval('1')"])
def test_all_is_undone_if_a_dependent_cell_fails(shared, users_kernel, first):
    with shared.turn(users_kernel=users_kernel) as submit:
        ids = add(submit, first, APPEND, "share = 1 / n\nshare")
        before = code(shared.notebook)
        told = submit("python", "n = 0\nextra = 1", ids[0])
        assert told.kind == "revision-failed" and ids[2] in told.text and "ZeroDivisionError" in told.text
        assert value(shared, "n, share, 'extra' in dir()") == "(1, 1.0, False)"
        assert code(shared.notebook) == before
    assert (shared.folder / "outputs/log.txt").read_text() == "1"


def test_an_interrupted_revision_changes_nothing(shared):
    wait = "import time\nif n == 2:\n    open('outputs/waiting', 'w').close()\n    time.sleep(600)"
    with shared.turn(users_kernel=True) as submit:
        ids = add(submit, "n = 1", APPEND, wait)
        before = code(shared.notebook)

        async def interrupt(task):
            while not (shared.folder / "outputs/waiting").exists():
                await asyncio.sleep(0.02)
            task.cancel()

        async def revise(turn):
            watcher = asyncio.create_task(interrupt(asyncio.current_task()))
            try:
                await turn
            finally:
                watcher.cancel()

        run, shared.run = shared.run, lambda turn: run(revise(turn))
        try:
            with pytest.raises(asyncio.CancelledError):
                submit("python", "n = 2", ids[0])
        finally:
            shared.run = run
        assert value(shared, "n") == "1" and code(shared.notebook) == before
    assert {path.name: path.read_text() for path in shared.folder.glob("outputs/*")} == {"log.txt": "1"}


def test_a_step_is_retracted_only_if_nothing_needs_it(shared):
    with shared.turn() as submit:
        ids = add(submit, "a = 1", "b = a + 1", "c = 3")
        assert f"Cell {ids[1]} still needs it, since it reads `a`" in submit("retract", ids[0]).text
        assert submit("retract", f"{ids[0]}\n{ids[1]}").kind == "revised"
        assert value(shared, "{'a', 'b', 'c'} & set(dir())") == "{'c'}"
        assert "has been retracted" in submit("python", "a = 2", ids[0]).text
    assert [cell.source for cell in cells(shared.notebook, "step")] == ["c = 3"]


def test_cells_that_cannot_be_revised_are_refused_by_name(shared):
    with shared.turn(data="sales.csv", max_steps=30) as submit:
        ids = {role: cell.id for cell, role in zip(shared.notebook.cells, roles(shared.notebook), strict=True)}
        for (kind, text, replaces), why in {
            ("python", "a = 1", ids["header"]): "is the header",
            ("python", "a = 1", ids["parameters"]): "`parameters replace`",
            ("python", "a = 1", ids["expectations"]): "only the user may change",
            ("python", "a = 1", ids["question"]): "is text",
            ("python", "a = 1", "nowhere"): "There is no cell nowhere",
            ("python", "a = 1", ""): "Name the cell",
            ("answer", "Yes.", ids["loader"]): "only code can replace",
            ("retract", ids["loader"], None): "is a loader",
            ("parameters", "other = 1", None): "no parameter `other`",
            ("parameters", "data_path = 'gone.csv'", None): "gone.csv",
            ("parameters", "data_path = 'sales.csv'", None): "these values already",
        }.items():
            told = submit(kind, text, replaces)
            assert told.kind == "refused" and why in told.text


@pytest.mark.parametrize("approve, total", [(None, "2"), (lambda code: False, "2"), (lambda code: "n = 7", "14")])
def test_a_cell_of_the_users_changes_only_with_their_approval(shared, approve, total):
    with shared.turn(cells=["n = 1"], approve=approve) as submit:
        add(submit, "total = 2 * n")
        submit("python", "n = 5", shared.notebook.cells[2].id)
        assert value(shared, "total") == total


def test_a_step_that_the_user_has_edited_is_theirs(shared):
    with shared.turn() as submit:
        (id,) = add(submit, "n = 1")
    next(cell for cell in shared.door.notebook["cells"] if cell["id"] == id)["source"] = "n = 1  # checked"
    with shared.turn(follows=True) as submit:
        assert "nobody to ask" in submit("python", "n = 2", id).text


def test_a_query_keeps_the_name_of_its_result(shared):
    with shared.turn(data="sales.csv") as submit:
        id = submit("sql", "select sum(amount) as total from df").outcome.cell["id"]
        add(submit, "total = float(result['total'][0])")
        submit("sql", "select max(amount) as total from df", id)
        assert value(shared, "total") == "99.0"


def test_another_data_file_must_meet_the_expectations(shared):
    (shared.folder / "later.csv").write_text(SALES + "APAC,Books,1\n")
    (shared.folder / "other.csv").write_text(SALES.replace("amount", "price"))
    with shared.turn(data="sales.csv") as submit:
        add(submit, "total = df['amount'].sum()")
        submit("answer", "It is {{ total }}.")
    with shared.turn(follows=True) as submit:
        assert submit("parameters", "data_path = 'other.csv'").kind == "revision-failed"
        assert shared.notebook.cells[1].source.endswith('"sales.csv"')
        assert "It is 144.5" in submit("parameters", "data_path = 'later.csv'").revision


FIRST = [
    fence("parameters", "start_year = 1990")
    + "\n"
    + python("years = [y for y in range(1985, 2001) if y >= start_year]"),
    answer("There are {{ len(years) }} years. {% claim len(years) > 9 %}That is over a decade.{% endclaim %}"),
]
CHANGE = fence("parameters replace", "start_year = 1995")
REWORD = replacing(1, "answer", "There are {{ len(years) }} years since {{ start_year }}.")


def test_a_new_answer_goes_back_while_an_earlier_one_is_false(shared):
    shared.ask(FIRST)
    result, _, told = shared.ask([CHANGE, *[answer("Now {{ len(years) }}.")] * 2], follows=True)
    assert "There are 6 years" in told[-3] and "reword them" in told[-3] and "made a claim false" in told[-1]
    assert result.false_claims == ["That is over a decade."] and not result.is_good


def test_a_number_that_a_revision_only_types_is_marked_in_the_earlier_answer(shared):
    shared.ask([python("total = sum(range(9))"), answer("It is {{ total }}.")])
    result, notebook, _ = shared.ask([replacing(0, "python", "total = 48213"), answer("Done.")], follows=True)
    assert shown(cells(notebook, "answer")[0].outputs).endswith("Not computed by this notebook: 48213")
    assert result.unsupported_numbers == ["48213"]


def test_undo_brings_back_the_revised_cells_and_their_variables(shared):
    before = shared.ask(FIRST, users_kernel=True)[1]
    shared.ask([CHANGE, REWORD], follows=True, users_kernel=True)
    shared.run(undo_turn(shared.door))
    shared.door.edit(*shared.door.revisions_undone())
    assert shared.notebook.cells[1 : len(before.cells)] == before.cells[1:]
    assert value(shared, "start_year, len(years)") == "(1990, 11)"


def test_under_privacy_schema_a_revision_shows_no_value_and_no_earlier_code(shared):
    steps = [python("top = df['region'].max()"), python("assert top == 'EMEA', top\nsize = len(top)")]
    shared.ask([*steps, answer("It is {{ top }}, of {{ size }} letters.")], data="sales.csv")
    revisions = [replacing(1, "python", f"top = df['region'].{each}") for each in ("min()", "iloc[0]")]
    told = shared.ask([*revisions, answer("Done.")], follows=True, privacy="schema")[2]
    assert "AssertionError" in told[-3] and "is replaced by" in told[-1]
    assert not re.search("EMEA|APAC", "\n".join(told[1:]))


def test_under_privacy_schema_a_refused_retraction_names_no_file(shared):
    with shared.turn() as submit:
        ids = add(submit, "open('outputs/EMEA.txt', 'w').close()", "text = open('outputs/EMEA.txt').read()")
    with shared.turn(follows=True, privacy="schema") as submit:
        told = submit("retract", ids[0]).text
    assert "reads a file" in told and "EMEA" not in told


def test_each_command_takes_the_new_code_for_the_notebooks(project, capsys):
    ask([python("total = sum(range(5))  # old code"), answer("It is {{ total }}.")], proof="never")
    Path("first.ipynb").write_bytes(Path("report.ipynb").read_bytes())
    revision = [replacing(0, "python", "total = sum(range(9))  # new code"), answer("Now {{ total }}.")]
    ask(revision, "Count up to 8")
    saved = Path("report.ipynb").read_bytes()
    assert not modelnb.record("report.ipynb", in_place=True).changed and Path("report.ipynb").read_bytes() == saved
    assert ("total", 10, 36) in [
        (each.expression, each.old, each.new) for each in modelnb.diff("first.ipynb", "report.ipynb").fields
    ]
    modelnb.report("report.ipynb", output="page.html")
    page = Path("page.html").read_text()
    assert "new code" in page and "old code" not in page and "It is 36." in page
    assert main(["export", "report.ipynb", "--bundle"]) == 0
    assert modelnb.replay("report.zip").verdict == "reproduced"
    capsys.readouterr()
    assert main(["export", "report.ipynb", "--training"]) == 0
    exported = capsys.readouterr()
    assert "Turn 1 is left out" in exported.err
    assert [each["content"] for each in json.loads(exported.out)["messages"] if each.get("weight")][1:] == revision[1:]
    prompt = ask([answer("It is still {{ total }}.")], "And now?", proof="never")[2][1]
    assert "new code" in prompt and "old code" not in prompt and "It is 10" not in prompt


def test_another_start_year_leaves_one_parameter_and_one_answer(project):
    ask(FIRST, "How many years since 1990?")
    Path("first.ipynb").write_bytes(Path("report.ipynb").read_bytes())
    result, notebook, _ = ask([CHANGE, REWORD], "Use 1995 as the start year instead")
    text = "There are 6 years since 1995."
    assert (result.status, result.verdict, result.answer, result.false_claims) == ("answered", "reproduced", text, [])
    assert notebook.cells[1].source.splitlines()[1:] == ["start_year = 1995"]
    assert [shown(cell.outputs) for cell in cells(notebook, "answer")] == [text]
    assert [turn.answer for turn in notebook.metadata.modelnb.turns] == [text, text]
    modelnb.report("report.ipynb", output="page.html")
    page = Path("page.html").read_text()
    assert page.index("follows a later request: Use 1995") < page.index(text)
    assert "No answer" not in page and "decade" not in page
    assert [(each.old, each.new) for each in modelnb.diff("first.ipynb", "report.ipynb").parameters] == [(1990, 1995)]


def test_in_a_new_kernel_a_revision_leaves_the_loader_and_other_steps_alone(project, sales):
    steps = [python("slow = len(df)"), python("total = df['amount'].sum()")]
    ask([*steps, answer("It is {{ total }}.")], data=[sales], proof="never")
    _, notebook, told = ask([replacing(2, "python", "total = df['amount'].max()"), answer("Done.")], proof="never")
    assert f"These cells ran again: {cells(notebook, 'answer')[0].id}.\n" in told[-1]


def test_a_revised_cell_that_fails_the_proof_can_be_replaced_once_more(project):
    ask([python("n = len('a')"), answer("It is {{ n }}.")], proof="never")
    unsteady = replacing(0, "python", "import os\nn = os.urandom(8).hex()\nprint(n)")
    result, notebook, told = ask([unsteady, answer("Done."), replacing(-1, "python", "n = len('ab')"), answer("Done.")])
    assert "which you can replace" in told[-3] and result.verdict == "reproduced"
    assert shown(cells(notebook, "answer")[0].outputs) == "It is 2."


def test_a_revision_of_an_inline_turn_is_expanded(project, monkeypatch):
    step = replacing(0, "python", "years = list(range(start_year, 1998))")
    asked = []
    with ScriptedModel([*FIRST, CHANGE, step, REWORD]) as model:
        monkeypatch.setenv("MODELNB_MODEL", "scripted")
        monkeypatch.setenv("MODELNB_BASE_URL", model.url)
        with kernel() as client:
            for number, question in enumerate(["How many?", "From 1995 to 1997 instead"]):
                source = f"%%ask --proof never\n{question}"
                messages = client.run(source, {"cellId": str(number)}).published
                turn = [data[TURN_TYPE] for each in messages if TURN_TYPE in (data := each["content"].get("data", {}))]
                asked.append(new_code_cell(source, outputs=[new_output("display_data", {TURN_TYPE: turn[-1]})]))
    write_notebook("report.ipynb", *asked)
    assert expand(Path("report.ipynb"), Path("report.ipynb"), ()).turns == 2
    notebook = read("report.ipynb")
    assert roles(notebook)[2:] == ["question", "plan", "attempt", "step", "attempt", "answer", "question", "plan"]
    assert shown(cells(notebook, "answer")[0].outputs) == "There are 3 years since 1995."
    assert modelnb.replay("report.ipynb").verdict == "reproduced"


@pytest.mark.parametrize(
    "label, action",
    [
        ("python replace=1a2b", Action("python", "x", replaces="1a2b")),
        ('answer replace="a-b_c"', Action("answer", "x", replaces="a-b_c")),
        ("sql shop replace=1a2b", Action("sql", "-- database: shop\nx", replaces="1a2b")),
        ("bash replace", Action("bash", "x", replaces="")),
        ("retract", Action("retract", "x")),
    ],
)
def test_the_fences_of_a_revision_are_read(label, action):
    assert replies.parse(fence(label, "x")).action == action


def test_a_function_call_can_revise():
    def parsed(name, **arguments):
        return replies.parse(
            tools.as_fences(Reply("", "tool_calls", calls=(ToolCall("1", name, json.dumps(arguments)),)))
        )

    assert parsed("python", code="x", replace="1a2b").action == Action("python", "x", replaces="1a2b")
    assert parsed("replace_parameters", lines="a = 1").changed_parameters == "a = 1"
    assert parsed("retract", cells="1a2b").action == Action("retract", "1a2b")
