"""What every tier provides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .policy import Policy
from .warden.plan import Launch


@dataclass(frozen=True)
class Tier:
    """`gaps` is what it can't enforce on this machine, for this user."""

    name: str
    gaps: tuple[str, ...]
    launch: Callable[[Policy, Sequence[str]], Launch] = field(repr=False, compare=False)


class Unusable(Exception):
    """A tier does not work here."""

    def __init__(self, problem: str, fix: str | None = None) -> None:
        super().__init__(problem, fix)
        self.problem = problem
        self.fix = fix
