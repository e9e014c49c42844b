"""The run cache: runs/KEY/STATE/ holds an outcome and the files that it wrote.

KEY covers what is known before a run, and STATE the files that the run turned out to depend on.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from modelnb import __version__, caching
from modelnb.config import cache_folder
from modelnb.files import digest, start_of
from modelnb.notebook import analysis, edits, header
from modelnb.notebook.cells import Notebook, all_code, code_cells, ours, role_of, tags_of
from modelnb.proof.baseline import covered, raises, runs, source_digest
from modelnb.proof.run_setup import describe_machine
from modelnb.proof.saved_run import answers_edit
from modelnb.sandbox import OUTPUTS
from modelnb.sandbox.tempfolders import locked_folder, remove_abandoned
from modelnb.subkernel.setup import Setup

from . import template
from .dependencies import CurrentFiles
from .results import Outcome

_STATES_KEPT = 3
_CLOCK = re.compile(
    r"""(?ix) \b(now|today|utcnow|time|time_ns|localtime|gmtime|asctime|ctime|get[acm]time|getdate|uuid[147]|urandom)\(
    | \.(now|today|utcnow)\b | \btime\.strftime\b | \bst_[acm]time | \b(import|from)\ secrets\b | \bSystemRandom\b
    | \bfrom\ time\ import\ [^\n]*\b(time|strftime|localtime|gmtime)\b | \\?['"](now|today)\\?['"]
    | \b(current_(date|time|timestamp)|localtimestamp)\b"""
)
_DATE_COMMAND = re.compile(
    r"""(?m)(^\s*|[!`;|&]\s*|\$\(|(system|popen|run|output|call)\(\[?['"])date\b(?!\s*[=.,:(\[])"""
)


def why_uncacheable(notebook: Notebook, setup: Setup) -> str | None:
    """Return why this notebook's runs can't be cached, or None."""
    grants = setup.project.grants(setup.settings)
    if grants.network or grants.env or grants.write:
        return "the sandbox grants the network, a variable or a folder to write"
    sources = (cell["source"] for _, cell in code_cells(notebook) if runs(cell) and role_of(cell) != "header")
    found = next(filter(None, map(_reads_the_clock, sources)), None)
    return found and f"the code reads the clock or fresh entropy (`{found}`)"


def _reads_the_clock(source: str) -> str | None:
    cell = analysis.analyse(source)
    code = analysis.normalised(source) if cell.is_plain_python else source
    # In Python, a line that is only `date` shows a variable.
    commands = re.sub(r"(?m)^date$", "" if cell.is_plain_python else "date", code)
    found = _CLOCK.search(code) or _DATE_COMMAND.search(commands)
    return found[0].strip("( \n") if found else None


def _modules_beside(notebook: Notebook, setup: Setup) -> list[str]:
    """Return the modules beside the notebook that could shadow an installed one, or make an import succeed."""
    folder, words = setup.project.folder, set(re.findall(r"\w+", all_code(notebook)))
    names = [*(path.stem for path in folder.glob("*.py")), *(path.parent.name for path in folder.glob("*/__init__.py"))]
    return sorted(name for name in names if name in words or setup.environment.provides(name))


def keys_for(notebook: Notebook, setup: Setup, rows: Sequence[Mapping[str, object]], *, remote: bool) -> list[str]:
    """Return the key of each row's run."""
    found = header.find(notebook)
    assert found is not None
    cells = [cell for _, cell in code_cells(notebook)]
    common = {
        "version": __version__,
        "code": [(analysis.normalised(cell["source"]), runs(cell), raises(cell), tags_of(cell)) for cell in cells],
        "header": [sorted(found.pins), found.python, found.seed, template.has_pins(notebook)],
        "where": "cluster" if remote else describe_machine(setup),
        "locale": {name: value for name, value in os.environ.items() if re.fullmatch("TZ|LANG|LC_.*", name)},
        "shown": sorted(setup.settings.output_allow),
        "modules": _modules_beside(notebook, setup),
    }
    shared = digest(common)
    return [digest([shared, sorted((name, repr(value)) for name, value in row.items())]) for row in rows]


class RunCache:
    """Finds and stores runs. A cache that can't be read or written costs time, never the result."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._root = cache_folder() / "runs"
        self._added = 0

    def find(self, key: str, notebook: Notebook, files_now: CurrentFiles) -> tuple[Outcome, Path] | None:
        """Return a cached run and its folder. Its outputs go into `notebook`, whose comments may differ."""
        remove_abandoned(self._root / key)
        for state in (self._root / key).glob("[!.]*"):
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                outcome = Outcome.loads((state / "outcome.json").read_bytes())
                holds = outcome.dependencies and files_now.match(outcome.dependencies) and outcome.has_its_files(state)
                if holds and _copy_run(outcome.notebook, notebook):
                    for used in (state, state.parent):
                        os.utime(used)
                    return replace(outcome, notebook=notebook, notes=[]), state
        return None

    def put(self, key: str, values: Mapping[str, object], outcome: Outcome, folder: Path) -> None:
        if outcome.dependencies is None:
            return
        limit = self._setup.settings.cache_size
        size = sum(each["size"] for each in ours(outcome.notebook)["files"] if each["access"] == "written")
        if size > limit // 4 or self._reads_the_clock_indirectly(values, outcome):
            return
        with contextlib.suppress(OSError):
            (entry := self._root / key).mkdir(parents=True, exist_ok=True, mode=0o700)
            state = entry / digest(asdict(outcome.dependencies))[:32]
            for old in [state, *sorted(entry.glob("[!.]*"), key=os.path.getmtime)[: -_STATES_KEPT + 1]]:
                shutil.rmtree(old, ignore_errors=True)
            with locked_folder(entry) as top:
                (draft := top / "state").mkdir()
                if (folder / OUTPUTS).is_dir():
                    shutil.copytree(folder / OUTPUTS, draft / OUTPUTS)
                self._added += size + (draft / "outcome.json").write_bytes(outcome.dumps())
                draft.rename(state)
        if self._added > limit // 10:
            self.prune()

    def prune(self) -> None:
        if self._added:
            self._added = 0
            caching.prune(self._setup.settings.cache_size)

    def _reads_the_clock_indirectly(self, values: Mapping[str, object], outcome: Outcome) -> bool:
        """Return whether a parameter is a date such as "today", or a script that the run read looks at the clock."""
        assert outcome.dependencies is not None
        texts = [repr(list(values.values()))]
        for name in outcome.dependencies.files:
            if name.endswith((".py", ".sh", ".sql")):
                path = (self._setup.project.folder / name).resolve()
                texts.append(start_of(path.parent, Path(path.name), 1_000_000))
        return any(map(_reads_the_clock, texts))


def _copy_run(old: Notebook, new: Notebook) -> bool:
    """Copy the run that `old` holds into `new`. Return False if its outputs may quote a source that has changed."""
    pairs = [(then, now) for (_, then), (_, now) in zip(code_cells(old), code_cells(new), strict=True)]
    quoting = any(each.get("name") == "stderr" or "traceback" in each for then, _ in pairs for each in then["outputs"])
    if quoting and any(source_digest(then) != source_digest(now) for then, now in pairs):
        return False
    record, ids = dict(ours(old)), {then["id"]: now["id"] for then, now in pairs}
    for then, now in pairs:
        now.update(outputs=then["outputs"], execution_count=then["execution_count"])
        if role_of(now) == "header" and (found := header.parse(then["source"])):
            now["source"] = header.with_block(now["source"], found)
    record["cells"] = [
        each | {"source": source_digest(now)} for each, (_, now) in zip(record["cells"], pairs, strict=True)
    ]
    record["files"] = [each | {"cell": ids[each["cell"]]} for each in record["files"]]
    record |= {"verdict": record["verdict"] | {"covers": covered(new)}, "turns": ours(new).get("turns")}
    edits.apply(new, [edits.SetMetadata(record), answers_edit(new)])
    new["metadata"].pop("widgets", None)
    return True
