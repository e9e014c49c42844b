"""The limits of a grid, and the errors that its readers share."""

from modelnb.errors import InputError

from .values import MAX_DEPTH

MAX_RUNS = 100_000
MAX_BYTES = 20_000_000


def require_size(count: int, source: str) -> None:
    if not count:
        raise empty(source)
    if count > MAX_RUNS:
        raise InputError("grid-too-large", f"{source} gives more than {MAX_RUNS:,} runs. Split it into several sweeps.")


def empty(source: str) -> InputError:
    return InputError("grid-empty", f"{source} has no runs. Give at least one row of values.")


def too_deep(source: str) -> InputError:
    return invalid(source, f"it is nested more than {MAX_DEPTH} deep. Put such data in a file, and pass its path")


def invalid(where: str, why: str) -> InputError:
    return InputError("grid-invalid", f"{where}: {why}.")
