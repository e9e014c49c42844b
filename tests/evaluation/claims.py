"""Have each answer written, run it on changed and unchanged data, and count the statements that are marked."""

import contextlib
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import modelnb
from scripted import ScriptedModel

from . import claims_answers
from .claims_tables import first_tables, later_tables
from .later_files import HALVES

PARAMETER = "a changed parameter"


@dataclass
class Case:
    """The inputs of one rerun. Its files are in `folder`."""

    kind: str
    tables: dict
    folder: str
    changed: bool = True
    parameters: dict = field(default_factory=dict)
    line_end: str = "\n"

    def write(self):
        """Save the tables, and return the parameters that name their files."""
        Path(self.folder).mkdir(exist_ok=True)
        paths = {}
        for place, (name, table) in enumerate(self.tables.items()):
            path = Path(self.folder, f"{name}.csv")
            table.to_csv(path, index=False, lineterminator=self.line_end)
            paths[f"df_{name}_path" if place else "data_path"] = str(path)
        return paths


@dataclass
class Outcome:
    """One run. `statements` has, for each that it shows, whether it is true and whether it is marked."""

    answer: str
    kind: str
    changed: bool
    marks: list = field(default_factory=list)
    statements: list = field(default_factory=list)
    error: str | None = None


def cases(answer):
    """The first change takes the place of the original files, so that no parameter gives it away."""
    first, later = first_tables(answer.topic), later_tables(answer.topic)
    changed = [
        Case(kind, tables, f"later-{place}" if place else ".") for place, (kind, tables) in enumerate(later.items())
    ]
    if answer.other_parameters:
        changed[1] = Case(PARAMETER, first, "same", parameters=answer.other_parameters)
    return [
        *changed,
        Case("the same bytes", first, "same", changed=False),
        Case("other line ends", first, "crlf", changed=False, line_end="\r\n"),
    ]


def judge(answer, case, result):
    """Set the marks of a result of `ask` or of a run beside the truth, which is computed without the product."""
    marks = [*result.false_claims, *result.unchecked_claims]
    outcome = Outcome(answer.id, case.kind, case.changed, marks)
    for statement, true in answer.truths(case.tables, case.parameters).items():
        if not statement.in_branch or statement.is_in(result.answer):
            outcome.statements.append((statement.words, true, statement.is_in(*marks)))
    return outcome


def measure(answer, folder):
    """Return the outcome of each run of one answer. Its notebook and files stay in `folder`."""
    original = Case("as it was asked", first_tables(answer.topic), ".", changed=False)
    with contextlib.chdir(folder):
        # This marks the folder as a project of its own.
        Path("pyproject.toml").touch()
        data = list(original.write().values())
        with ScriptedModel(answer.replies()) as model:
            asked = modelnb.ask(
                answer.question, data=data, output="report.ipynb", model="scripted", base_url=model.url, fresh=True
            )
        if (asked.status, asked.verdict) != ("answered", "reproduced"):
            return [Outcome(answer.id, original.kind, False, error=f"{asked.status}, {asked.verdict}: {asked.reason}")]
        later = cases(answer)
        grid = [case.write() | answer.parameters | case.parameters for case in later]
        swept = modelnb.batch("report.ipynb", grid, output="runs", jobs=1, cache=False)
        if swept.interrupted:
            raise KeyboardInterrupt
    outcomes = [judge(answer, original, asked)]
    if untrue := [words for words, true, _ in outcomes[0].statements if not true]:
        raise SystemExit(f"In {answer.id}, these are false from the start, so mend the answer: {untrue}")
    for case, run in zip(later, swept.runs, strict=True):
        if run.status == "ok" or run.false_claims:
            outcomes.append(judge(answer, case, run))
        else:
            outcomes.append(Outcome(answer.id, case.kind, case.changed, error=run.error or run.status))
    return outcomes


def share(marked):
    return f"{sum(marked)} of {len(marked)} ({sum(marked) / len(marked):.0%})" if marked else "none"


def report(outcomes, details):
    statements = [(run, *each) for run in outcomes if run.changed for each in run.statements]
    false = [marked for _, _, true, marked in statements if not true]
    unchanged = [run for run in outcomes if not run.changed and not run.error]
    rows = {
        "answers": len({run.answer for run in outcomes}),
        "statements that became false, and are marked": share(false),
        "statements that became false, and are not marked": false.count(False),
        "marks when nothing changed": f"{sum(len(run.marks) for run in unchanged)} in {len(unchanged)} runs",
        "statements that are still true, and are marked": share([marked for _, _, true, marked in statements if true]),
        "runs that gave no answer": f"{sum(bool(run.error) for run in outcomes)} of {len(outcomes)}",
    }
    lines = ["| what | count |", "|---|---|", *(f"| {name} | {value} |" for name, value in rows.items())]
    if details:
        lists = {
            "False, and not marked": [(run, words) for run, words, true, marked in statements if not (true or marked)],
            "Marked when nothing changed": [(run, mark) for run in unchanged for mark in run.marks],
            "No answer": [(run, run.error) for run in outcomes if run.error],
        }
        for title, found in lists.items():
            lines += ["", f"{title}: {len(found)}", *(f"- {run.answer}, {run.kind}: {text}" for run, text in found)]
    return "\n".join(lines)


def main(options):
    halves = {half: claims_answers.read(half) for half in options.half or HALVES}
    if options.id:
        wanted = set(",".join(options.id).split(","))
        if unknown := wanted - {each.id for answers in halves.values() for each in answers}:
            raise SystemExit(f"No answer in {' or '.join(halves)} has the id {', '.join(sorted(unknown))}.")
        halves = {half: [each for each in answers if each.id in wanted] for half, answers in halves.items()}
    for half, answers in halves.items():
        outcomes = []
        for answer in answers:
            folder = options.results / "claims" / answer.id
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            outcomes += measure(answer, folder)
            print(folder, flush=True)
        if outcomes:
            print(f"\nClaims, {half} half\n\n{report(outcomes, details=half == 'development')}\n")
