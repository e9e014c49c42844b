"""The writes of an unfinished sweep, kept on disk so that the same command doesn't make them again."""

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePath

from modelnb.errors import InputError
from modelnb.files import folder_beneath, open_beneath, replacing

from .calls import CallRecord
from .tool import ToolError


@dataclass(frozen=True)
class _Sent:
    """A write that was sent. `run` names the run's parameters, and `code` is the key of its code."""

    run: str
    code: str
    tool: str
    idempotency_key: str
    # None until the tool has answered.
    result: CallRecord | None = None


class WriteJournal:
    """A folder with one file for each write, named by the write's identity. No link below `root` is followed."""

    def __init__(self, root: Path, folder: PurePath) -> None:
        self._root = root
        self._folder = folder
        self.sent: dict[str, _Sent] = {}
        self.by_run: defaultdict[str, set[str]] = defaultdict(set)
        with contextlib.suppress(FileNotFoundError), folder_beneath(root, folder) as descriptor:
            for identity in os.listdir(descriptor):
                if not identity.startswith("."):
                    self.sent[identity] = sent = self._load(identity)
                    self.by_run[sent.run].add(identity)

    def path_of(self, identity: str) -> Path:
        return self._root / self._folder / identity

    def save(self, identity: str, sent: _Sent) -> None:
        with (
            folder_beneath(self._root, self._folder, create=True) as folder,
            replacing(folder, identity, 0o600) as file,
        ):
            file.write(json.dumps(asdict(sent)).encode())
            file.flush()
            os.fsync(file.fileno())
        self.sent[identity] = sent
        self.by_run[sent.run].add(identity)

    def forget(self, runs: Collection[str]) -> None:
        for identity in (each for run in runs for each in self.by_run.pop(run, ())):
            with contextlib.suppress(FileNotFoundError), folder_beneath(self._root, self._folder) as folder:
                os.unlink(identity, dir_fd=folder)

    def _load(self, identity: str) -> _Sent:
        try:
            with open_beneath(self._root, self._folder / identity) as file:
                fields = json.load(file)
            return _Sent(**fields | {"result": fields["result"] and CallRecord(**fields["result"])})
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(
                "usage",
                f"{self.path_of(identity)} notes a write of an earlier sweep, but is damaged. Delete it if that "
                "write may be made again.",
            ) from None


class RunWrites:
    """One run's use of the journal. `inputs_changed` is set if its files have changed since its last attempt."""

    def __init__(self, journal: WriteJournal, run: str, code: str, *, inputs_changed: bool) -> None:
        self._journal = journal
        self._run = run
        self._code = code
        self._inputs_changed = inputs_changed
        self._matched: set[str] = set()

    def start_over(self) -> None:
        """Note that the run begins again from its first cell."""
        self._matched.clear()

    def earlier(self, identity: str) -> CallRecord | None:
        """Return the result of this write if it has been made. One that the tool refused is to be tried again."""
        self._matched.add(identity)
        sent = self._journal.sent.get(identity)
        if sent and sent.result is None:
            raise ToolError(
                f"This write was sent before, with the idempotency key {sent.idempotency_key}, and no answer came. "
                f"It may have been made, so it is not sent again. To send it, delete {self._journal.path_of(identity)}."
            )
        return sent.result if sent and sent.result and not sent.result.failed else None

    def begin(self, identity: str, tool: str, new_key: str) -> str:
        """Note that a write is about to be sent, and return its idempotency key, which a second try keeps."""
        self._refuse_variant(tool)
        before = self._journal.sent.get(identity)
        key = before.idempotency_key if before else new_key
        try:
            self._journal.save(identity, _Sent(self._run, self._code, tool, key))
        except OSError as error:
            raise ToolError(f"It is not sent, since the sweep's folder can't note it: {error.strerror}.") from None
        return key

    def end(self, identity: str, result: CallRecord) -> None:
        # If this fails, the write stays noted as sent, which is safe.
        with contextlib.suppress(OSError):
            self._journal.save(identity, replace(self._journal.sent[identity], result=result))

    def _refuse_variant(self, tool: str) -> None:
        """Refuse what may be an earlier write again, with arguments that vary from run to run, as the time does."""
        for identity in () if self._inputs_changed else sorted(self._journal.by_run[self._run] - self._matched):
            sent = self._journal.sent[identity]
            if (sent.code, sent.tool) == (self._code, tool) and not (sent.result and sent.result.failed):
                raise ToolError(
                    "An earlier attempt at this run has called it already, with other arguments, so this may be the "
                    f"same write again. To send it, delete {self._journal.path_of(identity)}."
                )
