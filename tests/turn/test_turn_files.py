"""What a turn's steps do to files, and undoing it."""

import asyncio
import os
from pathlib import Path

import pytest

from displaced import kept_in
from modelnb.events import Notice
from modelnb.turn.turn import UNDONE, undo_turn
from support import answer, ask, fence, python

APPEND = "open('outputs/log.txt', 'a').write('row\\n')"


def notices(shared):
    return [event.text for event in shared.door.events if isinstance(event, Notice)]


def contents(folder="outputs"):
    paths = sorted(Path(folder).rglob("*"))
    return {str(path): (path.stat().st_mode, path.is_file() and path.read_text()) for path in paths}


@pytest.fixture
def mine(shared):
    Path("outputs/sub").mkdir()
    for name in ("keep.txt", "sub/deep.txt"):
        Path("outputs", name).write_text(f"my {name}")
    Path("outputs/keep.txt").chmod(0o600)
    return contents()


@pytest.fixture
def at_end_of_step(shared, monkeypatch):
    """Returns a function that sets what happens when a step's code has run, before its files are looked at."""

    def set_action(action):
        async def act():
            action()

        monkeypatch.setattr(shared.live.dispatcher, "wait_for_write", act)

    return set_action


@pytest.mark.parametrize(
    "code",
    [
        "os.remove('outputs/keep.txt')",
        "open('outputs/keep.txt', 'w').write('junk')",
        "file = open('outputs/keep.txt', 'a'); file.write('not yet flushed')",
        "def f():\n    file = open('outputs/keep.txt', 'a'); file.write('not yet flushed'); 1 / 0\nf()",
        "os.rename('outputs/sub', 'outputs/moved'); os.rename('outputs/keep.txt', 'outputs/sub')",
        "shutil.rmtree('outputs/sub'); os.remove('outputs/keep.txt'); os.makedirs('outputs/keep.txt/inner')",
        "os.makedirs('out' + 'puts/a/b'); open('out' + 'puts/a/b/.new', 'w').write('new')",
        "!echo junk > outputs/sub/deep.txt",
        "os.remove('outputs/keep.txt'); os._exit(1)",
    ],
)
def test_a_failed_step_leaves_the_files_as_they_were(shared, mine, code):
    with shared.turn() as submit:
        outcome = submit("python", f"import os, shutil\n{code}\n1 / 0").outcome
        assert not outcome.succeeded and not outcome.not_undone
        submit("python", "import gc; gc.collect()")
    assert contents() == mine


def test_a_step_that_changes_no_file_gets_no_word_about_files(shared, mine):
    with shared.turn() as submit:
        assert not submit("python", "import tempfile; print('outputs'); 1 / 0").outcome.not_undone
    assert notices(shared) == []


def test_an_interrupted_step_is_undone(shared, mine, at_end_of_step):
    def interrupt():
        raise asyncio.CancelledError

    with shared.turn(users_kernel=True) as submit, pytest.raises(asyncio.CancelledError):
        at_end_of_step(interrupt)
        submit("python", "open('outputs/keep.txt', 'w').write('junk')")
    assert contents() == mine


def test_a_rehearsed_candidate_leaves_no_file(shared, mine):
    step = python("n = open('out' + 'puts/log.txt', 'a').write('row')")
    shared.ask([step, step, answer("Done.")], mode="candidates")
    assert Path("outputs/log.txt").read_text() == "row"


@pytest.mark.parametrize("users_kernel", [False, True])
def test_cells_that_run_again_append_nothing_twice(shared, users_kernel):
    with shared.turn(users_kernel=users_kernel, cells=[APPEND]) as submit:
        submit("python", f"import os; os.mkdir('outputs/figs'); it = iter([1, 2]); {APPEND}")
        assert submit("python", "next(it); 1 / 0").outcome.cells_rerun
        assert submit("python", "next(it)").text == "1"
    assert Path("outputs/log.txt").read_text() == "row\nrow\n"


def test_undoing_a_turn_undoes_its_files_and_keeps_a_later_edit(shared, mine):
    with shared.turn(users_kernel=True) as submit:
        submit("python", "import os; os.remove('outputs/keep.txt'); open('outputs/new.txt', 'w').write('new')")
    assert kept_in(notices(shared)).read_text() == "my keep.txt"
    Path("outputs/new.txt").write_text("edited since")
    Path("outputs/other.txt").write_text("not the turn's")
    after = contents()
    assert shared.run(undo_turn(shared.door)) == UNDONE
    assert kept_in(notices(shared)[-1:]).read_text() == "edited since"
    assert contents() == mine | {"outputs/other.txt": after["outputs/other.txt"]}
    shared.door.files.redo_turn()
    assert contents() == after


def test_steps_that_a_repair_takes_out_lose_their_files_in_a_granted_folder_too(project, tmp_path, monkeypatch):
    (granted := tmp_path / "granted").mkdir()
    (granted / "rows.txt").write_text("mine\n")
    monkeypatch.setenv("MODELNB_SANDBOX_WRITE", str(granted))
    write = f"open('{granted}/rows.txt', 'a').write('row\\n'); open('outputs/x.txt', 'w').write('x')"
    replies = [python(f"{write}; 1 / 0"), python(f"{write}\nimport os; print(os.urandom(8))"), answer("Done.")]
    ask([*replies, fence("unanswerable", "No.")], approve=lambda code: True)
    assert (granted / "rows.txt").read_text() == "mine\n" and os.listdir("outputs") == []


def test_a_file_that_the_user_saves_while_a_step_runs_stays_theirs(shared, at_end_of_step):
    with shared.turn() as submit:
        at_end_of_step(lambda: Path("outputs/meanwhile.txt").write_text("first"))
        submit("python", "open('outputs/junk.txt', 'w').write('junk'); 1 / 0")
        assert os.listdir("outputs") == ["meanwhile.txt"] and notices(shared) == []
        at_end_of_step(lambda: Path("outputs/meanwhile.txt").write_text("second"))
        submit("python", "1")
        at_end_of_step(lambda: None)
        submit("python", "open('outputs/meanwhile.txt', 'w').write('computed')")
    assert kept_in(notices(shared)).read_text() == "second"


def test_a_failed_steps_write_to_a_file_that_is_open_already_is_undone(shared):
    with shared.turn() as submit:
        submit("python", "import os; log = os.open('outputs/log.txt', os.O_CREAT | os.O_WRONLY | os.O_APPEND)")
        submit("python", "os.write(log, b'junk'); 1 / 0")
        submit("python", "os.write(log, b'row'); os.close(log)")
    assert Path("outputs/log.txt").read_text() == "row"
