"""Each command's statuses, exit codes and keys, and the rules of a turn as an agent meets them."""

import json
from pathlib import Path

import modelnb
from agent_turns import NOTEBOOK, TOTAL, error_of, ok, own_holders, proved, send, steps, value
from support import cells, command, read

STEP_KEYS = {"status", "notebook", "cell", "output", "figures", "steps_left", "notes"}


def test_a_turn_on_the_command_line_and_its_revision(sales):
    code, opened = send("open", "-", "--data", sales, input="Which category sold best?")
    assert (code, opened["status"], opened["steps_left"]) == (0, "open", 20)
    assert set(opened) == {"status", "notebook", "output", "cells", "steps_left", "notes"}
    assert "'amount'" in opened["output"]
    assert [each["role"] for each in opened["cells"]] == ["loader"]
    assert send("open", "Which category sold best?", "--data", sales)[1]["cells"] == opened["cells"]

    code, failed = send("step", "df = df.head(1)\n1 / 0")
    assert (code, failed["status"], failed["cell"], set(failed)) == (1, "failed", None, STEP_KEYS)
    code, repeated = send("step", "df = df.head(1)\n1 / 0")
    assert (code, repeated["status"]) == (1, "refused")
    source = "totals = df[df.region == region].groupby('category').amount.sum()\nchart = totals.plot.bar()\ntotals"
    code, step = send("step", "-", "--plan", "Add up.", "--parameters", "region = 'EMEA'", input=source)
    assert (code, step["status"], step["steps_left"]) == (0, "ok", 17)
    assert Path(step["figures"][0]).read_bytes().startswith(b"\x89PNG")
    assert "143.5" in send("step", "select sum(amount) from df", "--kind", "sql")[1]["output"]
    assert "5 sales.csv" in send("step", "wc -l sales.csv", "--kind", "bash")[1]["output"]
    assert send("step", "exit 3", "--kind", "bash")[1]["status"] == "failed"

    code, back = send("answer", "It is 777.25.")
    assert (code, back["status"]) == (1, "sent-back")
    assert "777.25" in back["reason"]
    code, done = send("answer", "{{ totals.idxmax() }}, in {{ region }}.")
    assert (code, done["answer"], done["verdict"], done["steps"]) == (0, "Books, in EMEA.", "reproduced", 3)
    assert not own_holders()
    for arguments in (["trace"], ["explain"], ["report", "-o", "page.html"]):
        done = command(arguments[0], NOTEBOOK, *arguments[1:])
        assert done.returncode == 0, done.stderr
    assert "Books, in EMEA." in Path("page.html").read_text()
    assert "its author was a coding agent" in command("export", NOTEBOOK, "--training", "-o", "t.jsonl").stderr

    turn = modelnb.turn(NOTEBOOK)
    loader = turn.open("Use APAC instead.").cells[0]["id"]
    revised = ok(turn.step("region = 'APAC'", replace="parameters"))
    assert "Toys, in APAC." in revised.output
    assert loader not in revised.output
    assert proved(turn.answer("It now covers {{ region }}.")) == "It now covers APAC."


def test_bad_input_is_named_and_costs_no_step_or_kernel(turn):
    (holder,) = own_holders()
    assert error_of(turn.step, "  \n").code == "usage"
    assert error_of(turn.step, "x" * 200_001).code == "too-large"
    assert error_of(turn.step, "1", kind="rust").code == "usage"
    assert error_of(turn.step, "1", scratch=True, replace="abc").code == "usage"
    assert error_of(turn.wait).code == "usage"
    assert error_of(turn.open, " ").code == "usage"
    assert error_of(turn.open, 7).code == "usage"
    assert error_of(turn.open, "Another?", data="missing.csv").code == "data-missing"
    step = ok(turn.step(TOTAL))
    assert (step.steps_left, step.notes, own_holders()[0].pid) == (19, [], holder.pid)
    assert "There is no cell" in turn.step("1", replace="nothing").output

    whole = NOTEBOOK.read_bytes()
    NOTEBOOK.write_text("{")
    for _ in ("with its kernel", "in a new process"):
        assert "not a valid notebook" in error_of(turn.step, "total").message
    assert NOTEBOOK.read_text() == "{"
    NOTEBOOK.write_bytes(whole)
    assert value(turn, "total") == "3"

    done = command("turn", "step", "other.ipynb", "1", "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (2, "no-turn")
    assert not Path("other.ipynb").exists()


def test_the_step_limit_and_endings_without_an_answer(project):
    turn = modelnb.turn(NOTEBOOK)
    turn.open("First?", max_steps=1)
    assert ok(turn.step("a = 1")).steps_left == 0
    assert value(turn, "a") == "1"
    over = turn.step("b = 2")
    assert over.status == "refused"
    assert "ended as limit" in over.output
    assert error_of(turn.answer, "Late.").code == "no-turn"
    for kind, status in (("ask", "needs-input"), ("unanswerable", "unanswerable")):
        turn.open(f"And {kind}?")
        code, ended = send("answer", "Which year?", "--kind", kind)
        assert (code, ended["status"], ended["answer"]) == (1, status, None)
        assert "Which year?" in ended["reason"]
    assert steps() == ["a = 1"]
    assert modelnb.replay(NOTEBOOK).verdict == "reproduced"


def test_a_scratch_step_leaves_nothing(turn):
    ok(turn.step(f"import random\n{TOTAL}\nrows = [1]", parameters={"rate": 2}))
    draw, before = value(turn, "random.random()"), NOTEBOOK.read_bytes()
    code = "rows.append(2)\nextra = total * 1234.5\nopen('outputs/left.txt', 'w').write('x')\nprint(extra, rate, more)"
    looked = ok(turn.step(code, scratch=True, parameters={"rate": 5, "more": 6}))
    assert (looked.cell, looked.steps_left) == (None, 19)
    assert "3703.5 5 6" in looked.output
    assert turn.step("rows.clear()\n1 / 0", scratch=True).status == "failed"
    assert value(turn, "rows, rate, {'extra', 'more'} & set(globals())") == "([1], 2, set())"
    assert NOTEBOOK.read_bytes() == before
    assert not Path("outputs/left.txt").exists()
    assert draw in ok(turn.step("random.random()")).output
    assert turn.answer("It is 3703.5.").status == "sent-back"
    assert proved(turn.answer("It is {{ total }}.")) == "It is 3."


def test_a_failed_proof_is_sent_back_once(turn):
    ok(turn.step(TOTAL))
    ok(turn.step("import os\nnoise = os.urandom(8).hex()\nnoise"))
    back = turn.answer("{{ total }} and {{ noise }}")
    assert back.status == "sent-back"
    assert "one try" in back.reason
    assert value(turn, "total, 'noise' in globals()") == "(3, False)"
    ok(turn.step("import os\nother = os.urandom(9).hex()\nother"))
    code, ended = send("answer", "{{ total }} and {{ other }}")
    assert (code, ended["status"], ended["verdict"]) == (1, "answered", "differs")


def test_a_follow_up_goes_on_from_kept_kernels_and_can_reword_an_answer(project, monkeypatch):
    monkeypatch.setenv("MODELNB_KEEP_KERNELS", "3")
    monkeypatch.setenv("MODELNB_KEEP_AFTER", "0")
    Path("n.txt").write_text("1\n2\n")
    turn = modelnb.turn(NOTEBOOK)
    turn.open("What is the total?")
    ok(turn.step(TOTAL))
    assert turn.answer("It is {{ total }}.").verdict == "reproduced"
    assert turn.open("And twice that?").notes == []
    ok(turn.step("twice = 2 * total"))
    assert turn.answer("Twice that is {{ twice }}.").status == "sent-back"
    second = turn.answer("Twice that is {{ twice }}.")
    assert "went on from the last clean run" in second.reason
    assert proved(second) == "Twice that is 6."

    Path("n.txt").write_text("5\n")
    turn.open("Say it in other words.")
    first = cells(read(NOTEBOOK), "answer")[0].id
    assert proved(turn.answer("The total is {{ total }}.", replace=first)) == "The total is 5."
