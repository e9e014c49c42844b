"""What the author may see of a notebook's variables, cells and outputs, under each privacy setting."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from modelnb import kept
from modelnb.audit import describing
from modelnb.notebook import analysis, answer, finding_words, findings, parameters, questions
from modelnb.notebook.cells import Cell, Output, code_cells, errors_in, fenced, ours, role_of
from modelnb.notebook.findings import Finding
from modelnb.proof import chained
from modelnb.proof.result import ReplayResult
from modelnb.text import clip, clip_middle

from .events import Revised
from .live_notebook import LiveNotebook
from .observation import Outcome, Variable
from .rendering import outputs_text, variables_text

MAX_IMAGES, MAX_IMAGE_CHARACTERS = 2, 4_000_000
_FIRST_FILES = 20
_MAX_RESULTS = 12
_USERS = "the user's own"
# Code that can turn values into the names of columns.
_RESHAPES = re.compile(
    r"pivot|unstack|\.T\b|transpose|dummies|crosstab|\.columns *=|rename|set_axis|DataFrame|concat|for "
)
_BASE64 = re.compile(r"[A-Za-z0-9+/=\n]+")


class ModelView:
    """Shows values, up to `limit` characters for one output."""

    shows_values = True

    def __init__(self, notebook: LiveNotebook, limit: int) -> None:
        self.limit = limit
        self._notebook = notebook

    def mask(self, text: str) -> str:
        """Hide the values of granted variables. Every text for the author passes through here last."""
        return self._notebook.live.kernel.mask(text)

    def visible(self, described: Any) -> Any:
        """Return what the author may see of the guest's description of the variables."""
        return described

    def variables(self, described: Any) -> str:
        return variables_text(self.visible(described), 3 * self.limit)

    def files(self) -> list[str]:
        """Return the files that code can read. Those in outputs/ that are not the notebook's own have their authors."""
        setup, of_others = self._notebook.live.setup, []
        found = chained.others_files(setup)
        for path in sorted(found, key=lambda path: (len(path.parts), path)):
            if path.suffix != ".ipynb":
                name, author = str(path.relative_to(setup.project.folder)), found[path].author
                of_others.append(f"{name} (written by {chained.name_of(author, setup.project)})" if author else name)
        # Neither kind may push the other out of a list that is cut short.
        names = self._notebook.file_names()
        return [*names[:_FIRST_FILES], *of_others[:_FIRST_FILES], *names[_FIRST_FILES:], *of_others[_FIRST_FILES:]]

    def parameters(self) -> str:
        return clip_middle(parameters.lines(self._notebook.parameters), self.limit)

    def outcome(self, outcome: Outcome) -> str:
        shown = outputs_text(outcome.run.outputs, self.limit, outcome.tables)
        # Spaces at the start belong to a table's header.
        return "\n".join([shown, *outcome.run.failed_commands]).lstrip("\n").rstrip()

    def new_variables(self, variables: Mapping[str, Variable]) -> str:
        lines = (f"{name} = {each.text}" for name, each in variables.items() if each.kind != "other")
        return clip_middle("\n".join(lines), self.limit)

    def images(self, outputs: Sequence[Output], most: int = MAX_IMAGES) -> tuple[str, ...]:
        """Return a cell's last figures as data URLs."""
        shown = (item for output in outputs for item in output.get("data", {}).items())
        return tuple(
            f"data:{kind};base64,{''.join(text.split())}"
            for kind, text in shown
            if kind in ("image/png", "image/jpeg") and isinstance(text, str)
            if len(text) <= MAX_IMAGE_CHARACTERS and _BASE64.fullmatch(text)
        )[-most:]

    def written(self, outcome: Outcome) -> str:
        """Return the names of the first files that a step has written."""
        paths = [Path(each) for each in outcome.files if os.path.isfile(each)]
        return kept.names(paths, self._notebook.live.setup.project.folder) if paths else ""

    def not_undone(self, outcome: Outcome) -> Sequence[str]:
        return outcome.not_undone

    def failed_proof(self, result: ReplayResult, taken_out: Sequence[Cell], revised: str | None = None) -> str:
        """Say what a clean run found, and which steps go. `revised` is the id of an earlier cell that is at fault."""
        if revised:
            return f"{self._proof(result)}\nIt shows first in cell {revised}, which you can replace. All steps stay."
        if not taken_out:
            return f"{self._proof(result)}\nYour answer is taken out. All your steps stay."
        starts = "\n".join(f"- {clip(' '.join(cell['source'].split()), 80)}" for cell in taken_out)
        return f"{self._proof(result)}\nYour answer and these steps are taken out, with their variables:\n{starts}"

    def findings(self, numbered: Mapping[int, Finding], names: Mapping[str, str]) -> str:
        """Say what the audit has found, and what that moves. `names` has the name of each cell by its id."""
        room = self.limit // len(numbered)
        texts = (f"{number}. {clip_middle(self._finding(each, names), room)}" for number, each in numbered.items())
        return as_data("\n\n".join(texts))

    def _finding(self, finding: Finding, names: Mapping[str, str]) -> str:
        return f"Cell {finding.cell}: {describing.facts(finding, names)}"

    def revised(self, event: Revised, marked: Sequence[Cell]) -> str:
        """Say what a revision has changed, and what the earlier answers say now. Those in `marked` need new words."""
        lines = []
        for old, new in event.changes:
            if new is None:
                lines.append(f"Cell {old['id']} is retracted.")
            elif new["id"] == old["id"]:
                lines.append("The parameters are changed.")
            else:
                lines.append(f"Cell {old['id']} is replaced by cell {new['id']}.")
        changed = {new["id"] for _, new in event.changes if new}
        if again := [cell["id"] for cell in event.ran if cell["id"] not in changed]:
            lines.append(f"These cells ran again: {', '.join(again)}.")
        lines += self._results_of([cell for cell in event.ran if cell["id"] not in changed], event.moved, marked)
        if marked:
            ids = ", ".join(cell["id"] for cell in marked)
            lines.append(
                f"These answers are marked as false, unchecked or not computed, so mend or reword them: {ids}."
            )
        return "\n".join(lines)

    def failed_revision(self, outcome: Outcome, *, is_new: bool) -> str:
        """Say which cell has failed in a revision. If it `is_new`, it has the author's code."""
        title = "Your code failed:" if is_new else f"Cell {outcome.cell['id']} failed when it ran again:"
        lines = [title, as_data(self.outcome(outcome) if is_new else self._earlier_failure(outcome))]
        if outcome.writes:
            tools = ", ".join(outcome.writes)
            lines.append(f"A revision makes no new write with {tools}. Retract that step, or leave it and add others.")
        return "\n".join(lines)

    def label(self, cell: Cell) -> str:
        """Return the line that gives a cell's id, or nothing if the author can't revise the cell."""
        role = role_of(cell)
        if cell["cell_type"] != "code" or role not in (None, "loader", "step", "answer") or not cell["source"].strip():
            return ""
        if parameters.is_parameters(cell) or not self._notebook.door.can_change(cell):
            return ""
        return f"Cell {cell['id']} ({role or _USERS}){self._summary(cell)}"

    def _summary(self, cell: Cell) -> str:
        """An answer's markdown is what the author needs to reword it."""
        template = answer.template_in(cell["source"]) if role_of(cell) == "answer" else None
        return ":" if template is None else f":\n{fenced(clip_middle(template, self.limit // 2), 'answer')}"

    def _results_of(self, ran: Sequence[Cell], moved: Sequence[Cell], marked: Sequence[Cell]) -> list[str]:
        lines = []
        for cell in ran:
            is_answer = role_of(cell) == "answer"
            if is_answer and cell not in (*moved, *marked):
                lines.append(f"The answer in cell {cell['id']} is the same as before.")
            elif shown := outputs_text(cell["outputs"], self.limit // 4):
                title = f"The answer in cell {cell['id']} now reads:" if is_answer else f"Cell {cell['id']} now gives:"
                lines.append(f"{title}\n{as_data(shown)}")
        return lines[-_MAX_RESULTS:]

    def _earlier_failure(self, outcome: Outcome) -> str:
        return self.outcome(outcome)

    def cell(self, cell: Cell) -> str:
        """Return an earlier cell with its outputs, or nothing for one that doesn't help the author."""
        role, source = role_of(cell), clip_middle(cell["source"], self.limit // 2)
        if role in ("header", "attempt") or parameters.is_parameters(cell) or not source.strip():
            return ""
        if role == "expectations":
            shown = outputs_text(cell["outputs"], self.limit // 4)
            return f"The data has changed since the notebook was written:\n{as_data(shown)}" if shown else ""
        if role == "findings":
            # The commands are left out, since only the user accepts a finding.
            entries, run = findings.present(self._notebook.document, cell)
            text = finding_words.markdown(entries, run, for_reader=True)
            return text and f"The audit of its answer:\n{as_data(clip_middle(text, self.limit // 2))}"
        if role == "plan":
            return source if "status" in ours(cell) else ""
        if cell["cell_type"] != "code":
            return f"Earlier question: {questions.unescaped(source)}" if role == "question" else source
        errors = errors_in(cell["outputs"])
        # The error of one of the user's own cells is theirs to see.
        outputs = [each for each in cell["outputs"] if role is not None or each not in errors]
        lines = ["Its answer:" if role == "answer" else fenced(source, "python")]
        if shown := outputs_text(outputs, self.limit // 4):
            lines.append(as_data(shown))
        if errors:
            lines.append("This cell fails now, so its variables may be missing or wrong.")
        return "\n".join(lines)

    def _proof(self, result: ReplayResult) -> str:
        return clip_middle(result.describe(), self.limit)


class SchemaView(ModelView):
    """Shows names, types and shapes. Code can make a value a name, so only names from the code or a loader pass."""

    shows_values = False

    def visible(self, described: Any) -> Any:
        cells = [cell for _, cell in code_cells(self._notebook.document)]
        # A loader that an author has replaced may reshape its table, as a step may.
        written_by_us = [cell for cell in cells if "revised_in" not in ours(cell)]
        fixed = [cell for cell in written_by_us if role_of(cell) in ("loader", "expectations")]
        sources = [cell["source"] for cell in cells if cell not in fixed]
        # A tool's table may have values for its column names, as a pivot has.
        tools = {entry.tool for entry in list(self._notebook.live.dispatcher.entries)} - {"sql"}
        reshaping = "\n".join(each for each in sources if _RESHAPES.search(each) or any(tool in each for tool in tools))
        derived = set(re.findall(r"(\w+)(?:\.\w+|\[[^\n=]{0,200}\])? *=(?!=)", reshaping))
        analysed = (analysis.analyse(cell["source"]) for cell in cells)
        written = {name for code in analysed for name in (*code.variables, *code.read)}
        loaders = [cell for cell in cells if role_of(cell) == "loader"]
        if any(map(has_doubtful_header, loaders)):
            # Those names may be a row of the data, and any table but another loader's may have taken them over.
            others = (analysis.analyse(cell["source"]) for cell in loaders if not has_doubtful_header(cell))
            derived |= written - {name for code in others for name in code.variables}
        try:
            return [_schema_of(each, each["name"] in derived) for each in described if each["name"] in written]
        except (TypeError, KeyError):
            return []

    def files(self) -> list[str]:
        """Code can name a file after a value, so those in outputs/ are left out."""
        return self._notebook.file_names()

    def parameters(self) -> str:
        return "\n".join(f"{name}: {type(value).__name__}" for name, value in self._notebook.parameters.items())

    def outcome(self, outcome: Outcome) -> str:
        errors = errors_in(outcome.run.outputs)
        if outcome.succeeded:
            return self.new_variables(outcome.variables) or "(withheld)"
        if outcome.unapproved:
            return f"The user has not approved the write of {', '.join(outcome.unapproved)}. Don't try it again."
        if not errors:
            return "A command failed."
        lines = outcome.cell["source"].split("\n")
        place = re.match(r"line (\d{1,6}):", outputs_text(errors[-1:], self.limit))
        if template := answer.template_in(outcome.cell["source"]):
            lines, place = template.split("\n"), re.search(r"In line (\d{1,6}) of the answer", errors[-1]["evalue"])
        where = f"line {place[1]}: {lines[int(place[1]) - 1]}\n" if place and 0 < int(place[1]) <= len(lines) else ""
        return f"{where}{_error_name(errors[-1])} (its message is withheld)"

    def new_variables(self, variables: Mapping[str, Variable]) -> str:
        lines = []
        for name, each in variables.items():
            shape = f" of shape {each.shape}" if each.shape else ""
            lines.append(f"{name}: {_type_name(each.type)}{shape}")
        return "\n".join(lines)

    def images(self, outputs: Sequence[Output], most: int = MAX_IMAGES) -> tuple[str, ...]:
        return ()

    def written(self, outcome: Outcome) -> str:
        return ""

    def not_undone(self, outcome: Outcome) -> Sequence[str]:
        return ["some objects"] if outcome.not_undone else []

    def cell(self, cell: Cell) -> str:
        role = role_of(cell)
        # Earlier code may quote the data, since it may have been written in sight of it.
        state = self._notebook.state
        if role == "step" and ours(cell).get("turn") == state.number and cell["id"] not in state.edited_by_user:
            return fenced(clip_middle(cell["source"], self.limit // 2), "python")
        if role == "question":
            # A question from "Fix This" quotes an error.
            return super().cell(cell).partition("```")[0]
        if role in ("loader", "step") and (errors := errors_in(cell["outputs"])):
            return (
                f"An earlier {role} fails now with {_error_name(errors[-1])}, so its variables may be missing or wrong."
            )
        return ""

    def _summary(self, cell: Cell) -> str:
        names = [] if role_of(cell) == "answer" else analysis.analyse(cell["source"]).variables[:12]
        return f" sets {', '.join(names)}." if names else "."

    def _results_of(self, ran: Sequence[Cell], moved: Sequence[Cell], marked: Sequence[Cell]) -> list[str]:
        return []

    def _earlier_failure(self, outcome: Outcome) -> str:
        """The lines of an earlier cell may quote the data."""
        errors = errors_in(outcome.run.outputs)
        return f"{_error_name(errors[-1])} (its message is withheld)" if errors else "A command failed."

    def _finding(self, finding: Finding, names: Mapping[str, str]) -> str:
        """A finding's words come from the sandbox, so only its kind passes, and names that the author has written."""
        door = self._notebook.door
        own = [cell for cell in door.own_cells("step", "answer") if cell["id"] not in door.state.edited_by_user]
        written = "\n".join(answer.template_in(cell["source"]) or cell["source"] for cell in own)
        words = set(re.findall(r"\w+", written)) | {text for _, text in re.findall(r"""(["'])(.*?)\1""", written)}
        fields = answer.expressions_of(written)
        lines = [f"Cell {finding.cell}: {finding_words.TITLES.get(finding.kind, 'A step may be wrong')}."]
        if columns := [name for name in finding.columns if name in words]:
            lines.append(f"Columns: {', '.join(columns)}.")
        if moved := [f"`{each.expression}`" for each in finding.moves if each.expression in fields]:
            lines.append(f"It changes {', '.join(moved)}.")
        return " ".join(lines)

    def _proof(self, result: ReplayResult) -> str:
        return f"{result.verdict} ({', '.join(result.causes)})"


def view_for(notebook: LiveNotebook, limit: int) -> ModelView:
    if notebook.settings.privacy == "schema":
        return SchemaView(notebook, limit)
    return ModelView(notebook, limit)


def has_doubtful_header(loader: Cell) -> bool:
    """Return whether the loader takes a row for the header that could be data. Under `schema` none is written so."""
    return "the first row is read as the header, but" in loader["source"]


def as_data(text: str) -> str:
    """Frame untrusted text for a prompt, so that it can't close its own frame."""
    return "<output>\n" + re.sub(r"(?i)<(/?output>)", r"&lt;\1", text) + "\n</output>"


def _error_name(error: Output) -> str:
    """Code can name an exception after a value, so only a usual name passes."""
    is_usual = re.fullmatch(r"([A-Z][A-Za-z]{0,30})?(Error|Exception|Limit|Died)", error["ename"])
    return str(error["ename"]) if is_usual else "Error"


def _schema_of(variable: dict[str, Any], derived: bool) -> dict[str, Any]:
    """Return a variable's description without values, and for a `derived` table, without the names of columns."""
    bare = {"name": variable["name"], "type": _type_name(variable["type"])}
    if "table" not in variable:
        return bare
    table = variable["table"]
    schema = {"rows": int(table["rows"]), "width": int(table["width"]), "sampled": False, "columns": [], "more": []}
    if not derived:
        schema["more"] = table["more"]
        for key in ("columns", "index"):
            schema[key] = [{"name": each["name"], "type": _type_name(each["type"])} for each in table.get(key, ())]
    return bare | {"table": schema}


def _type_name(name: str) -> str:
    """A dtype can list its values or its fields in brackets, which are cut off."""
    return re.split(r"\W", name)[0][:30]
