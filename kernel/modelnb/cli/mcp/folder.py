"""The served folder: a client may name only what code in that folder could read."""

import os
from pathlib import Path

from modelnb.errors import InputError
from modelnb.notebook import file
from modelnb.notebook.cells import ours
from modelnb.sandbox import OUTPUTS, Project
from modelnb.sandbox.files.names import is_hidden_name
from modelnb.sandbox.paths import is_home_or_above, real
from modelnb.text import clip

_LONGEST_PATH = 2000


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = real(root)
        self._project = Project(self.root, self.root, shallow=is_home_or_above(self.root))

    def admit(self, given: str) -> str:
        """Return the same place by a path without links, or refuse it. A refusal doesn't tell what exists outside."""
        if not given.strip() or "\0" in given or len(given) > _LONGEST_PATH:
            raise InputError("usage", f"{clip(given, 80)!r} is not a path. Name a file in {self.root}.")
        named = self.root / os.path.expanduser(given)
        target = real(named)
        # At a loop of links, real() stops resolving, and what it returns may still hold one.
        if not target.is_relative_to(self.root) or any(map(os.path.islink, (target, *target.parents))):
            raise self._outside(given)
        relative = target.relative_to(self.root)
        if any(map(is_hidden_name, relative.parts)) or (relative.parts and not self._project.shows(target)):
            raise self._hidden(given)
        if self._project.shallow and not relative.parts:
            raise self._hidden(given)
        return str(target if os.path.isabs(given) else relative)

    def is_under_outputs(self, admitted: str) -> bool:
        """Return whether a notebook's code may be able to write there."""
        return OUTPUTS in (self.root / admitted).relative_to(self.root).parts

    def require_home_inside(self, path: Path) -> None:
        """Refuse a notebook which says that it ran outside this folder."""
        if os.path.isfile(path) and (name := ours(file.read(path)).get("folder")):
            home = real(path).parent / name
            try:
                if "\0" in name or real(home) != self.root:
                    self.admit(str(home))
            except InputError:
                raise self._outside(f"The folder in which {path} says that it ran") from None

    def _outside(self, what: str) -> InputError:
        return InputError(
            "outside-folder",
            f"{what} leads out of {self.root}, the only folder that this server may use. Name a path inside it.",
        )

    def _hidden(self, given: str) -> InputError:
        if self._project.shallow:
            rule = (
                f"In {self.root}, only the plain files directly there are. Start `modelnb mcp` in a project's folder."
            )
        else:
            rule = "Dot-files, environments, special files and modelnb's own folders never are. Name another path."
        return InputError("path-hidden", f"{given} is not served. {rule}")
