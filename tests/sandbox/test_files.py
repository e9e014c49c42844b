"""What code can read and write in a live workspace."""

import os
import stat
import sys
from pathlib import Path

import pytest

from modelnb.errors import InputError
from modelnb.sandbox.supervisor.remove import remove_tree
from modelnb.sandbox.tiers import bubblewrap, mounts
from sandbox.harness import on_old_kernels_too, output, plant


def reading(*paths):
    return [f"read({str(path)!r})" for path in paths]


def writing(*paths):
    return [f"write({str(path)!r})" for path in paths]


@on_old_kernels_too
def test_only_the_project_is_readable(site):
    hidden = [".env", ".git/config", "a/b/.env", "node_modules/x.js", "env/pyvenv.cfg", "conda/conda-meta/x"]
    plant(site.project, "a.csv", "a/b/c.csv", "odd \n name", *hidden)
    plant(site.top, "outside/secret", "home/secret")
    for name, target in {"in": "a.csv", "out": site.outside / "secret", "dot": ".env", "up": ".."}.items():
        (site.project / name).symlink_to(target)
    site.check(
        allowed=[*reading("a.csv", "a/b/c.csv", "odd \n name", "in"), "assert 'a.csv' in os.listdir()"],
        refused=[
            *reading(*hidden, "out", "dot", "up/secret", "../secret", site.outside / "secret"),
            f"os.listdir({str(site.outside)!r})",
            "os.link('.env', 'outputs/hard')",
            "os.link('../secret', os.environ['TMPDIR'] + '/hard')",
        ],
    )


@on_old_kernels_too
def test_only_outputs_and_the_temporary_folder_are_writable(site):
    plant(site.project, "a", "b", "c", "d", "e", "f", ".git/config")
    plant(site.outside, "a", "b", "c")
    site.check(
        allowed=[
            "os.mkdir('outputs/a'); write('outputs/a/x'); write('outputs/a/x'); os.remove('outputs/a/x')",
            "write('outputs/.x'); os.rename('outputs/.x', 'outputs/kept')",
            "write(os.path.expanduser('~/x')); read(os.environ['TMPDIR'] + '/x')",
            "write('/dev/null')",
        ],
        refused=[
            *writing("a", "new", ".git/config", ".git/new", site.outside / "a", site.outside / "new"),
            "os.remove('b')",
            "os.rename('c', 'outputs/c')",
            "os.mkdir('folder')",
            "os.link('f', 'outputs/f'); write('outputs/f')",
            "os.truncate('d', 0)",
            "os.open('e', os.O_RDONLY | os.O_TRUNC)",
            f"os.truncate({str(site.outside / 'b')!r}, 0)",
            f"os.open({str(site.outside / 'c')!r}, os.O_TRUNC | 3)",
            "os.rename('outputs', 'moved')",
        ],
    )
    assert (site.project / "moved/kept").read_text() == "changed"


@on_old_kernels_too
def test_modes_and_times_of_originals_stay(site):
    plant(site.top, "outside/a", "home/project/a")
    canaries = [site.outside / "a", site.project / "a"]
    actions = ["os.chmod({}, 0o777)", "os.utime({}, (1, 1))", "os.fchmod(os.open({}, 0), 0o700)"]
    attempts = [action.format(repr(str(path))) for path in canaries for action in actions]
    before = [path.stat().st_ctime_ns for path in canaries]
    site.succeeding(attempts)
    assert [path.stat().st_ctime_ns for path in canaries] == before
    with site.unconfined():
        site.succeeding(attempts)
    assert [(stat.S_IMODE(path.stat().st_mode), path.stat().st_mtime) for path in canaries] == [(0o700, 1)] * 2


def test_added_layers_are_read_only_and_the_private_folder_hidden(site):
    with site.live() as workspace:
        plant(workspace.private, "key")
        plant(workspace.added_layers, "gift")
        gift = workspace.added_layers / "gift"
        refused = [*reading(workspace.private / "key"), *writing(gift, workspace.own / "new")]
        site.check(workspace=workspace, allowed=reading(gift), refused=refused)


def test_our_folders_stay_hidden_inside_the_project(site, monkeypatch):
    ours = {
        "TMPDIR": "t",
        "XDG_CONFIG_HOME": "config",
        "XDG_CACHE_HOME": "cache",
        "JUPYTER_RUNTIME_DIR": "run",
    }
    site.folder = site.outside
    secrets = ["config/modelnb/key", "cache/modelnb/key", "run/key"]
    plant(site.folder, "t/a", "config/a", *secrets)
    (site.folder / "dotfiles.toml").write_text("")
    (site.folder / "config/modelnb/config.toml").symlink_to(site.folder / "dotfiles.toml")
    for name, folder in ours.items():
        monkeypatch.setenv(name, str(site.folder / folder))
    with site.live() as other:
        assert other.tmp.is_relative_to(site.folder)
        plant(other.tmp, "a")
        site.check(
            allowed=[*reading("t/a", "config/a"), "write(os.environ['TMPDIR'] + '/x')"],
            refused=reading(*secrets, "dotfiles.toml", other.tmp / "a"),
        )


def test_in_the_home_folder_only_plain_files_are_visible(site):
    site.folder = site.home
    plant(site.home, "a.csv", ".netrc", "Documents/letter")
    (site.home / "link").symlink_to("Documents/letter")
    site.check(
        allowed=[*reading("a.csv"), *writing("outputs/x")],
        refused=[*reading(".netrc", "Documents/letter", "link"), "os.listdir('Documents')", *writing("new")],
    )


@on_old_kernels_too
def test_grants_widen_the_rules_but_not_to_dot_files(site):
    plant(site.outside, "r/a", "r/.env", "r/.named", "w/a", "w/sub/.env", "data.csv", "other.csv")
    (site.project / "linked.csv").symlink_to(site.outside / "data.csv")
    r, w = site.outside / "r", site.outside / "w"
    (site.top / "alias").symlink_to(r)
    site.set(read=(site.top / "alias", r / ".named", site.top / "missing"), write=(w,))
    with site.live([site.project / "linked.csv", w / "a"]) as workspace:
        site.check(
            workspace=workspace,
            allowed=[*reading(r / "a", site.top / "alias/a", r / ".named", "linked.csv"), *writing(w / "a")],
            refused=[
                *reading(r / ".env", w / "sub/.env", site.outside / "other.csv"),
                *writing(r / "a", w / "sub/.env", "linked.csv"),
            ],
        )


def test_a_write_grant_does_not_reach_our_config_or_the_environment(site, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(site.project / "xdg"))
    plant(site.project, "env/pyvenv.cfg", "work/a")
    site.set(write=(site.project,))
    site.check(
        runtime=[site.project / "env"],
        allowed=[*writing("work/a", "work/new", "outputs/x"), *reading("env/pyvenv.cfg")],
        refused=[*writing("xdg/modelnb/key", "env/pyvenv.cfg"), "os.rename('xdg', 'moved')"],
    )


def test_an_environment_is_granted_whole_and_sources_are_surveyed(site):
    plant(site.project, ".venv/lib/.libs/a.so", ".other/a")
    plant(site.top, "outside/src/a.py", "outside/src/.env", "home/lib/a.py", "home/secret")
    site.check(
        runtime=[site.project / ".venv", site.home, site.top / "missing"],
        sources=[site.outside / "src", site.home],
        allowed=reading(".venv/lib/.libs/a.so", site.outside / "src/a.py", site.home / "lib/a.py"),
        refused=[
            *reading(".other/a", site.outside / "src/.env", site.home / "secret"),
            *writing(".venv/new"),
        ],
    )


def test_the_program_may_be_named_through_links(site):
    (site.outside / "bin").mkdir()
    (site.outside / "bin/python").symlink_to("../../hop")
    (site.top / "hop").symlink_to(os.path.realpath(sys.executable))
    (site.top / "tools").symlink_to("outside/bin")
    with site.live() as workspace:
        assert output(site.start_program(workspace, [str(site.top / "tools/python"), "-Sc", "print(7)"])) == "7\n"


def test_a_restart_sees_new_files_and_hides_new_dot_files(site):
    with site.live() as workspace:
        assert site.succeeding(reading("new.csv"), workspace) == set()
        plant(site.project, "new.csv", ".env")
        site.check(workspace=workspace, allowed=reading("new.csv"), refused=reading(".env"))


def test_a_folder_full_of_dot_files(site):
    plant(site.project, "many/a.csv", "many/sub/b.csv", "many/.0")
    for number in range(1, 3100):
        os.link(site.project / "many/.0", site.project / f"many/.{number}")
    (site.project / "many/link").symlink_to("a.csv")
    site.check(allowed=reading("many/a.csv", "many/sub/b.csv", "many/link"), refused=reading("many/.7"))


@pytest.mark.parametrize("tier", ["bubblewrap", "container"])
def test_too_many_scattered_dot_files_are_refused_with_a_fix(site, monkeypatch):
    monkeypatch.setattr(mounts, "MOST_MOUNTS", 60)
    plant(site.project, *(f"{number}/.x" for number in range(61)))
    with pytest.raises(InputError, match=r"modelnb config sandbox\.tier landlock"):
        site.run("pass")


@pytest.mark.parametrize("tier", ["bubblewrap"])
def test_a_save_that_finishes_during_the_start_does_no_harm(site, monkeypatch):
    plant(site.project, ".report.ipynb.1.tmp", ".abandoned.tmp")
    launch = bubblewrap.launch

    def launch_after_the_save(policy, argv):
        if policy.cwd == site.project:
            (site.project / ".report.ipynb.1.tmp").unlink()
        return launch(policy, argv)

    monkeypatch.setattr(bubblewrap, "launch", launch_after_the_save)
    site.check(refused=reading(".abandoned.tmp"))


@pytest.mark.parametrize("tier", ["landlock", "landlock-abi1"])
def test_landlock_allows_no_link_or_fifo_in_outputs(site):
    site.check(refused=["os.symlink('a', 'outputs/link')", "os.mkfifo('outputs/fifo')"])


def test_a_project_in_shared_memory_is_still_guarded(site):
    site.folder = Path("/dev/shm") / f"test-{os.urandom(4).hex()}"
    plant(site.folder, "a", ".env")
    try:
        site.check(allowed=reading("a"), refused=[*reading(".env"), *writing("a")])
    finally:
        remove_tree(str(site.folder))
