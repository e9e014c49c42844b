"""The two kernels that a notebook file's next question can go on from: the live one, and that of the last proof."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from modelnb.errors import Error
from modelnb.events import Notice
from modelnb.notebook.cells import Notebook, code_cells, tags_of
from modelnb.notebook.file import NotebookFile
from modelnb.proof.kept_run import KeptRun, is_worth_keeping
from modelnb.sandbox import OUTPUTS
from modelnb.subkernel.kernel import CellRun, GuestError
from modelnb.subkernel.live import LiveKernel
from modelnb.subkernel.setup import Setup
from modelnb.tools.toolbox import Toolbox
from modelnb.turn.door import Door


@dataclass(frozen=True)
class Parked:
    """A live kernel between two questions, with its door's `ran` and `runs`, and the cells as they were saved."""

    live: LiveKernel
    ran: dict[str, float]
    runs: dict[str, tuple[str, CellRun]]
    saved: list[object]


class KeptKernels:
    def __init__(self) -> None:
        self.run = KeptRun()
        self._parked: Parked | None = None

    def size(self) -> int:
        return self.run.size() + (self._parked.live.kernel.size() if self._parked else 0)

    async def close(self) -> None:
        parked, self._parked = self._parked, None
        try:
            await self.run.close()
        finally:
            if parked is not None:
                await parked.live.close()

    def may_park(self, door: Door) -> bool:
        """Return whether the live kernel is worth keeping, and leaves room for a clean run of its size."""
        setup, kernel = door.live.setup, door.live.kernel
        if kernel.death is not None or door.state.undo_is_incomplete or door.state.keeps_record:
            return False
        return is_worth_keeping(setup, sum(door.ran.values())) and 2 * kernel.size() <= setup.settings.keep_memory

    def park(self, door: Door, path: Path) -> bool:
        """Take over the live kernel of a turn that was proved. Return False if it is not kept."""
        if self.run.setup is None or door.state.result.verdict != "reproduced" or not self.may_park(door):
            return False
        try:
            saved = NotebookFile(path).current()
        except (Error, OSError):
            return False
        # The tools' processes have this command's keys.
        door.live.dispatcher.toolbox.close()
        self._parked = Parked(door.live, door.ran, door.runs, code_and_outputs(saved))
        return True

    async def resume(self, notebook: Notebook, setup: Setup, show: Callable[[Notice], None]) -> Parked | None:
        """Hand over the live kernel if it is as a new one would be after the notebook's cells. Else say why not."""
        if self.run.setup is None and self._parked is None:
            return None
        why = await self.run.why_live_kernel_is_stale(notebook, setup) or await _why_stale(self._parked, notebook)
        parked, self._parked = self._parked, None
        if parked is not None and not why:
            parked.live.setup = parked.live.kernel.setup = setup
            parked.live.dispatcher.toolbox = Toolbox(setup.project.folder)
            return parked
        if parked is not None:
            await parked.live.close()
        show(Notice(f"The earlier cells run again, since {why}."))
        return None


async def _why_stale(parked: Parked | None, notebook: Notebook) -> str:
    """Return why the live kernel can't go on although the clean run beside it can, or nothing."""
    if parked is None:
        return "the last question's kernel could not be kept"
    if parked.saved != code_and_outputs(notebook):
        return "the notebook has been changed"
    kernel = parked.live.kernel
    try:
        # A proof puts its own files in outputs/, and a database connection would go on with the one from before.
        lost = await kernel.call("lost_files", folder=str(kernel.setup.project.outputs))
    except GuestError:
        return f"the kept kernel {kernel.death or 'does not answer'}"
    return f"a file in {OUTPUTS}/ that the cells hold open has been replaced" if lost else ""


def code_and_outputs(notebook: Notebook) -> list[object]:
    return [(cell["id"], cell["source"], tags_of(cell), cell["outputs"]) for _, cell in code_cells(notebook)]
