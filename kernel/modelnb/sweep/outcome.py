"""What one run gave, wherever it ran, and what that rests on."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from modelnb.notebook.cells import Notebook, ours
from modelnb.sandbox import OUTPUTS

from .dependencies import Needs


@dataclass(frozen=True)
class Outcome:
    """The files that the run wrote go with it, in a folder. `needs` is None if they aren't known in full."""

    notebook: Notebook
    status: Literal["ok", "failed"]
    seconds: float
    error: str = ""
    needs: Needs | None = None
    notes: list[str] = field(default_factory=list)

    def has_its_files(self, folder: Path) -> bool:
        """A full disk, or a prune that was cut short, can leave some out."""
        written = sum(each["access"] == "written" for each in ours(self.notebook)["files"])
        return not written or written == sum(len(names) for _, _, names in os.walk(folder / OUTPUTS))

    def dumps(self) -> bytes:
        return json.dumps({**vars(self), "needs": self.needs and asdict(self.needs)}).encode()

    @classmethod
    def loads(cls, text: bytes) -> "Outcome":
        fields: dict[str, Any] = json.loads(text)
        return cls(**{**fields, "needs": fields["needs"] and Needs(**fields["needs"])})
