"""The interface that every sandbox tier provides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .policy import Policy
from .supervisor.plan import Launch


@dataclass(frozen=True)
class Tier:
    """One way to enforce a policy. `gaps` lists what it can't enforce on this machine, for this user.

    `program` is what it relies on outside, and `needs` what it must itself read inside. `untested` names what it runs
    on here, if our tests have never run on that. `monitored` tells whether programs run under the monitor, and
    `overlays` whether a clean run can have the project at its real path.
    """

    name: str
    gaps: tuple[str, ...]
    launch: Callable[[Policy, Sequence[str]], Launch] = field(repr=False, compare=False)
    program: str | None = None
    needs: tuple[Path, ...] = ()
    untested: str | None = None
    monitored: bool = False
    overlays: bool = False


class Unusable(Exception):
    """A tier does not work here."""

    def __init__(self, problem: str, fix: str | None = None) -> None:
        super().__init__(problem, fix)
        self.problem = problem
        self.fix = fix
