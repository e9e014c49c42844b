"""The commands of a turn for a Python program that has its own loop."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from modelnb.errors import refused_by_system
from modelnb.holders import Json
from modelnb.model import Usage
from modelnb.notebook import parameters as parameter_cells
from modelnb.notebook.findings import Finding, Move

from .client import Call, Command
from .results import AnswerResult, OpenResult, Result, StepResult

PathLike = str | os.PathLike[str]
Parameters = str | Mapping[str, object]


class Turn:
    """A notebook's turns. Each method is the command of its name, and leaving a `with` block is `close`.

    With `wait`, a method returns as `running` after so many seconds, and the method `wait` gives the result later.
    """

    def __init__(self, notebook: PathLike, approve: Callable[[str], bool | str] | None = None) -> None:
        self.notebook = Path(notebook)
        # The program may change its folder between two steps.
        self._path = self.notebook.absolute()
        self._approve = approve

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(
        self,
        question: str,
        *,
        data: PathLike | Sequence[PathLike] = (),
        privacy: Literal["values", "schema"] | None = None,
        seed: int | None = None,
        proof: Literal["auto", "always", "never"] | None = None,
        max_steps: int | None = None,
        cell_timeout: float | None = None,
        wait: float | None = None,
    ) -> OpenResult:
        """Start a turn. The result's `output` is for your model's prompt."""
        paths = [os.path.abspath(each) for each in ([data] if isinstance(data, str | os.PathLike) else data)]
        options = {"privacy": privacy, "seed": seed, "proof": proof}
        limits = {"max_steps": max_steps, "cell_timeout": cell_timeout}
        return OpenResult(**self._send("open", {"question": question, "data": paths, **options, **limits}, wait))

    def step(
        self,
        code: str,
        *,
        kind: Literal["python", "sql", "bash", "retract"] | None = None,
        plan: str | None = None,
        parameters: Parameters = "",
        replace: str | None = None,
        scratch: bool = False,
        wait: float | None = None,
    ) -> StepResult:
        """Run code as a new cell, or in the place of the cell `replace`. With `scratch`, nothing of it is kept."""
        given = {"code": code, "kind": kind, "plan": plan, "parameters": _lines(parameters), "replace": replace}
        return StepResult(**self._send("step", given | {"scratch": scratch}, wait))

    def answer(
        self,
        text: str,
        *,
        kind: Literal["answer", "ask", "unanswerable", "intended"] | None = None,
        plan: str | None = None,
        parameters: Parameters = "",
        replace: str | None = None,
        wait: float | None = None,
    ) -> AnswerResult:
        """Check the answer and prove the notebook. Unless the answer is `sent-back`, that ends the turn."""
        given = {"text": text, "kind": kind, "plan": plan, "parameters": _lines(parameters), "replace": replace}
        return AnswerResult(**self._send("answer", given, wait))

    def undo(self, *, wait: float | None = None) -> StepResult:
        """Take back the last step, or stop one that is running. After the answer, take back the whole turn."""
        return StepResult(**self._send("undo", {}, wait))

    def wait(self, seconds: float | None = None) -> Result:
        """Return the result of the command that was still running."""
        found = self._send("wait", {}, seconds)
        if "answer" in found:
            return AnswerResult(**found)
        return OpenResult(**found) if "cells" in found else StepResult(**found)

    def close(self) -> None:
        """End the notebook's kernel now. An open turn can still go on, in a new one."""
        self._send("close", {}, None)

    def _send(self, command: Command, given: Mapping[str, object], wait: float | None) -> dict[str, Any]:
        try:
            found = Call(
                self._path, command, given, wait=wait, approve=self._decide if self._approve else None
            ).result()
        except OSError as error:
            raise refused_by_system(error) from error
        found["notebook"] = self.notebook
        if "figures" in found:
            found["figures"] = [Path(each) for each in found["figures"]]
        if "usage" in found:
            found["usage"] = Usage(**found["usage"])
        if "findings" in found:
            found["findings"] = [_finding(**each) for each in found["findings"]]
        return found

    def _decide(self, approval: Json) -> Json:
        assert self._approve is not None
        given = self._approve(approval["code"])
        return {"run": bool(given), "code": given if isinstance(given, str) else None}


def _finding(moves: Sequence[Json], **fields: Any) -> Finding:
    return Finding(**fields, moves=[Move(**each) for each in moves])


def _lines(parameters: Parameters) -> str:
    return parameters if isinstance(parameters, str) else parameter_cells.lines(parameters)
