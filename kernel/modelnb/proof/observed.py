"""Reads what the guest saw during a run, and decides from it whether another run would give the same."""

from dataclasses import dataclass

from modelnb.text import clip

from .runner import CleanRun


@dataclass(frozen=True)
class Observed:
    # Why the run can't be cached, as words that follow "since". Empty if it can.
    unrepeatable: str
    # The times of files that the code read, in nanoseconds.
    file_times: frozenset[int] = frozenset()
    knows_place: bool = True
    missing_modules: tuple[str, ...] = ()


def in_run(run: CleanRun) -> Observed:
    match run.observed:
        case {
            "unrepeatable": str() | None as reason,
            "excused_program": bool(excused),
            "file_times": list(times),
            "knows_place": bool(knows_place),
            "missing_modules": list(modules),
        } if all(type(each) is int for each in times) and all(type(each) is str for each in modules):
            reason = clip(reason, 300) if reason else _seen_by_host(run, excused_program=excused)
            return Observed(reason, frozenset(times), knows_place, tuple(modules))
    return Observed("the kernel did not report what the code has done")


def _seen_by_host(run: CleanRun, *, excused_program: bool) -> str:
    if run.dispatcher.entries:
        return "the code calls a tool"
    if run.started_programs and not excused_program:
        return "the code starts a program or a process, which can't be watched"
    if run.gaps:
        return "not all that the code does can be watched here"
    return ""
