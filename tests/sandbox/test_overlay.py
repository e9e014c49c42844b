"""The overlay, in which a clean run has the project at its real path."""

import os
from pathlib import Path

import pytest

from sandbox.harness import NOBODY, eventually, output, plant
from sandbox.test_files import reading, writing
from sandbox.test_view import contents

pytestmark = pytest.mark.parametrize("tier", ["bubblewrap"])


def test_the_project_is_at_its_path_and_no_original_changes(site):
    plant(site.project, "a", "b", "same", "sub/c", "sub/.env", "made", "outputs/old", "outputs/input", "env/pyvenv.cfg")
    before, real = contents(site.project), site.project
    with site.scratch([real / "outputs/input"], writable=True, overlay=True, hide=[real / "made"]) as workspace:
        allowed = [
            f"assert os.getcwd() == {str(real)!r} and os.listdir('outputs') == ['input']",
            "assert sorted(os.listdir()) == ['a', 'b', 'env', 'outputs', 'same', 'sub'] and os.listdir('sub') == ['c']",
            f"assert os.stat('a').st_ctime_ns == {(real / 'a').stat().st_ctime_ns}",
            f"assert os.stat('sub').st_mtime_ns == {(real / 'sub').stat().st_mtime_ns}",
            *writing(real / "a", "made", "sub/new"),
            "open('same', 'r+').close(); os.remove('b'); write('draft'); os.rename('draft', 'outputs/new')",
        ]
        refused = [*reading("sub/.env", "outputs/old"), *writing("env/new", "../new")]
        assert site.succeeding([*allowed, *refused], workspace, runtime=[real / "env"]) == set(allowed)
        assert workspace.written() == [Path(name) for name in ("a", "made", "outputs/new", "sub/new")]
    assert contents(site.project) == before


def test_the_proof_keeps_the_live_write_rule(site):
    plant(site.project, "a", "granted/a")
    site.set(write=(site.project / "granted",))
    before = contents(site.project)
    with site.scratch(overlay=True) as workspace:
        allowed = writing("outputs/new", "granted/a")
        assert site.succeeding([*allowed, *writing("a", "new")], workspace) == set(allowed)
    assert contents(site.project) == before and not (site.project / "outputs").exists()


@pytest.mark.parametrize("granted", ["granted", "."])
def test_a_real_run_writes_to_a_granted_folder_but_has_its_own_outputs(site, granted):
    plant(site.project, "granted/.env", "outputs/old")
    site.set(write=(site.project / granted,))
    with site.scratch(writable=True, overlay=True, is_real=True) as workspace:
        allowed = writing("granted/new", "outputs/new")
        assert site.succeeding([*allowed, *reading("granted/.env", "outputs/old")], workspace) == set(allowed)
        assert workspace.written() == [Path("outputs/new")]
    assert (site.project / "granted/new").exists() and os.listdir(site.project / "outputs") == ["old"]


@pytest.mark.parametrize("uid", [0])
def test_a_colleague_s_folder_can_be_written_in(site):
    if os.getuid() != 0:
        pytest.skip("only root can give a folder away")
    plant(site.project, "theirs/a")
    os.chown(site.project / "theirs", NOBODY, NOBODY)
    os.chown(site.project / "theirs/a", 0, NOBODY)
    with site.scratch(writable=True, overlay=True) as workspace:
        assert len(site.succeeding(writing("theirs/new", "theirs/a"), workspace)) == 2
    assert (site.project / "theirs/a").read_text() == "canary"


def test_renewing_removes_what_a_run_added_and_notices_any_other_change(site):
    plant(site.project, "a", "sub/b", "made")
    code = """
        import os, time
        os.makedirs('new/deep'); open('a', 'r+').close()
        for name in ('made', 'sub/new', 'outputs/new', os.environ['TMPDIR'] + '/done'):
            open(name, 'w').close()
        while os.path.exists('outputs/new') or not os.path.exists(os.environ['TMPDIR'] + '/go'):
            time.sleep(0.01)
        print(sorted(os.listdir()), os.listdir('sub'))
        open('a', 'a').write('changed')
    """
    with site.scratch(writable=True, overlay=True, hide=[site.project / "made"]) as workspace:
        process = site.start(workspace, code)
        eventually((workspace.tmp / "done").exists)
        workspace.renew()
        (workspace.tmp / "go").touch()
        assert output(process) == "['a', 'outputs', 'sub'] ['b']\n"
        with pytest.raises(OSError, match="has changed"):
            workspace.renew()
