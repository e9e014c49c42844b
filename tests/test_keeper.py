"""A follow-up goes on from kept kernels, and gives what a run from the start gives."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import modelnb
from kernels import kernel
from modelnb import file_door, holders
from modelnb.config import load_settings
from modelnb.kept_kernels import KeptKernels
from modelnb.turn.door import Door
from scripted import ScriptedModel
from support import (
    BIN,
    all_ended,
    answer,
    ask,
    cells,
    command,
    descendants,
    fence,
    flags,
    python,
    read,
    synchronous,
    wait_until,
)

FIRST = [python("import random\ntotal = sum(map(int, open('n.txt')))\ndraw = random.random()"), answer("{{ total }}")]
SECOND = [python("more = total + random.random()\nprint(more)"), answer("It is {{ more }}.")]
WENT_ON = "went on from the last clean run"


@pytest.fixture(autouse=True)
def keeping(project, tmp_path, monkeypatch):
    monkeypatch.setenv("MODELNB_KEEP_KERNELS", "3")
    monkeypatch.setenv("MODELNB_KEEP_AFTER", "0")
    (project / "n.txt").write_text("1\n2\n")
    yield
    processes = kept_processes()
    for each in holders.listed():
        each.release(wait=True)
    wait_until(lambda: all_ended(processes))


def reruns(result):
    return [note for note in result.notes if "again" in note]


def kept_processes():
    return [process for each in holders.listed() for process in (psutil.Process(each.pid), *descendants(each.pid))]


def test_follow_ups_with_new_parameters_seeds_columns_and_data_run_no_earlier_step(sales, monkeypatch):
    first, _, _ = ask([python("total = df['amount'].sum()"), answer("{{ total }}")], data=sales)
    assert (first.verdict, reruns(first)) == ("reproduced", [])
    before = {each.pid for each in kept_processes()}
    step = "import multiprocessing\npart = df.loc[df['region'] == region, 'amount'].sum()"
    second, _, _ = ask([fence("parameters", 'region = "EMEA"') + "\n" + python(step), answer("{{ part }}")])
    assert (second.verdict, second.answer, reruns(second)) == ("reproduced", "44.5", [])
    assert WENT_ON in second.reason
    Path("more.csv").write_text("name,size\na,3\nb,4\n")
    step = "size = int(open('more.csv').read()[-2])\nopen('outputs/size.txt', 'w').write(str(size))"
    third, _, _ = ask([python(step), answer("{{ size }}")])
    assert (third.verdict, third.answer, reruns(third)) == ("reproduced", "4", [])
    assert "2 of 10 cells ran anew" in third.reason
    assert {each.pid for each in kept_processes()} == before
    replayed = modelnb.replay("report.ipynb")
    assert (replayed.verdict, WENT_ON in replayed.reason) == ("reproduced", False)


def test_changed_data_runs_all_again_and_the_cache_command_ends_the_keeper():
    with ScriptedModel(FIRST) as model:
        assert command("ask", "Sum?", "-o", "report.ipynb", *flags(model)).returncode == 0
    Path("n.txt").write_text("1\n5\n")
    with ScriptedModel(SECOND) as model:
        done = command("ask", "More?", "-o", "report.ipynb", *flags(model))
    assert "The earlier cells run again, since n.txt has changed." in done.stderr
    assert done.stdout.startswith("It is 6.")
    assert "more = total" in done.stderr
    assert WENT_ON not in done.stderr
    (listed,) = json.loads(command("cache", "--json").stdout)["kernels"]["notebooks"]
    assert listed["notebook"] == str(Path("report.ipynb").resolve())
    assert listed["size"] > 10**7
    processes = kept_processes()
    assert json.loads(command("cache", "prune", "--kernels", "--json").stdout)["kernels"]["entries"] == 0
    wait_until(lambda: all_ended(processes))


def test_each_question_has_its_own_keys_approvals_and_errors(monkeypatch):
    ask(FIRST)
    with pytest.raises(modelnb.InputError) as raised:
        modelnb.ask("More?", data="gone.csv", output="report.ipynb")
    assert raised.value.code == "data-missing"
    monkeypatch.setenv("MODELNB_MAX_STEPS", "7")
    monkeypatch.setenv("XDG_STATE_HOME", str(state := Path.cwd().parent / "other state"))
    asked = []
    result, _, _ = ask([fence("plan", "1. Add."), *SECOND], mode="plan", approve=lambda text: not asked.append(text))
    assert asked == ["1. Add."]
    assert WENT_ON in result.reason
    assert any(state.rglob("*.json*"))


def test_two_questions_at_once_take_turns_and_a_killed_keeper_is_replaced():
    ask(FIRST)
    with ScriptedModel([answer("A {{ total }}")]) as one, ScriptedModel([answer("B {{ total }}")]) as other:
        words = [BIN / "modelnb", "ask", "Again?", "-o", "report.ipynb", "--json"]
        both = [subprocess.Popen([*words, *flags(each)], stdout=subprocess.PIPE) for each in (one, other)]
        results = [json.loads(each.communicate(timeout=300)[0]) for each in both]
    assert [WENT_ON in each["reason"] for each in results] == [True, True]
    processes = kept_processes()
    processes[0].kill()
    wait_until(lambda: all_ended(processes))
    result, notebook, _ = ask(SECOND)
    assert (result.verdict, WENT_ON in result.reason) == ("reproduced", False)
    assert len(notebook.metadata.modelnb.turns) == 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_stops_its_turn(number):
    step = "import time\nopen('outputs/begun', 'w').close()\ntime.sleep(600)"
    with ScriptedModel([python("x = 1"), python(step)]) as model:
        words = [BIN / "modelnb", "ask", "Wait", "-o", "report.ipynb", *flags(model)]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
            wait_until(Path("outputs/begun").exists, 300)
            (keeper,) = [each for each in psutil.process_iter(["cwd", "cmdline"]) if is_keeper_here(each.info)]
            processes = [keeper, *descendants(keeper.pid)]
            process.send_signal(number)
            said = process.communicate(timeout=300)[1]
    if number == signal.SIGINT:
        assert (process.returncode, "Interrupted." in said) == (130, True)
    wait_until(lambda: all_ended(processes))
    assert "x = 1" in Path("report.ipynb").read_text()
    assert holders.listed() == []


def is_keeper_here(info):
    return info["cwd"] == os.getcwd() and "modelnb.keeper" in (info["cmdline"] or ())


def test_the_limits_of_time_number_and_work(monkeypatch):
    monkeypatch.setenv("MODELNB_KEEP_AFTER", "3000")
    ask(FIRST, output="quick.ipynb")
    assert holders.listed() == []
    monkeypatch.setenv("MODELNB_KEEP_AFTER", "0")
    ask(FIRST, output="old.ipynb")
    processes = kept_processes()
    assert processes
    monkeypatch.setenv("MODELNB_KEEP_KERNELS", "1")
    monkeypatch.setenv("MODELNB_KEEP_TIME", "3")
    ask(FIRST, output="new.ipynb")
    wait_until(lambda: all_ended(processes))
    wait_until(lambda: not holders.listed())


def test_a_request_without_the_token_is_ignored():
    ask(FIRST)
    (entry,) = holders.listed()
    entry._replace(token="wrong").release(wait=True)
    assert holders.listed() == [entry]
    assert Path(entry.socket).parent.stat().st_mode & 0o077 == 0
    assert entry.expires <= time.time() + 900


def test_a_jupyter_kernel_keeps_its_proof_until_it_is_released(monkeypatch):
    def verdict_of(client, question):
        client.published.clear()
        client.run(f"%%ask\n{question}")
        shown = client.wait_for(lambda each: "A clean run" in each["content"].get("data", {}).get("text/plain", ""))
        return shown["content"]["data"]["text/plain"]

    with ScriptedModel([*FIRST, *SECOND, answer("Still {{ total }}.")]) as model:
        monkeypatch.setenv("MODELNB_MODEL", "scripted")
        monkeypatch.setenv("MODELNB_BASE_URL", model.url)
        with kernel() as client:
            assert WENT_ON not in verdict_of(client, "Sum?")
            assert "2 of 6 cells ran anew" in verdict_of(client, "More?")
            (entry,) = holders.listed()
            assert (entry.kind, entry.pid) == ("jupyter", client.pid)
            entry.release(wait=True)
            assert "since the last clean run is no longer kept" in verdict_of(client, "Again?")
    assert holders.listed() == []


def test_a_revision_is_proved_from_the_start_and_is_then_kept():
    _, notebook, _ = ask(FIRST)
    (step,) = cells(notebook, "step")
    revised = fence(f"python replace={step.id}", "import random\ntotal = 2 * sum(map(int, open('n.txt')))")
    with ScriptedModel([revised, answer("Now {{ total }}.")]) as model:
        done = command("ask", "Double it.", "-o", "report.ipynb", *flags(model))
    assert (done.returncode, done.stdout) == (0, "Now 6.\n")
    assert "The proof ran every cell again, since" in done.stderr
    result, _, _ = ask(SECOND)
    assert (result.answer[:8], WENT_ON in result.reason) == ("It is 6.", True)


def test_a_database_that_the_cells_hold_open_takes_further_rows(each_tier):
    step = "import sqlite3\ndb = sqlite3.connect('outputs/d.db')\ndb.executescript('CREATE TABLE t (n)')"
    ask([python(step), answer("Made.")])
    step = "db.execute('INSERT INTO t VALUES (1)')\ndb.commit()\n"
    step += "rows = len(sqlite3.connect('outputs/d.db').execute('SELECT n FROM t').fetchall())"
    result, _, _ = ask([python(step), answer("{{ rows }}")])
    assert (result.verdict, result.answer, reruns(result)) == ("reproduced", "1", [])
    assert WENT_ON in result.reason


def test_a_live_kernel_whose_open_file_was_replaced_starts_again():
    step = "import numpy as np\nmapped = np.memmap('outputs/m.bin', mode='w+', shape=4)"
    ask([python(step), answer("Made.")])
    os.replace(shutil.copy("outputs/m.bin", "outputs/copy"), "outputs/m.bin")
    step = "mapped[0] += 7\nmapped.flush()\nfirst = open('outputs/m.bin', 'rb').read()[0]"
    result, _, _ = ask([python(step), answer("{{ first }}")])
    assert (result.verdict, result.answer) == ("reproduced", "7")
    assert "that the cells hold open has been replaced" in reruns(result)[0]


def test_a_paused_keeper_is_passed_over(monkeypatch):
    monkeypatch.setattr("modelnb.keeper.client._SECONDS_TO_ANSWER", 0.5)
    ask(FIRST)
    processes = kept_processes()
    processes[0].suspend()
    try:
        result, _, _ = ask(SECOND)
    finally:
        processes[0].resume()
    assert (result.verdict, result.answer[:8]) == ("reproduced", "It is 3.")
    wait_until(lambda: all_ended(processes))
    assert len(read("report.ipynb").metadata.modelnb.turns) == 2


@synchronous
async def test_only_new_work_counts_towards_skipping_the_proof(monkeypatch):
    def note_run(door, cell, run):
        door.ran[cell["id"]] = 100 if "# slow" in cell["source"] else 0

    async def turn(step, proof="auto"):
        with ScriptedModel([python(step), answer("Done.")]) as model:
            settings = load_settings(model="scripted", base_url=model.url, proof=proof)
            return await file_door.ask("Next?", [], Path("report.ipynb"), settings, kept=kept)

    monkeypatch.setattr(Door, "note_run", note_run)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((kept := KeptKernels()).close)
        first = await turn("a = len(open('n.txt').read())  # slow")
        assert (first.verdict, "follow-ups can go on from that run" in first.reason) == ("unverified", True)
        assert (await turn("b = a + 1", "always")).verdict == "reproduced"
        quick = await turn("c = b + 1")
        assert (quick.verdict, WENT_ON in quick.reason) == ("reproduced", True)
        assert "the cells took 100 s" in (await turn("d = c + 1  # slow")).reason
        Path("n.txt").write_text("3\n")
        assert "the cells took 200 s" in (await turn("e = d + 1")).reason
