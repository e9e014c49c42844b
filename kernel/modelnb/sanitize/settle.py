"""Repeats a repair until it finds nothing to change."""

from collections.abc import Callable

ROUNDS = 5


class UncheckableError(Exception):
    """The text is over a size limit, or its repairs do not come to rest."""


def settle(repair: Callable[[str], str], text: str) -> str:
    """One repair may uncover or create another problem, so only text that passes untouched is returned.

    This is also what makes every filter idempotent.
    """
    for _ in range(ROUNDS):
        repaired = repair(text)
        if repaired == text:
            return text
        text = repaired
    raise UncheckableError
