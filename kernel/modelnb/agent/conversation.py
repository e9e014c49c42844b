"""The messages of one turn. They are only added to, so that a server's prefix cache keeps hitting.

When they outgrow the model's window, the older half is summarised in one go, and the prefix is stable again.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from modelnb.model import Message
from modelnb.notebook import analysis, header
from modelnb.notebook.cells import Cell, role_of
from modelnb.text import clip_middle
from modelnb.tools.tool import WRITES
from modelnb.tools.toolbox import Listing
from modelnb.turn.model_view import as_data
from modelnb.turn.observation import Observation, Opening, Outcome
from modelnb.turn.turn import Turn

from .caller import tokens_in
from .prompting import render
from .replies import ParsedReply

_NOTABLE_PACKAGES = (
    "pandas numpy matplotlib scipy statsmodels scikit-learn seaborn duckdb polars pyarrow openpyxl xlrd "
    "sympy networkx torch xgboost lightgbm geopandas xarray pillow"
)
_MISSING_FILE = re.compile(r"FileNotFoundError|No such file|No files found")
MAX_FILES = 40


class Conversation:
    """`window` is the number of tokens that the model can read."""

    def __init__(self, turn: Turn, window: int) -> None:
        self.window = window
        self.messages: list[Message] = []
        self._turn = turn
        self._view = turn.view
        # The number of messages at the start that are never summarised.
        self._fixed = 0
        # What the next message to the model starts with.
        self._preface: list[str] = []
        # A line for each step, by the place of its result in `messages`; those that are summarised have place 0.
        self._summaries: list[tuple[int, str]] = []
        # Only a model that is taught to revise is shown the ids of cells.
        self._shows_ids = False

    def open(self, opening: Opening, memory: str, system: str = "system", **parts: object) -> None:
        """Write the system prompt and the question. `parts` replace or add values of the question's template."""
        live, view = self._turn.door.live, self._view
        self._shows_ids = system == "system"
        environment, grants = live.setup.environment, live.workspace.grants
        installed = (environment.distributions.get(name) for name in _NOTABLE_PACKAGES.split())
        prompt = render(
            system,
            python=environment.version,
            packages=[f"{each.name} {each.version}" for each in installed if each],
            approved=self._turn.request.install,
            network=grants.network,
            seed_workers=(header.find(self._turn.door.notebook) or header.Header()).seed_workers,
            variables=grants.env,
            modes=self._turn.request.settings.mode,
            schema=not view.shows_values,
        )
        if opening.tools.tools:
            prompt += "\n\n" + self._describe_tools(opening.tools)
        values = {
            "memory": memory,
            "earlier": self.describe_cells(opening.earlier_cells),
            "files": self._files(),
            "parameters": view.parameters(),
            "variables": view.variables(opening.variables),
            "notes": [clip_middle(note, view.limit // 8) for note in opening.data_notes[:20]],
            "question": self._turn.request.question,
        }
        self.messages = [Message("system", prompt)]
        self._add_text(render("question", **(values | parts)))
        self._fixed = len(self.messages)

    def add_reply(self, reply: ParsedReply) -> None:
        text = clip_middle(reply.said, self.window)
        if reply.call is None:
            self.messages.append(Message("assistant", text or "(nothing)"))
        else:
            self.messages.append(Message("assistant", text, calls=(reply.call,)))
        if reply.has_more:
            self._preface.append(_phrase("more-actions"))

    def add_observation(self, observation: Observation) -> None:
        if observation.edited:
            self._preface.append(_phrase("edited", observation.edited))
        if observation.revision:
            self._preface.append(observation.revision)
            self._summaries.append((len(self.messages), observation.revision.partition("\n")[0]))
        if observation.outcome is not None:
            self._add_outcome(observation.outcome, observation.text)
        elif observation.kind in ("refused", "revised", "revision-failed") and self._turn.steps_left <= 0:
            self.tell(observation.kind, f"{observation.text} No more steps can be run: answer now.")
        else:
            self.tell(observation.kind, observation.text)

    def tell(self, kind: str, detail: str = "") -> None:
        """Answer the model's last reply with one of the phrases in prompts/phrases.md."""
        self._add_text(_phrase(kind, detail))

    def extend_last(self, kind: str, detail: str = "") -> None:
        """Add a phrase to the last message, which the model has not yet answered."""
        last = self.messages.pop()
        self.messages.append(replace(last, content=f"{last.content}\n{self._view.mask(_phrase(kind, detail))}"))

    def fit(self) -> bool:
        """Summarise the older steps if the messages fill three quarters of the window. Return whether it did."""
        if tokens_in(self.messages) <= self.window * 3 // 4:
            return False
        starts = [
            place for place, each in enumerate(self.messages) if each.role == "assistant" and place >= self._fixed
        ]
        room = (self.window * 3 // 4 - tokens_in(self.messages[: self._fixed])) // 3
        cut = next((place for place in starts if tokens_in(self.messages[place:]) <= room), starts[-1] if starts else 0)
        if cut <= self._fixed + 2:
            return False
        old = [text for place, text in self._summaries if place < cut]
        summary = render("summary", steps=as_data(_latest(old, max(600, 2 * room), "\n")))
        head = [Message("assistant", "(My earlier steps are left out.)"), Message("user", self._view.mask(summary))]
        self.messages[self._fixed : cut] = head
        shift = cut - self._fixed - len(head)
        self._summaries = [(place - shift if place >= cut else 0, text) for place, text in self._summaries]
        return True

    def describe_cells(self, cells: Sequence[Cell]) -> str:
        """Return the latest cells that fit, with their outputs."""
        texts = list(filter(None, map(self._describe_cell, cells[-500:])))
        return self._view.mask(_latest(texts, 4 * self._view.limit, "\n\n"))

    def _describe_cell(self, cell: Cell) -> str:
        label = self._view.label(cell) if self._shows_ids else ""
        return "\n".join(filter(None, [label, self._view.cell(cell)]))

    def _add_outcome(self, outcome: Outcome, output: str) -> None:
        table = re.search(r"(?m)^(\w+) = (duckdb_frame|duckdb\.execute|modelnb_tools\.sql)\(", outcome.cell["source"])
        text = render(
            "result",
            what=role_of(outcome.cell),
            succeeded=outcome.succeeded,
            id=outcome.cell["id"] if self._shows_ids and outcome.succeeded else None,
            output=as_data(output or "(no output)"),
            name=table[1] if table and outcome.succeeded else None,
            files=self._files() if _MISSING_FILE.search(output) else None,
            left=self._view.not_undone(outcome),
            writes=outcome.writes,
            pickled=outcome.pickled,
            rerun=outcome.cells_rerun,
            last=self._turn.steps_left <= 0,
        )
        self._summaries.append((len(self.messages), _summary_of(outcome, output)))
        self._add_text(text)

    def _add_text(self, text: str) -> None:
        calls = self.messages[-1].calls
        text, self._preface = self._view.mask("\n".join([*self._preface, text])), []
        self.messages.append(Message("tool", text, call_id=calls[0].id) if calls else Message("user", text))

    def _describe_tools(self, listing: Listing) -> str:
        """Return the part of the system prompt about host tools, in at most a quarter of the window."""
        room = min(self.window // 2, 24_000)
        share = max(80, room // (2 * len(listing.tools)))
        lines = (
            f"- {tool.signature()} [{tool.effect}]: {clip_middle(' '.join(tool.description.split()), share)}"
            for tool in listing.tools
        )
        return render(
            "tools",
            tools=clip_middle("\n".join(lines), room),
            names=[tool.name for tool in listing.tools],
            writes=any(tool.effect in WRITES for tool in listing.tools),
            context=as_data(clip_middle("\n\n".join(listing.context), room)) if listing.context else "",
        )

    def _files(self) -> list[str]:
        names = self._view.files()
        if len(names) > MAX_FILES:
            return [*names[:MAX_FILES], f"and {len(names) - MAX_FILES} more"]
        return names


def _phrase(kind: str, detail: str = "") -> str:
    return render("phrases", kind=kind, detail=detail)


def _summary_of(outcome: Outcome, output: str) -> str:
    source = outcome.cell["source"]
    code, result = (" ".join(text.split()) for text in (source, output))
    if not outcome.succeeded:
        return f"Failed: {code[:100]} → {result[-100:]}"
    names = ", ".join(analysis.analyse(source).defined[:12]) or "nothing"
    return f"Set {names} in cell {outcome.cell['id']}: {code[:120]} → {result[:120]}"


def _latest(texts: Sequence[str], room: int, separator: str) -> str:
    kept: list[str] = []
    for text in reversed(texts):
        room -= len(text)
        if room < 0:
            kept.append("[earlier ones are left out]")
            break
        kept.append(text)
    return separator.join(reversed(kept))
