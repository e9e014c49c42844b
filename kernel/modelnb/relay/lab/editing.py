"""Editing an answer as markdown, with no model: the edits that give its cell other words and fill them in."""

import asyncio
import re
from collections.abc import Sequence
from functools import partial

from modelnb.errors import Error, InputError
from modelnb.notebook import analysis, answer, answer_basis, edits, format1_answers, header, helper_source
from modelnb.notebook.cells import (
    Cell,
    Notebook,
    Output,
    code_cells,
    copy_of,
    errors_in,
    name_of,
    new_cell,
    new_notebook,
    role_of,
)
from modelnb.notebook.questions import is_question
from modelnb.notebook.turn_entries import answers_edit
from modelnb.proof import run_edits, run_setup, toolcalls
from modelnb.proof.baseline import runs, stops
from modelnb.proof.cell_results import error_text, filtered
from modelnb.proof.compare import compare, masks_of
from modelnb.proof.runner import RunOptions, clean_run
from modelnb.subkernel.wire import Json
from modelnb.text import clip
from modelnb.turn.events import confirm_repeat

from . import document
from .journal import as_json
from .service import Lab
from .wording import explained

MAX_CHARACTERS = 100_000
_OTHER_VALUES = "The answer now has other values than it showed, as you see below. Run All updates the other cells."
_CONFIRM = "If your words hold for the present data, fill them in once more."


def markdown_of(source: str) -> str:
    """Return the markdown of an answer's cell of either format. Raise InputError if it has none."""
    markdown = answer.template_in(_upgraded(source))
    if markdown is None:
        raise InputError("usage", "This answer's code was changed by hand. Click the line above it, and edit it there.")
    return markdown


async def edit_answer(lab: Lab, notebook: Notebook, request: Json) -> None:
    """Send the edits for the `markdown` or the `source` of a page's request, or else what is wrong with it."""
    try:
        result = await _AnswerEdit(lab, notebook, request).make()
    except Error as error:
        line = re.search(r"\b[Ii]n line (\d+) of the answer", error.message)
        result = {"problem": explained(error), "line": int(line[1]) if line else None}
    lab.link.send("filled", cell=request["cellId"], **result)


class _AnswerEdit:
    def __init__(self, lab: Lab, notebook: Notebook, request: Json) -> None:
        cell = document.find(notebook, request["cellId"])
        if cell is None or cell["cell_type"] != "code" or cell["source"] != request.get("expected"):
            raise InputError("usage", "The answer's cell was changed meanwhile. Fill your text in again to replace it.")
        self._lab, self._notebook, self._cell, self._request = lab, notebook, cell, request
        self._settings = lab.session.live.setup.settings
        cells = document.above(notebook, cell)["cells"]
        self._above = [each for _, each in code_cells({"cells": cells}) if _is_needed(each)]

    async def make(self) -> Json:
        old, markdown = self._cell["source"], self._request.get("markdown")
        if not isinstance(markdown, str) or markdown == markdown_of(old):
            # No word is new, so the cell keeps what it was written for.
            source = str(self._request.get("source", old))
            return await self._store(source, *await self._run(source, with_old=False))

        source, basis = self._reworded(markdown)
        before, outputs, examination = await self._run(source, basis.examining_code() if basis else "", with_old=True)
        _require_success(outputs)
        if not self._request.get("seen") and (cautions := self._cautions(before, outputs)):
            if self._has_other_values(before):
                self._send(self._outputs_edit(old, before))
            return {"problem": "\n".join([*cautions, _CONFIRM]), "line": None, "caution": True}
        if basis:
            examined = answer_basis.examined(examination)
            if examined is None:
                raise Error("cell-failed", "The values that the answer rests on can't be examined. Run All, and retry.")
            missing = answer.missing_in(outputs)
            source = answer.with_options(
                source, written_for=examined.written_for, names=examined.names, missing=missing
            )
        return await self._store(source, outputs)

    def _reworded(self, markdown: str) -> tuple[str, answer_basis.Basis | None]:
        """Return the cell with this markdown, not yet written for any data, and its basis if that can be told."""
        if not markdown.strip():
            raise InputError("usage", "An answer needs some words. To remove it, delete its cell.")
        if len(markdown) > MAX_CHARACTERS:
            raise InputError("usage", f"An answer may have {MAX_CHARACTERS:,} characters. Use a markdown cell too.")
        try:
            answer.parts_of(markdown)
        except ValueError as error:
            raise InputError("usage", f"{error}.") from None
        source = answer.with_template(_upgraded(self._cell["source"]), answer.cleaned(markdown))
        basis = answer_basis.of_cell(self._notebook, self._cell | {"source": source})
        if basis is None:
            return source, None
        unsupported = (answer.options_in(source) or {}).get("unsupported", ())
        return answer.with_options(
            source,
            written_for=None,
            names=None,
            missing=None,
            format_1=None,
            computes=basis.computes(),
            ignores=basis.ignored_parameters(),
            unsupported=[number for number in unsupported if str(number) in markdown],
        ), basis

    def _cautions(self, before: list[Output], after: list[Output]) -> list[str]:
        """Return what the user must have seen before all the words count as written for the present data."""
        cautions = [_OTHER_VALUES] if self._has_other_values(before) else []
        text, still_marked = " ".join((answer.text_in(after) or "").split()), answer.unchecked_claims_in(after)
        for sentence in answer.unchecked_claims_in(before):
            if " ".join(sentence.split()) in text and sentence not in still_marked:
                cautions.append(f'You have kept a statement that is not checked for this data: "{clip(sentence, 200)}"')
        return cautions

    def _has_other_values(self, outputs: Sequence[Output]) -> bool:
        """Return whether the cell shows an answer, and these outputs have another."""
        if answer.text_in(self._cell["outputs"]) is None:
            return False
        now = filtered(outputs, self._settings.output_allow)
        return compare(self._cell["outputs"], now, masks_of(self._notebook)).status == "differs"

    async def _run(self, *sources: str, with_old: bool) -> list[list[Output]]:
        """Return the outputs of these sources in the answer's place, after those of the cell as it is if `with_old`."""
        old = [self._cell["source"]] if with_old else []
        if self._kernel_is_at_answer([*old, *sources]):
            kernel = self._lab.session.live.kernel
            outputs = [(await kernel.run(source, counted=False)).outputs for source in (*old, *sources)]
            # Code that is no longer in the notebook may have changed a variable.
            if not (with_old and self._has_other_values(outputs[0])):
                return outputs
        return await self._run_clean([*old, *sources])

    def _kernel_is_at_answer(self, sources: Sequence[str]) -> bool:
        """Return whether the kernel has run all up to the answer, and nothing since that uses what `sources` read."""
        ran, cells = self._lab.session.ran, self._notebook["cells"]
        if self._header_edits(sources[-1]) or any(cell["id"] not in ran for cell in (*self._above, self._cell)):
            return False
        read = {name for source in sources for name in analysis.analyse(source).read} - analysis.BUILTINS
        for _, cell in code_cells({"cells": cells[cells.index(self._cell) + 1 :]}):
            code = analysis.analyse(cell["source"])
            # A cell that reads a table may also have changed it in place.
            if cell["id"] in ran and role_of(cell) != "answer" and read & {*code.defined, *code.read}:
                return False
        return True

    async def _run_clean(self, sources: Sequence[str]) -> list[list[Output]]:
        """Run the cells above and then `sources` as a proof does, so that no effect is repeated."""
        lab, notebook = self._lab, self._notebook
        assert lab.link.page is not None
        setup = await lab.replay_setup(lab.link.page, notebook)
        setup = await asyncio.to_thread(run_setup.as_recorded, setup, notebook, lambda text: None)
        trials = [new_cell("answer", 0, source) for source in sources]
        short = copy_of(notebook | {"cells": [*self._above, *trials]})
        edits.apply(short, [header.edit_for(short, setup.settings.seed, keep_statements=True)])
        confirm = partial(confirm_repeat, lab.approve)
        calls = toolcalls.current(short, lab.session.live.dispatcher.entries)
        options = RunOptions("proof", allow_errors=True, calls=calls, afresh="missing", confirm=confirm)
        async with clean_run(setup, short, options) as run:
            results = {short["cells"][index]["id"]: result for index, result in run.cells.items()}
        for cell in self._above:
            result = results.get(cell["id"])
            is_known = result and result.status == "error" and errors_in(cell["outputs"])
            if result and stops(cell, result.status) and not is_known:
                name = name_of(notebook["cells"].index(cell), cell)
                raise Error("cell-failed", f"It was not filled in: {name} fails.\n{error_text(result.outputs)}")
        # No cell runs after one that has met a limit, so its outputs stand for the rest.
        last = list(results.values())[-1]
        return [results.get(cell["id"], last).outputs for cell in trials]

    async def _store(self, source: str, outputs: list[Output]) -> Json:
        _require_success(outputs)
        in_header = self._header_edits(source)
        if in_header:
            # The header that this kernel may have run lacks the helper, which the cell needs when the user runs it.
            for module in helper_source.modules_for([source]):
                await self._lab.session.live.kernel.run(helper_source.definition(module), silent=True)
        replacement = edits.Replace(self._cell["id"], self._cell["source"], source)
        self._send(*in_header, replacement, self._outputs_edit(source, outputs))
        return {"source": source}

    def _header_edits(self, source: str) -> list[edits.Edit]:
        """Return the edit that gives the header what this answer's cell needs, if it lacks that."""
        top = header.own_cell(self._notebook)
        modules = helper_source.modules_for([source])
        if top and all(helper_source.variable_of(module) in top["source"] for module in modules):
            return []
        return [header.edit_for(self._notebook, self._settings.seed, new_code=source, keep_statements=True)]

    def _outputs_edit(self, source: str, outputs: Sequence[Output]) -> edits.Edit:
        cell, count = self._cell | {"source": source}, self._cell["execution_count"]
        return run_edits.output_edit(cell, outputs, count, self._settings.output_allow)

    def _send(self, *changes: edits.Edit) -> None:
        """Send these edits, and the one that copies the answer's text into its turn's metadata."""
        draft = edits.applied(self._notebook, changes)
        # Like the user's own edits, they are lost if the page is reloaded unsaved.
        sent = list(map(as_json, [*changes, answers_edit(draft)]))
        self._lab.session.log.follow(sent)
        self._lab.link.send("edits", mark=None, edits=sent)


def _upgraded(source: str) -> str:
    notebook = new_notebook() | {"cells": [new_cell("answer", 0, source)]}
    edits.apply(notebook, format1_answers.upgrade_edits(notebook))
    return str(notebook["cells"][0]["source"])


def _is_needed(cell: Cell) -> bool:
    return runs(cell) and role_of(cell) != "answer" and bool(cell["source"].strip()) and not is_question(cell["source"])


def _require_success(outputs: Sequence[Output]) -> None:
    if errors_in(outputs):
        raise Error("cell-failed", error_text(outputs))
