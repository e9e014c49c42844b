"""Failures that a user can mend. Each message names the cause and the fix."""

import sys
from typing import Any


class Error(Exception):
    """A failure. `code` is a stable name for programs, and `exit_code` is what the command exits with."""

    exit_code = 1

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class InputError(Error):
    """Bad usage or bad input."""

    exit_code = 2


class UnavailableError(Error):
    """Something needed can't be had: a sandbox, a model endpoint, an environment."""

    exit_code = 3


def as_parts(error: Error) -> list[Any]:
    """Return an error as JSON, for another process of ours."""
    return [error.exit_code, error.code, error.message, getattr(error, "__notes__", [])]


def from_parts(parts: list[Any]) -> Error:
    exit_code, code, message, notes = parts
    error = {each.exit_code: each for each in (Error, InputError, UnavailableError)}[exit_code](code, message)
    for note in notes:
        error.add_note(note)
    return error


def refuse_windows() -> None:
    """Raise on Windows. Call this before importing the rest, which needs POSIX."""
    if sys.platform == "win32":
        raise UnavailableError(
            "no-sandbox",
            "There is no sandbox for Windows itself. Run `wsl --install`, then install and run modelnb inside WSL 2.",
        )


def refused_by_system(error: OSError) -> UnavailableError:
    place = f" ({error.filename})" if error.filename else ""
    return UnavailableError(
        "system", f"The system refused: {error.strerror or error}{place}. Mend that, and try again."
    )


def missing_extra(what: str, extra: str, error: ImportError) -> UnavailableError:
    """Say how to install an extra, without naming our own package: on a public index that may be a stranger's."""
    message = f'{what} needs the package {error.name}. In a clone of Model Notebook, run: pip install ".[{extra}]"'
    if command := _install_command(extra):
        message += f"\nWithout a clone: {command}"
    return UnavailableError("missing-extra", message)


def _install_command(extra: str) -> str | None:
    """Return a command that needs no clone and no active environment. An environment that uv made has no pip."""
    import shlex
    from importlib.metadata import PackageNotFoundError, requires
    from importlib.util import find_spec

    try:
        declared = [line.partition(";") for line in requires("modelnb") or ()]
    except PackageNotFoundError:
        return None
    wanted = [name.strip() for name, _, marker in declared if marker.replace('"', "'").endswith(f"== '{extra}'")]
    installer = ["pip", "install"] if find_spec("pip") else ["uv", "pip", "install", "--python", sys.executable]
    # Without -P, a pip.py beside a stranger's notebook would run.
    return shlex.join([sys.executable, "-P", "-m", *installer, *wanted]) if wanted else None


def require_extra(what: str, extra: str, *modules: str) -> None:
    """Raise if a module is missing, without importing it."""
    from importlib.util import find_spec

    for module in modules:
        if not find_spec(module):
            raise missing_extra(what, extra, ImportError(name=module))
