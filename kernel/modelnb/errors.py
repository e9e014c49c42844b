"""Failures that a user can mend. Each message names the cause and the fix."""

import sys


class Error(Exception):
    """`code` is a stable name for programs; `exit_code` is what the command exits with."""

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


def refuse_windows() -> None:
    """Call it before importing the rest, which needs POSIX."""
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
    """The command installs from a path: on a public index, our name may be a stranger's."""
    return UnavailableError(
        "missing-extra",
        f'{what} needs the package {error.name}. In a clone of Model Notebook, run: pip install ".[{extra}]"',
    )


def require_extra(what: str, extra: str, *modules: str) -> None:
    """For modules that are slow to import, or that another process imports."""
    from importlib.util import find_spec

    for module in modules:
        if not find_spec(module):
            raise missing_extra(what, extra, ImportError(name=module))
