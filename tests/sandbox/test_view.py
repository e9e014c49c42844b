"""The scratch view."""

import os
from pathlib import Path

import pytest

from modelnb.sandbox.files.view import Budget
from sandbox.harness import plant

without_a_sandbox = pytest.mark.parametrize(("uid", "tier"), [(os.getuid(), "none")])


def contents(folder):
    return {path: path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def tiny_budget(monkeypatch):
    monkeypatch.setattr("modelnb.sandbox.files.workspace.NEAREST", Budget(files=2, total_size=100, file_size=10))


def test_the_proof_keeps_the_live_write_rule(site):
    plant(site.project, "a", "granted/a", "outputs/old", "outputs/input", "made", ".env")
    site.set(write=(site.project / "granted",))
    before, real = contents(site.project), site.project
    with site.scratch([real / "outputs/input"], hide=[real / "made"]) as workspace:
        assert sorted(os.listdir(workspace.cwd)) == ["a", "granted", "outputs"]
        assert os.listdir(workspace.cwd / "outputs") == ["input"]
        allowed = [
            *(f"read({str(path)!r})" for path in ("a", "outputs/input", real / "a", real / "outputs/input")),
            *(f"write({path!r})" for path in ("outputs/new", "granted/a", "granted/new")),
        ]
        assert site.succeeding(allowed, workspace) == set(allowed)
        assert workspace.written() == [Path("granted/a"), Path("granted/new"), Path("outputs/new")]
        assert contents(site.project) == before
        refused = [
            *(f"read({str(real / name)!r})" for name in ("outputs/old", "made", ".env")),
            *(f"write({str(path)!r})" for path in ("a", "new", real / "granted/a", real / "outputs/new")),
        ]
        site.check(workspace=workspace, refused=refused)


def test_a_writable_view_never_changes_an_original(site, tiny_budget):
    plant(site.project, "small", "same")
    for name in ("large", "replaced", "overwritten"):
        (site.project / name).write_text("x" * 50)
    (site.project / "link").symlink_to(site.project / "small")
    before = contents(site.project)
    with site.scratch(writable=True, overwrite=[site.project / "overwritten"]) as workspace:
        allowed = [
            "write('link'); write('overwritten'); read('large')",
            "os.mkdir('new'); write('new/a'); os.replace('new/a', 'new/.b')",
            "write('draft'); os.replace('draft', 'replaced')",
            f"os.symlink({str(site.project)!r}, 'planted'); os.mkfifo('fifo')",
        ]
        assert site.succeeding(allowed, workspace) == set(allowed)
        assert workspace.written() == [Path(name) for name in ("new/.b", "overwritten", "replaced", "small")]
        assert contents(site.project) == before
        site.check(workspace=workspace, refused=["write('large')", "write('planted/small')", "write('../new')"])


def test_relative_paths_to_granted_files_work(site):
    plant(site.top, "home/near.csv", "home/other.csv", "outside/far.csv", "outside/w/a")
    plant(site.project, ".data/a.csv")
    (site.project / "linked.csv").symlink_to("../../outside/far.csv")
    site.set(write=(site.outside / "w",))
    data = [site.project / name for name in ("../near.csv", "linked.csv", ".data")]
    allowed = [
        "read('../near.csv')",
        "read('linked.csv')",
        "read('.data/a.csv')",
        "write('../../outside/w/b')",
    ]
    with site.scratch(data) as workspace:
        assert site.succeeding([*allowed, "read('../other.csv')"], workspace) == set(allowed)


def test_a_grant_above_the_project_leaves_its_originals_alone(site):
    plant(site.home, "near.csv", "project/a")
    site.set(write=(site.home,))
    with site.scratch() as workspace:
        allowed, refused = ["read('../near.csv')", "write('a')"], [f"write({str(site.project / 'a')!r})"]
        site.check(workspace=workspace, allowed=allowed, refused=refused)


@without_a_sandbox
def files_in(workspace):
    """Whether each file of a view is a link."""
    files = sorted(path for path in workspace.root.rglob("*") if path.is_file())
    return {str(path.relative_to(workspace.root)): path.is_symlink() for path in files}


def test_the_nearest_small_files_are_copied(site, tiny_budget):
    plant(site.project, "pyproject.toml", "far/a", "notes/a", "notes/sub/a", "notes/__pycache__/a.pyc")
    (site.project / "notes/large").write_text("x" * 50)
    os.utime(site.project / "notes/a", (5, 5))
    site.folder = site.project / "notes"
    with site.scratch() as near, site.scratch(copy_all_small=True) as whole:
        assert near.cwd == near.root / "notes"
        assert [name for name, linked in files_in(near).items() if not linked] == [
            "notes/a",
            "notes/sub/a",
        ]
        assert (near.cwd / "a").stat().st_mtime == 5
        assert list(files_in(whole).values()) == [False] * 5
        assert near.written() == whole.written() == []
    assert not (site.folder / "outputs").exists()


@without_a_sandbox
def test_nested_grants_plant_no_link_among_the_originals(site):
    plant(site.outside, "sub/a", "sub/.b")
    site.set(read=(site.outside, site.outside / "sub/.b", site.outside / "sub/missing"))
    with site.scratch() as workspace:
        assert (workspace.cwd / "../../outside/sub/a").read_text() == "canary"
    assert sorted(os.listdir(site.outside / "sub")) == [".b", "a"]
