"""A model writes the notebook once. It then runs without the model, and proves that it gives the same result.

The names in `__all__` are the public interface; every module of this package is private.
"""

import sys
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api import (
        AnswerResult,
        AskResult,
        AuditResult,
        BatchResult,
        CellResult,
        DiffResult,
        ExplainResult,
        FieldOrigin,
        Finding,
        Move,
        OpenResult,
        RecordResult,
        ReplayResult,
        ReportResult,
        RunResult,
        SkillResult,
        StepResult,
        TidyResult,
        Turn,
        Usage,
        ask,
        audit,
        batch,
        diff,
        explain,
        form,
        record,
        replay,
        report,
        skill,
        tidy,
        turn,
    )
    from .errors import Error, InputError, UnavailableError
    from .tools.tool import tool

__version__ = "0.1.0"
__all__ = [
    "AnswerResult",
    "AskResult",
    "AuditResult",
    "BatchResult",
    "CellResult",
    "DiffResult",
    "Error",
    "ExplainResult",
    "FieldOrigin",
    "Finding",
    "InputError",
    "Move",
    "OpenResult",
    "RecordResult",
    "ReplayResult",
    "ReportResult",
    "RunResult",
    "SkillResult",
    "StepResult",
    "TidyResult",
    "Turn",
    "UnavailableError",
    "Usage",
    "ask",
    "audit",
    "batch",
    "diff",
    "explain",
    "form",
    "record",
    "replay",
    "report",
    "skill",
    "tidy",
    "tool",
    "turn",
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


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        """Keep such as `modelnb.report` the function: importing a subpackage would put that in its place."""
        if name not in __all__ or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
