"""What a prompt tells of a notebook's variables, cells and outputs passes through one of these two classes."""

import re
from collections.abc import Mapping
from typing import Any

from modelnb.notebook import analysis, parameters
from modelnb.notebook.cells import Cell, code_cells, fenced, ours, role_of
from modelnb.proof.result import ReplayResult

from .observation import outputs_text, shortened, variables_text
from .results import Result
from .workbench import Outcome, Workbench

MAX_IMAGES, MAX_IMAGE_CHARACTERS = 2, 4_000_000
_RESHAPES = re.compile(
    r"pivot|unstack|\.T\b|transpose|dummies|crosstab|\.columns *=|rename|set_axis|DataFrame|concat|for "
)
_BASE64 = re.compile(r"[A-Za-z0-9+/=\n]+")


class Sight:
    """Values are shown, up to `limit` characters for one output."""

    shows_values = True

    def __init__(self, bench: Workbench, limit: int) -> None:
        self.limit = limit
        self._bench = bench

    def variables(self, described: Any, detailed: int) -> str:
        return variables_text(described, 3 * self.limit, detailed)

    def parameters(self) -> str:
        return shortened(parameters.lines(self._bench.parameters), self.limit)

    def outcome(self, outcome: Outcome) -> str:
        return "\n".join([outputs_text(outcome.run.outputs, self.limit), *outcome.run.failed_commands]).strip()

    def results(self, results: Mapping[str, Result]) -> str:
        lines = (f"{name} = {each.text}" for name, each in results.items() if each.kind != "other")
        return shortened("\n".join(lines), self.limit)

    def images(self, outcome: Outcome) -> tuple[str, ...]:
        shown = (item for output in outcome.run.outputs for item in output.get("data", {}).items())
        return tuple(
            f"data:{kind};base64,{''.join(text.split())}"
            for kind, text in shown
            if kind in ("image/png", "image/jpeg") and isinstance(text, str)
            if len(text) <= MAX_IMAGE_CHARACTERS and _BASE64.fullmatch(text)
        )[-MAX_IMAGES:]

    def left(self, outcome: Outcome) -> list[str]:
        return outcome.left

    def proof(self, result: ReplayResult) -> str:
        return shortened(result.describe(), self.limit)

    def cell(self, cell: Cell) -> str:
        role, source = role_of(cell), shortened(cell["source"], self.limit // 2)
        if role in ("header", "attempt") or parameters.is_parameters(cell) or not source.strip():
            return ""
        if role == "plan":
            return source if "status" in ours(cell) else ""
        if cell["cell_type"] != "code":
            return f"Earlier question: {source}" if role == "question" else source
        # A failure in one of the user's own cells is theirs to see.
        outputs = [output for output in cell["outputs"] if output["output_type"] != "error"]
        shown = outputs_text(outputs, self.limit // 4)
        output = f"\n{as_data(shown)}" if shown else ""
        return f"Its answer:{output}" if role == "answer" else fenced(source, "python") + output


class SchemaSight(Sight):
    """Names, types and shapes. Code can turn a value into a name, so only names in the code, or from a loader, pass."""

    shows_values = False

    def variables(self, described: Any, detailed: int) -> str:
        sources = [cell["source"] for _, cell in code_cells(self._bench.notebook) if role_of(cell) != "loader"]
        # A tool's table may have values for its column names, as a pivot has.
        tools = {entry.tool for entry in list(self._bench.live.dispatcher.entries)} - {"sql"}
        reshaping = "\n".join(each for each in sources if _RESHAPES.search(each) or any(tool in each for tool in tools))
        trees = filter(None, (analysis.analyse(cell["source"]).tree for _, cell in code_cells(self._bench.notebook)))
        written = {name for tree in trees for name in analysis.names_in(tree)}
        derived = set(re.findall(r"(\w+)(?:\.\w+|\[[^\n=]{0,200}\])? *=(?!=)", reshaping))
        try:
            bare = [self._bare(each, each["name"] in derived) for each in described if each["name"] in written]
        except (TypeError, KeyError):
            return ""
        return variables_text(bare, 3 * self.limit)

    def parameters(self) -> str:
        return "\n".join(f"{name}: {type(value).__name__}" for name, value in self._bench.parameters.items())

    def outcome(self, outcome: Outcome) -> str:
        errors = [output for output in outcome.run.outputs if output["output_type"] == "error"]
        if outcome.succeeded:
            return self.results(outcome.results) or "(withheld)"
        if outcome.unapproved:
            return f"The user has not approved the write of {', '.join(outcome.unapproved)}. Don't try it again."
        if not errors:
            return "A command failed."
        lines = outcome.cell["source"].split("\n")
        place = re.match(r"line (\d{1,6}):", outputs_text(errors[-1:], self.limit))
        where = f"line {place[1]}: {lines[int(place[1]) - 1]}\n" if place and 0 < int(place[1]) <= len(lines) else ""
        name = errors[-1]["ename"]
        known = re.fullmatch(r"([A-Z][A-Za-z]{0,30})?(Error|Exception|Limit|Died)", name)
        return f"{where}{name if known else 'Error'} (its message is withheld)"

    def results(self, results: Mapping[str, Result]) -> str:
        return "\n".join(
            f"{name}: {_type(each.type)}" + f" of shape {each.shape}" * bool(each.shape)
            for name, each in results.items()
        )

    def images(self, outcome: Outcome) -> tuple[str, ...]:
        return ()

    def left(self, outcome: Outcome) -> list[str]:
        return ["some objects"] * bool(outcome.left)

    def proof(self, result: ReplayResult) -> str:
        return f"{result.verdict} ({', '.join(result.causes)})"

    def cell(self, cell: Cell) -> str:
        """Code that was written in sight of the data may quote it."""
        if role_of(cell) == "step" and ours(cell).get("turn") == self._bench.turn:
            return fenced(shortened(cell["source"], self.limit // 2), "python")
        # A question from "Fix this" quotes an error.
        return super().cell(cell).partition("```")[0] if role_of(cell) == "question" else ""

    def _bare(self, variable: dict[str, Any], derived: bool) -> dict[str, Any]:
        bare = {"name": variable["name"], "type": _type(variable["type"])}
        if "table" not in variable:
            return bare
        table = variable["table"]
        columns = [] if derived else [{"name": each["name"], "type": _type(each["type"])} for each in table["columns"]]
        shape = {"rows": int(table["rows"]), "width": int(table["width"]), "sampled": False}
        return bare | {"table": shape | {"columns": columns, "more": [] if derived else table["more"]}}


def sight_for(bench: Workbench, limit: int) -> Sight:
    return (SchemaSight if bench.live.setup.settings.privacy == "schema" else Sight)(bench, limit)


def as_data(text: str) -> str:
    """Data can't close its own frame."""
    return "<output>\n" + re.sub(r"(?i)<(/?output>)", r"&lt;\1", text) + "\n</output>"


def _type(name: str) -> str:
    """A dtype can list its values or its fields in brackets."""
    return re.split(r"\W", name)[0][:30]
