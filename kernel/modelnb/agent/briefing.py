"""What an author is told of a turn: the rules, the notebook and its data, and the result of each action."""

import re
from collections.abc import Sequence

from modelnb.notebook import header
from modelnb.notebook.cells import Cell, role_of
from modelnb.text import clip_middle
from modelnb.tools.tool import WRITES
from modelnb.tools.toolbox import Listing
from modelnb.turn.model_view import as_data
from modelnb.turn.observation import Observation, Opening, Outcome
from modelnb.turn.turn import Turn

from .prompting import render

_NOTABLE_PACKAGES = (
    "pandas numpy matplotlib scipy statsmodels scikit-learn seaborn duckdb polars pyarrow openpyxl xlrd "
    "sympy networkx torch xgboost lightgbm geopandas xarray pillow"
)
_MISSING_FILE = re.compile(r"FileNotFoundError|No such file|No files found")
MAX_FILES = 40


class Briefing:
    """`window` is the number of tokens that the author can read. One that uses `commands` writes no fences."""

    def __init__(self, turn: Turn, window: int, *, commands: bool = False) -> None:
        self._turn = turn
        self._view = turn.view
        self._window = window
        self._commands = commands
        # Only an author that is taught to revise is shown the ids of cells.
        self.shows_ids = True

    def instructions(self, template: str, tools: Listing) -> str:
        """Fill in a template with what code can use and reach, and add the host tools."""
        live = self._turn.door.live
        environment, grants = live.setup.environment, live.workspace.grants
        installed = (environment.distributions.get(name) for name in _NOTABLE_PACKAGES.split())
        text = render(
            template,
            python=environment.version,
            packages=[f"{each.name} {each.version}" for each in installed if each],
            approved=self._turn.request.install,
            network=grants.network,
            seed_workers=(header.find(self._turn.door.notebook) or header.Header()).seed_workers,
            variables=grants.env,
            modes=self._turn.request.settings.mode,
            schema=not self._view.shows_values,
        )
        return f"{text}\n\n{self._describe_tools(tools)}" if tools.tools else text

    def question(self, opening: Opening, memory: str, **parts: object) -> str:
        """Return the question with all that there is to build on. `parts` replace or add values of its template."""
        view = self._view
        values = {
            "memory": memory,
            "earlier": self.describe_cells(opening.earlier_cells),
            "files": self._files(),
            "parameters": view.parameters(),
            "variables": view.variables(opening.variables),
            "notes": [clip_middle(note, view.limit // 8) for note in opening.data_notes[:20]],
            "question": self._turn.request.question,
        }
        return render("question", **(values | parts))

    def result(self, observation: Observation, *, is_scratch: bool = False) -> str:
        """Return what came of an action. One that `is_scratch` leaves no cell."""
        parts = [self.phrase("edited", observation.edited)] if observation.edited else []
        if observation.revision:
            parts.append(observation.revision)
        if observation.outcome is not None:
            parts.append(self._outcome(observation.outcome, observation.text, is_scratch=is_scratch))
        elif observation.kind in ("refused", "revised", "revision-failed") and self._turn.steps_left <= 0:
            parts.append(self.phrase(observation.kind, f"{observation.text} No more steps can be run: answer now."))
        else:
            parts.append(self.phrase(observation.kind, observation.text))
        return "\n".join(filter(None, parts))

    def phrase(self, kind: str, detail: str = "") -> str:
        """Return one of the phrases in prompts/phrases.md."""
        return render("phrases", kind=kind, detail=detail, commands=self._commands)

    def describe_cells(self, cells: Sequence[Cell]) -> str:
        """Return the latest cells that fit, with their outputs."""
        texts = list(filter(None, map(self._describe_cell, cells[-500:])))
        return self._view.mask(latest(texts, 4 * self._view.limit, "\n\n"))

    def _describe_cell(self, cell: Cell) -> str:
        label = self._view.label(cell) if self.shows_ids else ""
        return "\n".join(filter(None, [label, self._view.cell(cell)]))

    def _outcome(self, outcome: Outcome, output: str, *, is_scratch: bool) -> str:
        table = re.search(r"(?m)^(\w+) = (duckdb_frame|duckdb\.execute|modelnb_tools\.sql)\(", outcome.cell["source"])
        return render(
            "result",
            what=role_of(outcome.cell),
            succeeded=outcome.succeeded,
            id=outcome.cell["id"] if self.shows_ids and outcome.succeeded and not is_scratch else None,
            output=as_data(output or "(no output)"),
            name=table[1] if table and outcome.succeeded else None,
            files=self._files() if _MISSING_FILE.search(output) else None,
            left=self._view.not_undone(outcome),
            writes=outcome.writes,
            pickled=outcome.pickled,
            written=as_data(names) if (names := self._view.written(outcome)) else "",
            rerun=outcome.cells_rerun,
            last=self._turn.steps_left <= 0,
        )

    def _describe_tools(self, listing: Listing) -> str:
        """Return the part of the system prompt about host tools, in at most a quarter of the window."""
        room = min(self._window // 2, 24_000)
        share = max(80, room // (2 * len(listing.tools)))
        lines = (
            f"- {tool.signature()} [{tool.effect}]: {clip_middle(' '.join(tool.description.split()), share)}"
            for tool in listing.tools
        )
        return render(
            "tools",
            tools=clip_middle("\n".join(lines), room),
            commands=self._commands,
            names=[tool.name for tool in listing.tools],
            writes=any(tool.effect in WRITES for tool in listing.tools),
            context=as_data(clip_middle("\n\n".join(listing.context), room)) if listing.context else "",
        )

    def _files(self) -> list[str]:
        names = self._view.files()
        if len(names) > MAX_FILES:
            return [*names[:MAX_FILES], f"and {len(names) - MAX_FILES} more"]
        return names


def latest(texts: Sequence[str], room: int, separator: str) -> str:
    """Join the last texts that fit in so many characters."""
    kept: list[str] = []
    for text in reversed(texts):
        room -= len(text)
        if room < 0:
            kept.append("[earlier ones are left out]")
            break
        kept.append(text)
    return separator.join(reversed(kept))
