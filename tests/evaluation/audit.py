"""Audit each analysis with and without its defect, and count the defects found and the needless findings."""

import contextlib
import json
import re
import shutil
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

import modelnb

from . import audit_cases
from .audit_cases import NOTEBOOK, VERSIONS, Case
from .claims import share
from .later_files import HALVES

# For each kind of defect, the other kinds of finding that lead a reader to the same rows.
KINDS = {
    "join-repeats": ("duplicate-rows",),
    "join-loses": ("dropped-keys", "spellings"),
    "duplicate-rows": (),
    "total-row": ("loader-doubt",),
    "dropped-keys": (),
    "converted-to-gaps": (),
    "summed-gaps": (),
    "spellings": (),
    "placeholder": (),
    "partial-period": (),
    "scored-on-training-rows": (),
    "preprocessed-with-test-rows": (),
    "loader-doubt": (),
}


@dataclass
class Outcome:
    """`runs` has, for each version, its `result`, and its `findings` or an `error`."""

    case: Case
    runs: dict

    def shown(self, version):
        return [each for each in self.runs[version].get("findings", []) if each["moves"] or not each["checked"]]

    @property
    def errors(self):
        return [f"{version}: {run['error']}" for version, run in self.runs.items() if "error" in run]

    @property
    def is_found(self):
        # A defect changes the counts in other findings too, so only one more finding of a kind is new.
        clean, planted = (Counter(each["kind"] for each in self.shown(version)) for version in VERSIONS)
        return not self.errors and any(kind in planted - clean for kind in (self.case.kind, *KINDS[self.case.kind]))

    def is_wanted(self, finding):
        return any(kind == finding["kind"] and words in finding["message"] for kind, words, _ in self.case.wanted)

    @property
    def is_false_alarm(self):
        return "error" in self.runs["clean"] or not all(map(self.is_wanted, self.shown("clean")))


def _values(result):
    """Return a result's words and numbers. A gap makes floats of a column's integers, which is no change."""
    return re.sub(r"dtype: \w+|\.0+\b", "", result).split()


def prepare(case, tables, folder):
    """Write each version's tables into a new folder. Return their files and results, which must differ."""
    shutil.rmtree(folder, ignore_errors=True)
    files, results = {}, {}
    for version in VERSIONS:
        (folder / version).mkdir(parents=True)
        with contextlib.chdir(folder / version):
            # This marks the folder as a project of its own.
            Path("pyproject.toml").touch()
            files[version] = case.write_tables(tables, version)
            results[version] = case.result(files[version], version)
    if _values(results["clean"]) == _values(results["planted"]):
        raise SystemExit(f"The defect of {case.id} doesn't change its result, so mend the case.")
    return files, results


def measure(case, tables, folder):
    """Audit both versions. Their notebooks stay in `folder`, and the findings in its runs.json."""
    files, results = prepare(case, tables, folder)
    runs = {version: {"result": results[version]} for version in VERSIONS}
    for version, run in runs.items():
        with contextlib.chdir(folder / version):
            try:
                case.write_notebook(files[version], version)
                run["findings"] = [asdict(each) for each in modelnb.audit(NOTEBOOK).findings]
            except modelnb.Error as error:
                run["error"] = error.message
    (folder / "runs.json").write_text(json.dumps(runs, indent=1, default=str), encoding="utf-8")
    return Outcome(case, runs)


def _row(name, outcomes):
    columns = (
        [each.is_found for each in outcomes],
        [bool(each.shown("clean")) for each in outcomes],
        [each.is_false_alarm for each in outcomes],
    )
    return f"| {name} | {' | '.join(map(share, columns))} |"


def _line(finding):
    state = "moves an answer" if finding["moves"] else "moves nothing" if finding["checked"] else "not checked"
    return f"[{finding['kind']}, {state}] {finding['message']}"


def _miss(outcome):
    findings = "; ".join(map(_line, outcome.runs["planted"].get("findings", [])))
    return f"{outcome.case.id}, {outcome.case.kind}: {findings or 'no finding'}"


def report(outcomes):
    by_kind = {kind: [each for each in outcomes if each.case.kind == kind] for kind in KINDS}
    lines = [
        "| kind | defects found | clean analyses with a finding | with one that a reader would dismiss |",
        "|---|---|---|---|",
        *(_row(kind, of_kind) for kind, of_kind in by_kind.items() if of_kind),
        _row("all", outcomes),
    ]
    on_clean = [(each, finding) for each in outcomes for finding in each.shown("clean")]
    lists = {
        "Missed": [_miss(each) for each in outcomes if not each.is_found],
        "On a clean analysis, and not labelled as wanted": [
            f"{each.case.id}: {_line(finding)}" for each, finding in on_clean if not each.is_wanted(finding)
        ],
        "On a clean analysis, and labelled as wanted": [
            f"{each.case.id}: {_line(finding)}" for each, finding in on_clean if each.is_wanted(finding)
        ],
        "Not audited": [f"{each.case.id}, {error}" for each in outcomes for error in each.errors],
    }
    for title, found in lists.items():
        lines += ["", f"{title}: {len(found)}", *(f"- {text}" for text in found)]
    return "\n".join(lines)


def _chosen(options):
    halves = {half: audit_cases.read(half) for half in options.half or HALVES}
    ids = {each.id for cases in halves.values() for each in cases}
    wanted = set(",".join(options.id).split(",")) if options.id else ids
    if unknown := wanted - ids:
        raise SystemExit(f"No case in {' or '.join(halves)} has the id {', '.join(sorted(unknown))}.")
    kinds = options.kind or KINDS
    return {
        half: [each for each in cases if each.id in wanted and each.kind in kinds] for half, cases in halves.items()
    }


def main(options):
    tables = (options.folder / "tables").resolve()
    halves = _chosen(options)
    names = {each.table for cases in halves.values() for each in cases}
    if missing := sorted(name for name in names if not (tables / name).is_file()):
        raise SystemExit(f"{tables} lacks {', '.join(missing)}. The cases need the tables of InfiAgent-DABench.")
    for half, cases in halves.items():
        if options.check:
            for case in cases:
                prepare(case, tables, options.results / "audit-check" / case.id)
            print(f"Audit, {half} half: each of {len(cases)} defects changes its result. Nothing was audited.")
            continue
        outcomes = []
        for case in cases:
            folder = options.results / "audit" / case.id
            if options.saved and (folder / "runs.json").exists():
                outcomes.append(Outcome(case, json.loads((folder / "runs.json").read_text(encoding="utf-8"))))
            else:
                outcomes.append(measure(case, tables, folder))
                print(folder, flush=True)
        if outcomes:
            print(f"\nAudit, {half} half\n\n{report(outcomes)}\n")
