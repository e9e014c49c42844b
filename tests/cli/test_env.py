import json

from modelnb.cli import main
from modelnb.config import load_settings
from modelnb.pins import remember_packages, user_environment
from support import command, write_notebook


def pinned(name, pin, **metadata):
    return write_notebook(name, f'# /// script\n# dependencies = ["{pin}"]\n# ///', modelnb=metadata)


def test_build_list_and_prune(project, index, capsys):
    def env(*arguments):
        assert main(["env", *arguments]) == 0
        return capsys.readouterr().out

    index.add("alpha")
    index.add("ipykernel")
    pinned("forged.ipynb", "alpha==1.0", hashes={"alpha==1.0": ["0" * 64]})
    # Built by another process, since a process keeps what it has used from being pruned.
    done = command("env", "build", "forged.ipynb", pinned("good.ipynb", "alpha==1.0"), "--json")
    forged, good = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 3 and "alpha" in forged["error"]["message"]
    assert good["pins"] == ["alpha==1.0", "ipykernel==1.0"]
    (listed,) = json.loads(env("--json"))["environments"]
    assert listed["pins"] == good["pins"] and "alpha==1.0, ipykernel==1.0" in env("list")
    assert json.loads(env("--json", "prune"))["removed"] == []
    assert json.loads(env("prune", "--days", "0", "--json"))["removed"] == [listed]
    assert env("prune", "--all") == "Removed: 0 environments, 0 bytes.\n"


def test_forget(project, index):
    index.add("alpha")
    remember_packages(project, ["alpha"])
    assert user_environment(load_settings(), project).provides("alpha")
    assert main(["env", "forget"]) == 0
    assert not user_environment(load_settings(), project).provides("alpha")


def test_bad_usage(project):
    write_notebook("plain.ipynb", "1")
    for arguments in (["build"], ["build", "plain.ipynb"], ["prune", "--days", "-1"], ["prune", "--days", "nan"]):
        assert main(["env", *arguments]) == 2
