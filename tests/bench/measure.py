import statistics
import subprocess
import time
from dataclasses import dataclass

from support import BIN


@dataclass
class Row:
    """`target` is the most that `ours / theirs` may be. Without `theirs`, it bounds `ours` itself."""

    name: str
    ours: float
    theirs: float | None
    target: float | None
    unit: str = "s"
    at_least: bool = False


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def side_by_side(name, ours, theirs, target, rounds=7):
    """Each side returns its time. They take turns, after a round to warm up, so that drift hits both alike."""
    pairs = [(ours(), theirs()) for _ in range(rounds + 1)][1:]
    return Row(name, *(statistics.median(times) for times in zip(*pairs, strict=True)), target)


def run(program, *arguments):
    def work():
        done = subprocess.run([BIN / program, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return timed(work)
