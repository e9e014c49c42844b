"""Revises, sweeps and follows up one notebook, and judges each result by a cold run under stock papermill."""

import contextlib
import io
import os
import random
import re
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import papermill

import modelnb
from modelnb import holders
from modelnb.notebook import answer, parameters
from scripted import ScriptedModel
from support import editing, fence, read, roles, shown

from .programs import Writer

NOTEBOOK = "a.ipynb"
MOVES = (
    "follow_up",
    "edit_source",
    "edit_input",
    "replace_step",
    "replace_answer",
    "replace_parameter",
    "retract",
    "sweep",
)
# Asked for only if the turn does not end with its answer, as after a failed proof.
GIVE_UP = fence("unanswerable", "The script has no more replies.")
_WHY_NOT_KEPT = re.compile(r"of cells again, since (.*)\.")


def try_moves(seed, moves, counts):
    """Ask a first question in the current folder, and make these moves. Yield a sentence for each wrong result."""
    history = History(random.Random(seed), counts)
    with keeping_kernels():
        for case, move in enumerate(["begin", *moves]):
            problems = list(getattr(history, move)())
            counts.update({"cases": 1, f"cases of {move}": 1})
            yield from (f"seed {seed}, case {case} ({move}): {problem}" for problem in problems)
            if problems:
                # The notebook may no longer be the one that the next move expects.
                return


@contextlib.contextmanager
def keeping_kernels():
    """Keep the notebook's kernels between its turns, however fast its cells are."""
    try:
        with mock.patch.dict(os.environ, MODELNB_KEEP_KERNELS="3", MODELNB_KEEP_AFTER="0"):
            yield
    finally:
        for each in holders.listed():
            if each.notebook == os.path.realpath(NOTEBOOK):
                each.release(wait=True)


def random_moves(seed, count):
    chance = random.Random(f"moves {seed}")
    return chance.choices([*MOVES, "replace_step"], k=count)


def result_of(notebook, folder):
    """Return what each step and answer shows, by its cell's id, and the files in the `folder`'s outputs/."""
    outputs = {cell.id: text_of(cell) for cell in steps_in(notebook)}
    return outputs | {path.name: path.read_text() for path in Path(folder, "outputs").glob("*.txt")}


def text_of(cell):
    """A stream may come in any number of pieces."""
    return "".join(each.get("text") or shown([each]) for each in cell.outputs)


def steps_in(notebook):
    return [cell for cell, role in zip(notebook.cells, roles(notebook), strict=True) if role in ("step", "answer")]


def cold_run(values=None):
    """Run the saved notebook on a stock kernel, in a folder with only its input. Return it and its result."""
    with tempfile.TemporaryDirectory() as top, contextlib.redirect_stderr(io.StringIO()):
        Path(top, "outputs").mkdir()
        shutil.copy("input.txt", top)
        options = {"kernel_name": "python3", "progress_bar": False, "extra_arguments": ["--log-level=CRITICAL"]}
        # An error stays in its cell's outputs, and so shows as a difference.
        with contextlib.suppress(papermill.PapermillExecutionError):
            papermill.execute_notebook(
                NOTEBOOK, f"{top}/out.ipynb", values, cwd=top, request_save_on_cell_execute=False, **options
            )
        notebook = read(f"{top}/out.ipynb")
        return notebook, result_of(notebook, top)


def differences(what, ours, cold):
    for key in sorted(ours.keys() | cold.keys()):
        if ours.get(key) != cold.get(key):
            yield f"for {key}, {what} has {ours.get(key)!r}, and papermill {cold.get(key)!r}"


class History:
    """`steps` and `values` are what the notebook should hold. Each move yields what is wrong after it."""

    def __init__(self, chance, counts):
        self._chance, self._counts, self._writer = chance, counts, Writer(chance)
        self.steps, self.values = [], {"n": 3, "m": 4}

    def begin(self):
        Path("input.txt").write_text("11")
        self.steps.append(self._writer.start())
        # A sweep has steps above the first that reads its parameter, and below.
        for parameter in (None, *self._chance.sample([None, "n", "m"], 3), None):
            self.steps.append(self._writer.step(self.steps, parameter=parameter))
        first, *others = [step.reply() for step in self.steps]
        return self._turn([f"{fence('parameters', parameters.lines(self.values))}\n{first}", *others], self.steps[1:])

    def follow_up(self):
        self.steps.append(step := self._writer.step(self.steps))
        return self._turn([step.reply()], [step])

    def edit_input(self):
        Path("input.txt").write_text(str(self._chance.randrange(12, 100)))
        return self.follow_up()

    def edit_source(self):
        """The user edits a step in the file. The cell then is theirs, so revising it needs their approval."""
        place = self._some_step()
        old, id = self.steps[place], self._id_of(self.steps[place])
        self.steps[place] = new = self._writer.step(self.steps[:place], defines=old.defines or f"value_{old.mark}")
        with editing(NOTEBOOK) as notebook:
            next(cell for cell in notebook.cells if cell.id == id).source = new.text
        return self.follow_up()

    def replace_step(self):
        """A new step that drops a variable which a later one reads must be undone."""
        place = self._some_step()
        old = self.steps[place]
        new = self._writer.step(self.steps[:place], defines=old.defines if self._chance.random() < 0.7 else None)
        reply = new.reply(self._id_of(old))
        if new.defines != old.defines and self._is_read(old):
            self._counts["revisions that must be undone"] += 1
            return self._turn([reply])
        self.steps[place] = new
        return self._turn([reply], [new])

    def replace_answer(self):
        place = self._chance.choice([place for place, step in enumerate(self.steps) if step.kind == "answer"])
        id, self.steps[place] = self._id_of(self.steps[place]), self._writer.answer()
        return self._judge([self.steps[place].reply(id)], [], self.steps[place])

    def replace_parameter(self):
        name = self._chance.choice(["n", "m"])
        self.values[name] += self._chance.randint(1, 9)
        return self._turn([fence("parameters replace", f"{name} = {self.values[name]}")])

    def retract(self):
        """In doubt a retraction may be refused. It must be if a later step reads the step's own variable."""
        old = self.steps[self._some_step()]
        return self._turn([fence("retract", self._id_of(old))], may_go=None if self._is_read(old) else old)

    def sweep(self):
        """Only one run is judged, since each takes a cold run."""
        name, values = self._chance.choice(["n", "n", "m"]), self._chance.sample(range(20), 3)
        with tempfile.TemporaryDirectory() as top:
            runs = modelnb.batch(NOTEBOOK, {name: values}, output=top, jobs=1).runs
            yield from (f"a run has failed: {run.error}" for run in runs if run.status != "ok")
            place = self._chance.choice([0, 1, 2, 2])
            ours = result_of(read(runs[place].notebook), runs[place].notebook.parent)
        yield from differences(f"the run with {name} = {values[place]}", ours, cold_run({name: values[place]})[1])

    def _turn(self, replies, new_steps=(), may_go=None):
        self.steps.append(last := self._writer.answer())
        return self._judge([*replies, last.reply()], new_steps, last, may_go)

    def _judge(self, replies, new_steps, last, may_go=None):
        # Without a proof, nothing mends a wrong revision before it is saved. Only a proved turn's kernels are kept.
        is_revision = any(re.match(r"```(retract|\w+ replace)", each) for each in replies)
        proof = "never" if self._chance.random() < 0.3 and is_revision else "always"
        with ScriptedModel([*replies, GIVE_UP]) as model:
            options = {"model": "scripted", "base_url": model.url, "proof": proof, "approve": lambda code: True}
            result = modelnb.ask(f"What of {last.mark}?", output=NOTEBOOK, fresh=True, **options)
        told = "\n".join(message["content"] for message in model.requests[-1]["messages"][3::2])
        if result.status != "answered" or len(model.replies) != 1:
            yield f"the turn is {result.status} after {len(model.requests)} replies. The model was told: {told[-1500:]}"
            return
        if result.verdict != ("reproduced" if proof == "always" else "unverified"):
            yield f"the verdict is {result.verdict}: {result.reason}"
        self._counts["turns that went on from a kept run"] += "went on from" in " ".join([result.reason, *result.notes])
        self._counts.update(f"not kept, since {why}" for note in result.notes for why in _WHY_NOT_KEPT.findall(note))
        saved = read(NOTEBOOK)
        if may_go and self._id_of(may_go) is None:
            self._counts["steps that were retracted"] += 1
            self.steps.remove(may_go)
        if [cell.id for cell in steps_in(saved)] != [self._id_of(step) for step in self.steps]:
            yield f"the notebook lacks a step, or has one too many. The model was told: {told[-1500:]}"
            return
        if parameters.values_of(saved) != self.values:
            yield f"the parameters are {parameters.values_of(saved)}, not {self.values}"
        cold, expected = cold_run()
        yield from differences("the saved notebook", result_of(saved, "."), expected)
        text = answer.text_in(next(cell for cell in cold.cells if cell.id == self._id_of(last)).outputs)
        if result.answer != text:
            yield f"the turn answered {result.answer!r}, and papermill {text!r}"
        for step in new_steps:
            if step.kind == "python" and (printed := expected[self._id_of(step)].strip()) + "\n" not in told:
                yield f"step {step.mark} prints {printed!r} under papermill, and the model was told: {told[-1500:]}"

    def _some_step(self):
        """Return the place of a step other than the first."""
        return self._chance.choice([place for place, step in enumerate(self.steps) if place and step.kind != "answer"])

    def _is_read(self, step):
        return any(step.defines in each.needs for each in self.steps)

    def _id_of(self, step):
        marks = (f"# {step.mark}", f"-- {step.mark}", f"Reply {step.mark}")
        return next((cell.id for cell in steps_in(read(NOTEBOOK)) if any(each in cell.source for each in marks)), None)
