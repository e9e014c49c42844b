"""The run cache: runs/KEY/STATE-CHECKSUM/ holds an outcome and the files that it wrote.

KEY covers what is known before a run, and STATE the files that the run turned out to depend on. CHECKSUM covers the
entry itself.
"""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from modelnb import __version__, caching
from modelnb.config import cache_folder
from modelnb.files import digest, open_regular
from modelnb.notebook import analysis, edits, findings, header
from modelnb.notebook.cells import Notebook, code_cells, ours, role_of, tags_of
from modelnb.notebook.record import as_stored, entries
from modelnb.notebook.turn_entries import answers_edit
from modelnb.proof import provenance
from modelnb.proof.baseline import covered, raises, runs, source_digest
from modelnb.proof.run_setup import describe_machine
from modelnb.sandbox import OUTPUTS
from modelnb.sandbox.tempfolders import locked_folder, remove_abandoned
from modelnb.subkernel.setup import Setup

from . import template
from .dependencies import CurrentFiles
from .results import Outcome

_STATES_KEPT = 3


def why_uncacheable(setup: Setup) -> str | None:
    """Return why no run with this setup can be cached, or None."""
    grants = setup.project.grants(setup.settings)
    if grants.network or grants.env or grants.write:
        return "the sandbox grants the network, a variable or a folder to write"
    return None


def _modules_beside(setup: Setup) -> list[str]:
    """Return the modules beside the notebook that could shadow an installed one."""
    folder = setup.project.folder
    names = [*(path.stem for path in folder.glob("*.py")), *(path.parent.name for path in folder.glob("*/__init__.py"))]
    return sorted(filter(setup.environment.provides, names))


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
        "modules": _modules_beside(setup),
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
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                outcome = Outcome.loads((state / "outcome.json").read_bytes())
                holds = outcome.dependencies and files_now.match(outcome.dependencies)
                if holds and state.name.endswith(_checksum(key, state)) and _copy_run(outcome.notebook, notebook):
                    for used in (state, state.parent):
                        os.utime(used)
                    return replace(outcome, notebook=notebook, notes=[]), state
        return None

    def put(self, key: str, outcome: Outcome, folder: Path) -> None:
        if outcome.status != "ok" or outcome.dependencies is None or outcome.unrepeatable:
            return
        limit = self._setup.settings.cache_size
        size = sum(each.size for each in provenance.written(provenance.recorded(outcome.notebook)).values())
        if size > limit // 4:
            return
        with contextlib.suppress(OSError):
            (entry := self._root / key).mkdir(parents=True, exist_ok=True, mode=0o700)
            state = digest(asdict(outcome.dependencies))[:32]
            for old in [
                *entry.glob(f"{state}*"),
                *sorted(entry.glob("[!.]*"), key=os.path.getmtime)[: -_STATES_KEPT + 1],
            ]:
                shutil.rmtree(old, ignore_errors=True)
            with locked_folder(entry) as top:
                (draft := top / "state").mkdir(mode=0o700)
                if (folder / OUTPUTS).is_dir():
                    shutil.copytree(folder / OUTPUTS, draft / OUTPUTS)
                (draft / "outcome.json").touch(0o600)
                self._added += size + (draft / "outcome.json").write_bytes(outcome.dumps())
                draft.rename(entry / f"{state}-{_checksum(key, draft)}")
        if self._added > limit // 10:
            self.prune()

    def prune(self) -> None:
        if self._added:
            self._added = 0
            caching.prune(self._setup.settings.cache_size)


def _checksum(key: str, folder: Path) -> str:
    """Return a digest of an entry's key, and of the name and content of each of its files."""
    hashes = {}
    for path in (Path(top, name) for top, _, names in os.walk(folder) for name in names):
        with open_regular(path) as file:
            hashes[str(path.relative_to(folder))] = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    return digest([key, hashes])[:32]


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
    record["cells"] = as_stored(
        each | {"source": source_digest(now)} for each, (_, now) in zip(entries(old), pairs, strict=True)
    )
    record["files"] = [each | {"cell": ids[each["cell"]]} for each in record["files"]]
    own = {name: ours(new).get(name) for name in ("turns", "accepted_findings")}
    edits.apply(new, [edits.SetMetadata(record | own), answers_edit(new)])
    edits.apply(new, findings.update_edits(new))
    edits.apply(new, [edits.SetMetadata({"verdict": record["verdict"] | {"covers": covered(new)}})])
    new["metadata"].pop("widgets", None)
    if "widgets" in old["metadata"]:
        new["metadata"]["widgets"] = old["metadata"]["widgets"]
    return True
