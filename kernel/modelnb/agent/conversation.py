"""The messages of one turn. They are only ever added to, so that a server's prefix cache keeps hitting."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from modelnb.model import Message
from modelnb.notebook import parameters
from modelnb.notebook.cells import Cell, Notebook, fenced, role_of

from .observation import outputs_text, shortened, variables_text
from .workbench import Outcome, Workbench

_PROMPTS = Path(__file__).with_name("prompts")
_NOTABLE = (
    "pandas numpy matplotlib scipy statsmodels scikit-learn seaborn duckdb polars pyarrow openpyxl xlrd "
    "sympy networkx torch xgboost lightgbm geopandas xarray pillow"
)
_MISSING_FILE = re.compile(r"FileNotFoundError|No such file|No files found")
MAX_FILES = 40


class Conversation:
    """A `small` model gets a short prompt, worked examples, and the opening of its replies."""

    def __init__(self, bench: Workbench, *, small: bool) -> None:
        self._bench = bench
        self._small = small
        self._limit = 1200 if small else 6000
        self.messages: list[Message] = []
        self.prefill = ""
        self._preface = ""

    def open(self, question: str, earlier: Notebook, variables: Any) -> None:
        environment, grants = self._bench.live.setup.environment, self._bench.live.workspace.grants
        installed = [environment.distributions.get(name) for name in _NOTABLE.split()]
        system = render(
            "system-small" if self._small else "system",
            python=environment.version,
            packages=[f"{each.name} {each.version}" for each in installed if each],
            network=grants.network,
            variables=grants.env,
        )
        values = self._bench.parameters
        tables = variables_text(variables, 3 * self._limit)
        # Shown a path, a small model loads the file again instead of using the table.
        terse = self._small and "DataFrame" in tables
        if terse:
            tables = variables_text([each for each in variables if each.get("name") not in values], 3 * self._limit)
        opening = render(
            "question",
            earlier=self._earlier(earlier),
            files=[] if terse else self._files(),
            parameters="" if terse else shortened(parameters.lines(values), self._limit),
            variables=tables,
            question=question,
        )
        self.messages = [Message("system", system), *(_examples() if self._small else [])]
        self._tell(opening, "Plan:")

    def said(self, reply: str) -> None:
        self.messages.append(Message("assistant", reply or "(nothing)"))

    def edited(self, code: str) -> None:
        self._preface = render("objection", kind="edited", detail=code) + "\n"

    def report(self, outcome: Outcome, *, last: bool) -> None:
        output = "\n".join([outputs_text(outcome.run.outputs, self._limit), *outcome.run.failed_commands]).strip()
        table = re.search(r"(?m)^(\w+) = duckdb\.execute", outcome.cell["source"])
        text = render(
            "result",
            what=role_of(outcome.cell),
            succeeded=outcome.succeeded,
            output=_as_data(output),
            name=table[1] if table and outcome.succeeded else None,
            files=self._files() if _MISSING_FILE.search(output) else None,
            left=outcome.left,
            restarted=outcome.restarted,
            last=last,
        )
        self._tell(text, "```answer\n" if outcome.succeeded and output else "")

    def object(self, kind: str, detail: str = "") -> None:
        self._tell(render("objection", kind=kind, detail=detail), "")

    def _tell(self, text: str, prefill: str) -> None:
        self.messages.append(Message("user", self._bench.live.kernel.mask(self._preface + text)))
        self._preface = ""
        self.prefill = prefill if self._small else ""

    def _files(self) -> list[str]:
        names = self._bench.file_names()
        return names[:MAX_FILES] + [f"and {len(names) - MAX_FILES} more"] * (len(names) > MAX_FILES)

    def _earlier(self, notebook: Notebook) -> str:
        """The latest cells that fit."""
        texts: list[str] = []
        room = 4 * self._limit
        for cell in reversed(notebook["cells"]):
            if text := self._cell_text(cell):
                room -= len(text)
                texts.append(text if room >= 0 else "[earlier cells are left out]")
                if room < 0:
                    break
        return "\n\n".join(reversed(texts))

    def _cell_text(self, cell: Cell) -> str:
        role, source = role_of(cell), shortened(cell["source"], self._limit // 2)
        if role in ("header", "attempt", "plan") or parameters.is_parameters(cell) or not source.strip():
            return ""
        if cell["cell_type"] != "code":
            return f"Earlier question: {source}" if role == "question" else source
        # A failure in one of the user's own cells is theirs to see.
        outputs = [output for output in cell["outputs"] if output["output_type"] != "error"]
        shown = _as_data(outputs_text(outputs, self._limit // 4))
        output = f"\n<output>\n{shown}\n</output>" if shown else ""
        return f"Its answer:{output}" if role == "answer" else fenced(source, "python") + output


def render(name: str, /, **values: object) -> str:
    text: str = _templates().get_template(f"{name}.md").render(**values)
    return text.strip("\n")


@cache
def _templates() -> Any:
    import jinja2

    loader = jinja2.FileSystemLoader(_PROMPTS)
    return jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True)


def _examples() -> list[Message]:
    parts = re.split(r"(?m)^=== (\w+)\n", (_PROMPTS / "examples-small.md").read_text())[1:]
    return [Message(role, text.strip()) for role, text in zip(parts[::2], parts[1::2], strict=True)]


def _as_data(text: str) -> str:
    """Data can't close its own frame."""
    return re.sub(r"(?i)<(/?output>)", r"&lt;\1", text)
