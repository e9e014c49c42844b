"""What an author submits to a turn, and the cell source that a step becomes."""

import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from modelnb.notebook import analysis
from modelnb.notebook.cells import fenced
from modelnb.notebook.parameters import literal

from .observation import Variable

# `prose` is an answer without fields. `stop` ends the turn at a limit of the author's, which its text names.
# `parameters` has other values for parameters that exist, and `retract` the ids of steps.
# `intended` has the author's reasons for findings of the audit.
Kind = Literal[
    "python",
    "sql",
    "bash",
    "answer",
    "prose",
    "ask",
    "unanswerable",
    "plan",
    "stop",
    "parameters",
    "retract",
    "intended",
]
# Gets a step's source and the variables that it set. Returns why the step should count as failed, or None.
StepCheck = Callable[[str, Mapping[str, Variable]], str | None]
# Gets the answer with its fields filled in. Returns an objection, or None.
Review = Callable[[str], Awaitable[str | None]]

_DATABASE = re.compile(r"\s*-- *database: *(\S+) *\n", re.IGNORECASE)
_SQL_STRINGS_AND_COMMENTS = re.compile(r"""'[^']*'|"[^"]*"|--.*|/\*[\s\S]*?\*/""")


@dataclass(frozen=True)
class Action:
    kind: Kind
    text: str
    # For an answer: a template that says in words what the code did. It is shown apart from the answer.
    computed: str = ""
    # For a step or an answer: the id of the cell whose place it takes.
    replaces: str | None = None

    @property
    def is_step(self) -> bool:
        return self.kind in ("python", "sql", "bash")

    @property
    def is_revision(self) -> bool:
        return self.replaces is not None or self.kind in ("parameters", "retract")

    @property
    def runs_cells(self) -> bool:
        return self.is_step or self.kind in ("parameters", "retract")

    @property
    def ends_turn(self) -> bool:
        return not self.runs_cells and self.kind != "plan"

    @property
    def as_markdown(self) -> str:
        language = "python" if self.kind == "parameters" else "markdown"
        code = fenced(self.text, self.kind if self.is_step else language)
        return f"Retract:\n\n{code}" if self.kind == "retract" else code


@dataclass(frozen=True)
class Proposal:
    """An action, with the `prose` that goes above it and lines for the parameters cell.

    The author may add conditions of its own to those of the turn: `check` for a step, and `review` for an answer.
    """

    action: Action | None
    prose: str = ""
    parameters: str = ""
    check: StepCheck | None = None
    review: Review | None = None
    # Other values for parameters that exist. They are a revision of their own, which comes before the action.
    changed_parameters: str = ""


def packages_for(step: Action) -> tuple[str, ...]:
    """Return the packages that the step needs without importing them itself."""
    if step.kind == "sql":
        return ("pandas", "pyarrow") if _DATABASE.match(step.text) else ("duckdb", "pandas")
    if "modelnb_tools" in analysis.analyse(step.text).imported and re.search(r"\bsql\b", step.text):
        return "pandas", "pyarrow"
    return ()


def source_of(step: Action, parameters: Collection[str], name: str) -> str:
    """Return the source of the step's cell, in which a query's result gets `name`.

    It runs on a stock kernel too, unless it calls a host tool.
    """
    if step.kind == "bash":
        return f"%%bash\n{step.text}"
    if step.kind == "sql":
        return _sql_source(step.text, parameters, name)
    return step.text


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return `name`, or the first of `name_2`, `name_3` and so on that is not taken."""
    candidates = (name if number == 1 else f"{name}_{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def _sql_source(query: str, parameters: Collection[str], name: str) -> str:
    if database := _DATABASE.match(query):
        query = query[database.end() :]
    placeholder = r"(?:\$|(?<!:):)(\w+)" if database else r"\$(\w+)"
    named = dict.fromkeys(re.findall(placeholder, _SQL_STRINGS_AND_COMMENTS.sub("", query)))
    # Parameters are bound, never pasted in: a value stays data whatever it contains.
    pairs = [f'"{each}": {each}' for each in named if each in parameters]
    keyword = "" if database else "params="
    bound = f", {keyword}{{{', '.join(pairs)}}}" if pairs else ""
    text = query.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    if database:
        call = f'modelnb_tools.sql({literal(database[1])}, """\n{text}\n"""{bound})'
        return f"import modelnb_tools\n\n{name} = {call}\n{name}"
    call = f'duckdb.sql("""\n{text}\n"""{bound})'
    return f"import duckdb\n\n{name} = duckdb_frame({call})\n{name}"
