"""A model writes the notebook once. It then runs without the model, and proves that it gives the same result.

The names in `__all__` are the public interface; every module of this package is private.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api import (
        AskResult,
        BatchResult,
        CellResult,
        RecordResult,
        ReplayResult,
        RunResult,
        Usage,
        ask,
        batch,
        form,
        record,
        replay,
    )
    from .errors import Error, InputError, UnavailableError
    from .tools.tool import tool

__version__ = "0.1.0"
__all__ = [
    "AskResult",
    "BatchResult",
    "CellResult",
    "Error",
    "InputError",
    "RecordResult",
    "ReplayResult",
    "RunResult",
    "UnavailableError",
    "Usage",
    "ask",
    "batch",
    "form",
    "record",
    "replay",
    "tool",
]


def __getattr__(name: str) -> object:
    """The kernel and the command line import this package first, and must start fast."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    if not name.endswith("Error"):
        import_module(".errors", __name__).refuse_windows()
    module = ".errors" if name.endswith("Error") else ".tools.tool" if name == "tool" else ".api"
    return getattr(import_module(module, __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
