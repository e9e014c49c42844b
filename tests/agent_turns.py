"""What the tests of `modelnb turn` share."""

import json
import subprocess
from pathlib import Path

import psutil
import pytest

import modelnb
from modelnb import holders
from support import BIN, all_ended, cells, command, descendants, read, wait_until

NOTEBOOK = Path("report.ipynb")
TOTAL = "total = sum(map(int, open('n.txt')))"
AT_GATE = "import time\nwhile not open('gate.txt').read():\n    time.sleep(0.02)"
# A step that says when it runs, and ends once the test lets it.
HELD = f"""print('run', file=open('outputs/runs.txt', 'a'), flush=True)
{AT_GATE}
held = len(open('outputs/runs.txt').readlines())
held"""


def send(action, *arguments, **options):
    """Return the exit code and the JSON of a command."""
    done = command("turn", action, NOTEBOOK, *arguments, "--json", **options)
    return done.returncode, json.loads(done.stdout)


def start(action, *arguments):
    words = [BIN / "modelnb", "turn", action, NOTEBOOK, *arguments, "--json"]
    return subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


def result_of(process):
    return json.loads(process.communicate(timeout=120)[0])


def sending(to):
    return f"import modelnb_tools\nmodelnb_tools.send({to!r})"


def shut_gate():
    Path("gate.txt").write_text("")


def open_gate():
    Path("gate.txt").write_text("open")


def start_held(code=HELD):
    shut_gate()
    process = start("step", code)
    wait_until(Path("outputs/runs.txt").exists)
    return process


def ok(result):
    assert result.status == "ok", result
    return result


def value(turn, expression):
    """Return what a scratch step shows."""
    output = ok(turn.step(expression, scratch=True)).output
    return output.partition("<output>\n")[2].partition("\n</output>")[0]


def error_of(function, *arguments, **options):
    with pytest.raises(modelnb.Error) as raised:
        function(*arguments, **options)
    return raised.value


def steps():
    return [cell.source for cell in cells(read(NOTEBOOK), "step")]


def cell_with(notebook, id):
    return next(cell for cell in notebook.cells if cell.id == id)


def proved(result):
    """Check that the answer is proved, and that a cold replay agrees. Return its text."""
    assert (result.status, result.verdict) == ("answered", "reproduced"), result
    assert modelnb.replay(NOTEBOOK).verdict == "reproduced"
    return result.answer


def own_holders():
    return [each for each in holders.listed() if each.kind == "agent" and Path(each.notebook).parent == Path.cwd()]


def all_processes():
    return [process for each in own_holders() for process in (psutil.Process(each.pid), *descendants(each.pid))]


def kill_process():
    processes = all_processes()
    processes[0].kill()
    wait_until(lambda: all_ended(processes))


def kill_kernel():
    (holder,) = own_holders()
    kernels = descendants(holder.pid)
    for child in psutil.Process(holder.pid).children():
        child.kill()
    wait_until(lambda: all_ended(kernels))
