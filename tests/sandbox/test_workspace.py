"""Projects and private folders, which need no tier."""

import os
from pathlib import Path

import pytest

from modelnb.config import Grants
from modelnb.errors import InputError, UnavailableError
from modelnb.sandbox import find_project
from modelnb.sandbox.files import project
from sandbox.harness import NOBODY, TIERS, plant


@pytest.fixture
def tier():
    return "none"


@pytest.fixture
def uid():
    """File modes don't bind root."""
    return os.getuid() or NOBODY


@pytest.mark.parametrize(
    ("marks", "folder", "root"),
    [
        (["project/.git/HEAD"], "project/a/b", "project"),
        (["project/.git", "project/a/pyproject.toml"], "project/a/b", "project/a"),
        ([".git/HEAD", "pyproject.toml"], "project/a", "project/a"),
        (["project/.git/HEAD"], "project/.drafts/a", "project/.drafts/a"),
    ],
)
def test_the_root_is_the_nearest_mark_below_home(site, marks, folder, root):
    plant(site.home, *marks, f"{folder}/notebook.ipynb")
    found = find_project(site.home / folder)
    assert (found.root, found.folder, found.shallow) == (site.home / root, site.home / folder, False)


def test_a_mark_in_a_folder_shared_by_all_users_is_ignored(site):
    plant(site.outside, "pyproject.toml", "mine/a")
    site.outside.chmod(0o1777)
    assert find_project(site.outside / "mine").root == site.outside / "mine"


def test_what_a_project_shows(site):
    plant(site.top, "home/a", "home/project/sub/a", "home/project/.env", "home/project/env/pyvenv.cfg")
    (site.project / "out").symlink_to("../a")
    (site.project / "in").symlink_to("sub/a")
    os.mkfifo(site.project / "fifo")
    names = ["sub/a", "in", "outputs/new", "out", ".env", "env/pyvenv.cfg", "fifo", "../a"]
    assert [name for name in names if find_project(site.project).shows(site.project / name)] == names[:3]
    home = find_project(site.home)
    assert home.shallow and find_project(site.top).shallow
    assert [name for name in ("a", "project", "project/sub/a") if home.shows(site.home / name)] == ["a"]


def test_grants_are_remembered_from_the_root_down(site):
    plant(site.project, "pyproject.toml", "a/b/notebook.ipynb")
    folders = {
        "HOME": site.home,
        "ROOT": site.project,
        "OWN": site.project / "a",
        "BELOW": site.project / "a/b",
    }
    plant(site.home, ".config/modelnb/config.toml")
    tables = (f'[allow."{folder}"]\nenv = ["{name}"]\n' for name, folder in folders.items())
    (site.home / ".config/modelnb/config.toml").write_text("".join(tables))
    assert find_project(site.project / "a").grants(site.settings) == Grants(env=("ROOT", "OWN"))


def test_a_view_has_the_files_of_the_survey(site):
    plant(site.project, "b.csv", "a/c.csv", ".env", "outputs/old", "node_modules/x", "__pycache__/x.pyc")
    with site.scratch() as workspace:
        files = sorted(path.relative_to(workspace.root) for path in workspace.root.rglob("*") if path.is_file())
        assert files == [Path("a/c.csv"), Path("b.csv")]


def test_a_huge_project_is_refused_with_a_fix(site, monkeypatch):
    monkeypatch.setattr(project, "MOST_ENTRIES", 3)
    plant(site.project, "a", "b", "c/d")
    with pytest.raises(InputError, match=r"empty pyproject\.toml"):
        site.live()


def test_outputs_may_not_be_a_link(site):
    (site.project / "outputs").symlink_to(site.outside)
    for make in (site.live, site.scratch):
        with pytest.raises(InputError, match="not a link"):
            make()


def test_a_grant_follows_no_link_that_code_could_have_made(site):
    plant(site.top, "outside/secret", "home/project/outputs/a.csv", "home/writable/a")
    site.set(write=(site.home / "writable",))
    with site.live([site.project / "outputs/a.csv"]) as workspace:
        (site.project / "outputs/a.csv").unlink()
        (site.project / "outputs/a.csv").symlink_to(site.outside / "secret")
        with pytest.raises(InputError, match="passes through the link"):
            site.start(workspace, "pass")
    (site.project / "indirect.csv").symlink_to("outputs/a.csv")
    (site.home / "writable/folder").symlink_to(site.outside)
    for path in (site.project / "indirect.csv", site.home / "writable/folder/secret"):
        with pytest.raises(InputError, match="passes through the link"):
            site.live([path])


@pytest.mark.parametrize("tier", TIERS)
def test_a_read_only_folder_goes_without_outputs(site):
    site.project.chmod(0o555)
    assert site.run("import os; print(os.listdir())") == "[]\n"


def test_closing_removes_whatever_code_left(site):
    plant(site.outside, "a")
    workspace = site.live()
    plant(workspace.tmp, "locked/inner/a")
    (workspace.tmp / "locked/link").symlink_to(site.outside)
    folder = os.open(workspace.tmp, os.O_RDONLY)
    for _ in range(1100):
        os.mkdir("deep", dir_fd=folder)
        folder, outer = os.open("deep", os.O_RDONLY, dir_fd=folder), folder
        os.close(outer)
    os.close(folder)
    for name in ("locked/inner", "locked", "."):
        (workspace.tmp / name).chmod(0)
    workspace.close()
    workspace.close()
    assert not workspace.own.exists() and (site.outside / "a").exists()


def test_abandoned_folders_are_swept_and_those_in_use_kept(site):
    with site.live() as workspace:
        abandoned = workspace.own.parent / "abandoned"
        plant(abandoned, "a")
        os.utime(workspace.own, (1, 1))
        site.live().close()
        assert workspace.tmp.exists() and not abandoned.exists()


@pytest.mark.parametrize("planted", ["link", "open folder"])
def test_a_base_that_others_could_control_is_refused(site, planted):
    base = site.top / f"tmp/modelnb-{site.uid}"
    if planted == "link":
        base.symlink_to(site.outside)
    else:
        base.mkdir()
        base.chmod(0o777)
    with pytest.raises(UnavailableError, match="TMPDIR"):
        site.live()
