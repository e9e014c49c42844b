import pytest

import modelnb
from agent_turns import NOTEBOOK, all_processes
from modelnb import holders
from support import all_ended, wait_until


@pytest.fixture(autouse=True)
def no_process_stays(project):
    yield
    processes = all_processes()
    for each in holders.listed():
        if each.kind == "agent" and each.notebook.startswith(str(project)):
            modelnb.turn(each.notebook).close()
    wait_until(lambda: all_ended(processes))


@pytest.fixture
def turn(project):
    """An open turn with no table, whose kernel starts quickly. `n.txt` has the numbers 1 and 2."""
    (project / "n.txt").write_text("1\n2\n")
    opened = modelnb.turn(NOTEBOOK)
    assert opened.open("What is the total?").status == "open"
    return opened
