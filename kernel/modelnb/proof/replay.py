"""`replay`: run a notebook again without a model, and compare. The file never changes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from modelnb.config import Settings
from modelnb.notebook import file
from modelnb.subkernel.setup import Setup

from .report import ReplayResult
from .runner import OnCell, clean_run, with_installs
from .verify import verify


async def replay(
    path: Path,
    settings: Settings,
    *,
    data: Sequence[Path] = (),
    recorded_data: bool = False,
    current_env: bool = False,
    on_cell: OnCell = lambda done, total: None,
    on_note: Callable[[str], None] = lambda text: None,
) -> ReplayResult:
    notebook = file.read(path)
    setup = with_installs(Setup.for_folder(path.resolve().parent, settings, data), notebook)
    async with clean_run(setup, notebook, "replay", on_cell=on_cell) as run:
        return await verify(notebook, run, "replay", path)
