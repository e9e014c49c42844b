import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from displaced import kept_in
from modelnb.config import cache_folder, load_settings
from modelnb.sandbox import find_project
from modelnb.snapshots import scan
from modelnb.snapshots.history import FileHistory


@pytest.fixture
def start(project):
    """Returns a function that starts a notebook's history."""
    (project / "outputs").mkdir()
    started = []

    def start(name="a.ipynb"):
        started.append(FileHistory(find_project(project), load_settings(), project / name))
        return started[-1]

    yield start
    for history in started:
        history.close()


def undo(history, before):
    return history.undo(history.changes_since(before).changes, "the step", {})


def state(folder):
    paths = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    return {
        path: os.readlink(path) if path.is_symlink() else (path.stat().st_mode, path.is_file() and path.read_text())
        for path in paths
    }


def meddle(chance, outside):
    """Make a random change in outputs/, as code could. Links lead outside, and nothing here follows one."""
    path, other = (Path("outputs", *chance.choices("ab", k=chance.randint(1, 3))) for _ in range(2))
    if any(each.is_symlink() for each in (path, *path.parents, *other.parents)):
        return path.unlink() if path.is_symlink() and path.parent.resolve() == path.parent.absolute() else None
    actions = [
        lambda: path.write_text(str(chance.random())),
        lambda: path.write_text(str(chance.random())),
        lambda: path.mkdir(parents=True),
        lambda: path.rename(other),
        lambda: path.chmod(chance.choice([0o700, 0o750])),
        lambda: path.symlink_to(chance.choice([outside, outside / "a"])),
        path.unlink,
        lambda: shutil.rmtree(path),
    ]
    try:
        return chance.choice(actions)()
    except OSError:
        return None


def test_any_changes_are_undone_and_no_link_is_followed(start, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "a").write_text("canary")
    history, chance, canary = start(), random.Random(1), state(outside)
    for _ in range(60):
        for _ in range(4):
            meddle(chance, outside)
        expected, before = state("outputs"), history.snapshot()
        for _ in range(10):
            meddle(chance, outside)
        assert undo(history, before).left == []
        assert (state("outputs"), state(outside)) == (expected, canary)


def test_a_hard_link_in_a_files_place_is_not_written_through(start, tmp_path):
    (canary := tmp_path / "canary").write_text("canary")
    (path := Path("outputs/x")).write_text("mine")
    history = start()
    before = history.snapshot()
    path.unlink()
    os.link(canary, path)
    undo(history, before)
    assert (path.read_text(), canary.read_text()) == ("mine", "canary")


def test_an_unchanged_file_is_copied_once_and_a_large_one_serves_the_next_kernel(start):
    Path("outputs/small").write_text("small")
    Path("outputs/large").write_bytes(bytes(2_000_000))
    history = start()
    first, second, other = history.snapshot().entries, history.snapshot().entries, start().snapshot().entries
    large = str(Path("outputs/large").resolve())
    assert [each.copy for each in first.values()] == [each.copy for each in second.values()]
    assert other[large].copy.samefile(first[large].copy) and first[large].copy.is_relative_to(cache_folder())


def test_what_the_user_changes_meanwhile_is_kept_and_what_another_notebook_writes_stays(start):
    ours, theirs = start(), start("b.ipynb")
    before, their_start = ours.snapshot(), theirs.snapshot()
    Path("outputs/theirs").write_text("theirs")
    theirs.accept(theirs.changes_since(their_start))
    Path("outputs/users").write_text("the user's")
    assert kept_in(undo(ours, before).notes).read_text() == "the user's"
    assert os.listdir("outputs") == ["theirs"]


def test_what_lies_beyond_the_bounds_is_named(start, monkeypatch):
    monkeypatch.setattr(scan, "MAX_COPIED_BYTES", 10)
    for name, size in (("large", 20), ("small", 5)):
        Path("outputs", name).write_bytes(bytes(size))
    history = start()
    before = history.snapshot()
    shutil.rmtree("outputs")
    os.mkdir("outputs")
    assert "outputs/large, and no copy could be kept" in history.accept(history.changes_since(before))[-1]
    (left,) = undo(history, before).left
    assert left.startswith("outputs/large (") and os.listdir("outputs") == ["small"]
    monkeypatch.setattr(scan, "MAX_ENTRIES", 0)
    assert undo(history, before).left == ["any change in outputs, which has more than 0 entries"]
    assert os.listdir("outputs") == ["small"]


KILLED = """
import os, pathlib
from modelnb.config import load_settings
from modelnb.sandbox import find_project
from modelnb.snapshots.history import FileHistory
history = FileHistory(find_project(pathlib.Path.cwd()), load_settings(), None)
history.snapshot()
pathlib.Path("outputs/mine").write_text("junk")
os._exit(9)
"""


def test_after_a_kill_the_next_run_keeps_what_was_displaced(start, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("mine", "untouched"):
        Path("outputs", name).write_text(name)
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == 9
    history = start()
    assert kept_in(history.accept(history.changes_since(history.snapshot()))).read_text() == "mine"
