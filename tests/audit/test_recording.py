"""`record` audits a notebook that has answers, since next month's file can bring a fault of its own."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

import modelnb
from findings_notebooks import REPLIES, SENTENCE, SHOPS, write_tables
from modelnb.audit import answers
from modelnb.audit.reruns import Reruns
from modelnb.audit.trials import Trials
from support import answer, ask, cells, command, editing, python, read, roles, write_notebook

PATH = Path("report.ipynb")
SOUND_SHOPS = SHOPS.replace("3,Agra", "4,Agra")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return tmp_path_factory.mktemp("written") / PATH


@pytest.fixture(autouse=True)
def next_month(project, written):
    """Two answers that were written for sound tables. Now a shop stands twice, which only the first rests on."""
    data = write_tables(project)
    if not written.exists():
        Path("shops.csv").write_text(SOUND_SHOPS)
        assert not ask(REPLIES[:2], "What is the total?", data=data)[0].findings
        ask([python("most = df.amount.max()"), answer("At most {{ most }}.")], "What is the largest order?")
        shutil.copy(PATH, written)
    shutil.copy(written, PATH)
    Path("shops.csv").write_text(SHOPS)


def shown(path=PATH):
    return [cell.source for cell in cells(read(path), "findings")]


def test_a_new_fault_is_shown_until_the_file_is_mended():
    done = command("record", PATH, "--in-place", "--proof", "always", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["verdict"]) == (0, "ok", "reproduced")
    assert [each["kind"] for each in result["findings"]] == ["join-repeats"]
    assert "`total` is 7,800, not 9,900" in done.stderr and "not audited" not in done.stderr
    (text,) = shown()
    assert SENTENCE in text and roles(read(PATH)).index("findings") + 1 == roles(read(PATH)).index("answer")
    first = roles(read(PATH)).index("answer")
    assert first in result["changed"] and f"cell {first + 1} ({read(PATH).cells[first].id}, the answer)" in done.stderr
    report = modelnb.report(PATH)
    assert report.proof == "partly-proved" and SENTENCE in report.output.read_text()

    Path("shops.csv").write_text(SOUND_SHOPS)
    mended = modelnb.record(PATH, in_place=True, proof="always")
    assert mended.findings == shown() == [] and "audit" not in " ".join(mended.notes)
    assert modelnb.report(PATH).proof == "proved"


def test_recording_twice_gives_the_same_bytes():
    modelnb.record(PATH, output="new.ipynb")
    before = Path("new.ipynb").read_bytes()
    assert SENTENCE in shown("new.ipynb")[0]
    again = modelnb.record(PATH, output="new.ipynb")
    assert Path("new.ipynb").read_bytes() == before and "is replaced" not in " ".join(again.notes)
    modelnb.record("new.ipynb", in_place=True)
    assert Path("new.ipynb").read_bytes() == before


def test_no_cell_runs_again_if_nothing_is_found_or_there_is_no_answer(monkeypatch):
    tried = []
    monkeypatch.setattr(Reruns, "run", lambda *given: tried.append(given))
    source = "import pandas as pd\nlen(pd.read_csv('orders.csv').merge(pd.read_csv('shops.csv'), on='shop'))"
    assert modelnb.record(write_notebook("theirs.ipynb", source), in_place=True).findings is None
    Path("shops.csv").write_text(SOUND_SHOPS)
    assert modelnb.record(PATH, in_place=True).findings == []
    assert tried == shown() == shown("theirs.ipynb") == []


def test_a_reading_repeats_no_write_to_a_granted_folder(project):
    (log := project / "logs" / "runs.txt").parent.mkdir()
    assert command("allow", "--write", log.parent).returncode == 0
    with editing(PATH) as notebook:
        cells(notebook, "step")[0].source += "\nwith open('logs/runs.txt', 'a') as log:\n    print(total, file=log)"
    (finding,) = modelnb.record(PATH, in_place=True, repeat_effects=True).findings
    assert finding.moves and log.read_text() == "9900\n"


def test_a_failed_audit_keeps_the_run_and_shows_what_was_seen_beside_the_answer_that_it_may_move(monkeypatch):
    async def fail(*_):
        raise OSError("no room")

    monkeypatch.setattr(Trials, "judge", fail)
    result = modelnb.record(PATH, in_place=True, proof="always")
    assert (result.status, result.verdict, result.findings[0].checked) == ("ok", "reproduced", False)
    assert any("could not be tried" in note and "no room" in note for note in result.notes)
    (text,) = shown()
    assert "could not check" in text and modelnb.report(PATH).proof == "partly-proved"


def test_an_interrupted_audit_keeps_the_run_and_stores_no_proof(monkeypatch):
    async def interrupt(*_):
        raise asyncio.CancelledError

    monkeypatch.setattr(Trials, "judge", interrupt)
    with pytest.raises(asyncio.CancelledError):
        modelnb.record(PATH, output="new.ipynb", proof="always")
    report = modelnb.report("new.ipynb")
    assert report.proof == "not-proved" and "9,900" in report.output.read_text()


def test_what_is_saved_during_the_audit_is_not_overwritten(monkeypatch):
    check = answers.check

    async def edit_and_check(*given):
        with editing(PATH) as notebook:
            cells(notebook, "step")[0].source += "  # mine"
        return await check(*given)

    monkeypatch.setattr(answers, "check", edit_and_check)
    with pytest.raises(modelnb.Error, match="saved again while it was audited"):
        modelnb.record(PATH, in_place=True)
    assert cells(read(PATH), "step")[0].source.endswith("# mine")
