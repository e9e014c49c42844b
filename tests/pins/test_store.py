import errno
import os

import pytest

from modelnb.config import cache_folder
from modelnb.errors import UnavailableError
from modelnb.pins import list_built, pinned_environment, prune

BUILD = "pins.pinned_environment(base, [], {}, None, %s)"


def folders():
    return [path.name for path in (cache_folder() / "envs").iterdir() if path.name != "locks"]


def test_parallel_runs_build_once(start):
    processes = [start(f"print({BUILD % 'print'}.layers[0])") for _ in range(3)]
    outputs = [process.communicate()[0] for process in processes]
    assert "".join(outputs).count("Installing") == 1
    assert {output.splitlines()[-1] for output in outputs} == {str(list_built()[0].path / "site")}


@pytest.mark.parametrize("then", ["build", "prune"])
def test_a_kill_leaves_nothing_that_is_used(start, look, then):
    process = start(BUILD % "lambda step: step.startswith('Compiling') and input('waiting\\n')")
    assert process.stdout.readline() == "waiting\n"
    assert prune(everything=True) == [] and len(folders()) == 1
    process.kill()
    process.wait()
    assert list_built() == []
    if then == "build":
        pinned_environment(look(), [], {}, None)
        assert folders() == [list_built()[0].key]
    else:
        assert prune() == folders() == []


def test_a_full_disk_leaves_nothing(look):
    def fill_up(step):
        if step.startswith("Compiling"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(UnavailableError, match=r"No space left.*modelnb env prune"):
        pinned_environment(look(), [], {}, None, fill_up)
    assert folders() == []


def test_prune_spares_what_is_recent_or_in_use(start):
    process = start(BUILD % "str" + "; input('running\\n')")
    assert process.stdout.readline() == "running\n"
    assert prune(everything=True) == []
    process.communicate("\n")
    (built,) = list_built()
    assert built.pins == ("ipykernel==1.0",) and built.size > 0
    assert prune(older_than_days=1) == []
    os.utime(built.path / "built.json", (0, 0))
    assert [removed.key for removed in prune(older_than_days=1)] == [built.key]
    assert folders() == []


def test_a_damaged_build_is_made_again(look):
    first = pinned_environment(look(), [], {}, None)
    (list_built()[0].path / "built.json").write_text("{")
    assert pinned_environment(look(), [], {}, None) == first
    assert len(list_built()) == 1


def test_an_empty_cache():
    assert list_built() == prune(everything=True) == []
