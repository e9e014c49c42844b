"""Which cells the clean runs of a test have started."""

from modelnb.proof.runner import Runner


def started_cells(monkeypatch):
    """Return a list that gets the source of each cell that a clean run starts, in any kernel."""
    sources, run_cell = [], Runner._run_cell

    async def noting(self, index, source, *more):
        sources.append(source)
        return await run_cell(self, index, source, *more)

    monkeypatch.setattr(Runner, "_run_cell", noting)
    return sources
