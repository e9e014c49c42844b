"""What one run gave, wherever it ran, and what that rests on."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from modelnb.notebook.cells import Notebook

from .needs import Needs


@dataclass(frozen=True)
class Outcome:
    """The files that the run wrote go with it, in a folder. `needs` is None if they aren't known in full."""

    notebook: Notebook
    status: Literal["ok", "failed"]
    seconds: float
    error: str = ""
    needs: Needs | None = None
    notes: list[str] = field(default_factory=list)

    def dumps(self) -> bytes:
        return json.dumps({**vars(self), "needs": self.needs and asdict(self.needs)}).encode()

    @classmethod
    def loads(cls, text: bytes) -> "Outcome":
        fields: dict[str, Any] = json.loads(text)
        return cls(**{**fields, "needs": fields["needs"] and Needs(**fields["needs"])})
