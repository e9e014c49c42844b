"""The messages of one turn. They are only added to, so that a server's prefix cache keeps hitting.

When they outgrow the model's window, the older half is summarised in one go, and the prefix is stable again.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from modelnb.model import Message, ToolCall
from modelnb.notebook import analysis
from modelnb.notebook.cells import Notebook, role_of
from modelnb.tools.tool import WRITES
from modelnb.tools.toolbox import Listing

from .calls import tokens_in
from .observation import shortened
from .prompting import examples, render
from .sight import as_data, sight_for
from .workbench import Outcome, Workbench

_NOTABLE = (
    "pandas numpy matplotlib scipy statsmodels scikit-learn seaborn duckdb polars pyarrow openpyxl xlrd "
    "sympy networkx torch xgboost lightgbm geopandas xarray pillow"
)
_MISSING_FILE = re.compile(r"FileNotFoundError|No such file|No files found")
MAX_FILES = 40
SMALL_WINDOW = 4000


@dataclass(frozen=True)
class Opening:
    """`notes` are about the data files; `memory` is the project's notes and what earlier turns have left."""

    question: str
    earlier: Notebook
    variables: Any
    notes: Sequence[str] = ()
    memory: str = ""
    wanted: Sequence[str] = ()
    recipes: Sequence[str] = ()
    tools: Listing = field(default_factory=Listing)


class Conversation:
    """A `small` model gets a short prompt and worked examples."""

    def __init__(self, bench: Workbench, *, small: bool) -> None:
        self._bench = bench
        self._small = small
        self._settings = settings = bench.live.setup.settings
        self.window = SMALL_WINDOW if small else settings.context_window
        self.sight = sight_for(bench, 1200 if small else min(6000, self.window // 6))
        self.messages: list[Message] = []
        self._fixed = 0
        self._preface = ""
        # A line for each step, by the place of its result in `messages`; those that are summarised have place 0.
        self._digests: list[tuple[int, str]] = []

    def open(self, opening: Opening) -> None:
        environment, grants = self._bench.live.setup.environment, self._bench.live.workspace.grants
        installed = [environment.distributions.get(name) for name in _NOTABLE.split()]
        system = render(
            "system-small" if self._small else "system",
            python=environment.version,
            packages=[f"{each.name} {each.version}" for each in installed if each],
            network=grants.network,
            variables=grants.env,
            modes=self._settings.mode,
            schema=not self.sight.shows_values,
        )
        if opening.tools.tools:
            system += "\n\n" + self._about(opening.tools)
        variables = opening.variables if isinstance(opening.variables, list) else []
        # Shown a path, a small model loads the file again instead of using the table.
        terse = self._small and "DataFrame" in self.sight.variables(variables, 0)
        if terse:
            variables = [each for each in variables if not str(each.get("name")).endswith("_path")]
        self.messages = [Message("system", system), *(examples() if self._small else [])]
        text = render(
            "question",
            memory=opening.memory,
            earlier=self.cells(opening.earlier),
            files=[] if terse else self._files(),
            parameters="" if terse else self.sight.parameters(),
            variables=self.sight.variables(variables, 4 if self._small else 1000),
            notes=[shortened(note, self.sight.limit // 8) for note in opening.notes[: 3 if self._small else 20]],
            question=opening.question,
            wanted=opening.wanted,
            recipes=opening.recipes,
        )
        self._tell(text)
        self._fixed = len(self.messages)

    def said(self, reply: str, call: ToolCall | None = None) -> None:
        text = shortened(reply, self.window) or ("" if call else "(nothing)")
        self.messages.append(Message("assistant", text, calls=(call,) if call else ()))

    def preface(self, kind: str, detail: str) -> None:
        """Something to say before the next result."""
        self._preface += self.phrase(kind, detail) + "\n"

    def object(self, kind: str, detail: str = "") -> None:
        self._tell(self.phrase(kind, detail))

    def phrase(self, kind: str, detail: str = "") -> str:
        return render("objection", kind=kind, detail=detail)

    def report(self, outcome: Outcome, *, last: bool) -> None:
        output = self.sight.outcome(outcome)
        if self._small and outcome.succeeded and self.sight.shows_values:
            output = "\n".join([output, self.sight.results(outcome.results)]).strip()
        table = re.search(r"(?m)^(\w+) = (duckdb\.execute|modelnb_tools\.sql)\(", outcome.cell["source"])
        text = render(
            "result",
            what=role_of(outcome.cell),
            succeeded=outcome.succeeded,
            output=as_data(output or "(no output)"),
            name=table[1] if table and outcome.succeeded else None,
            files=self._files() if _MISSING_FILE.search(output) else None,
            left=self.sight.left(outcome),
            writes=outcome.writes,
            restarted=outcome.restarted,
            last=last,
        )
        self._digests.append((len(self.messages), _digest(outcome, output)))
        self._tell(text)
        if "vision" in self._settings.mode and not self._small and (images := self.sight.images(outcome)):
            self.messages.append(Message("user", "The step's figures:", images))

    def retry(self, hint: str) -> None:
        """Forget the last reply, which a small model would only repeat, and add to what it was asked."""
        while self.messages.pop().role != "assistant":
            pass
        self._digests = [each for each in self._digests if each[0] < len(self.messages)]
        self.add(hint)

    def add(self, text: str) -> None:
        """To the last message, which the model has not yet answered."""
        last = self.messages.pop()
        self.messages.append(replace(last, content=f"{last.content}\n{self._bench.live.kernel.mask(text)}"))

    def fit(self) -> bool:
        """Returns whether anything had to be summarised."""
        if tokens_in(self.messages) <= self.window * 3 // 4:
            return False
        starts = [
            place for place, each in enumerate(self.messages) if each.role == "assistant" and place >= self._fixed
        ]
        room = (self.window * 3 // 4 - tokens_in(self.messages[: self._fixed])) // 3
        cut = next((place for place in starts if tokens_in(self.messages[place:]) <= room), starts[-1] if starts else 0)
        if cut <= self._fixed + 2:
            return False
        old = [text for place, text in self._digests if place < cut]
        summary = render("summary", steps=as_data(_latest(old, max(600, 2 * room))))
        head = [
            Message("assistant", "(My earlier steps are left out.)"),
            Message("user", self._bench.live.kernel.mask(summary)),
        ]
        self.messages[self._fixed : cut] = head
        shift = cut - self._fixed - len(head)
        self._digests = [(place - shift if place >= cut else 0, text) for place, text in self._digests]
        return True

    def cells(self, notebook: Notebook) -> str:
        """The latest that fit."""
        texts = list(filter(None, map(self.sight.cell, notebook["cells"][-500:])))
        return self._bench.live.kernel.mask(_latest(texts, 4 * self.sight.limit, "\n\n"))

    def _tell(self, text: str) -> None:
        calls = self.messages[-1].calls
        text, self._preface = self._bench.live.kernel.mask(self._preface + text), ""
        self.messages.append(Message("tool", text, call_id=calls[0].id) if calls else Message("user", text))

    def _about(self, listing: Listing) -> str:
        """A quarter of the window at most."""
        room = min(self.window // 2, 24_000)
        each = max(80, room // (2 * len(listing.tools)))
        lines = (
            f"- {t.signature()} [{t.effect}]: {shortened(' '.join(t.description.split()), each)}" for t in listing.tools
        )
        return render(
            "tools",
            tools=shortened("\n".join(lines), room),
            names=[tool.name for tool in listing.tools],
            writes=any(tool.effect in WRITES for tool in listing.tools),
            context=as_data(shortened("\n\n".join(listing.context), room)) if listing.context else "",
        )

    def _files(self) -> list[str]:
        names = self._bench.file_names()
        return names[:MAX_FILES] + [f"and {len(names) - MAX_FILES} more"] * (len(names) > MAX_FILES)


def _digest(outcome: Outcome, output: str) -> str:
    source = outcome.cell["source"]
    code, result = (" ".join(text.split()) for text in (source, output))
    if not outcome.succeeded:
        return f"Failed: {code[:100]} → {result[-100:]}"
    return f"Set {', '.join(analysis.analyse(source).variables[:12]) or 'nothing'}: {code[:120]} → {result[:120]}"


def _latest(texts: Sequence[str], room: int, gap: str = "\n") -> str:
    kept: list[str] = []
    for text in reversed(texts):
        room -= len(text)
        kept.append(text if room >= 0 else "[earlier ones are left out]")
        if room < 0:
            break
    return gap.join(reversed(kept))
