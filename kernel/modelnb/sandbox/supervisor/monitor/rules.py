"""What the monitor does with each call: refuse it, carry it out itself, note it, or let it proceed."""

import errno
import os
import stat

from .. import linux
from ..plan import Event, Monitoring, Zone
from .calls import Call
from .copies import Copies, copy_file
from .network import Network
from .operations import NO_FOLLOW

MOST_EVENTS = 1_000_000
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_LOOKS = ("stat", "statx", "access", "chdir", "readlink", "list", "execute", "list_attributes", "get_attribute")
_FOLLOWS_LINKS = ("access", "chdir", "list", "execute", "truncate", "attribute", "chmod", "link")
# Where the time of the last change lies in what these calls give.
_TIME_OF_CHANGE = {"stat": 104, "statx": 96}
_SIZE_OF_TIMES, _NO_REPLACE = 32, 1


class Target:
    """A path that a call names: as it was `named`, with its links resolved, and its zone."""

    def __init__(self, named: str, zones: dict[str, int], copies: str, *, follow: bool) -> None:
        self.named = named
        self.descriptor, self.error = -1, 0
        try:
            self.descriptor = os.open(named, os.O_PATH if follow else os.O_PATH | os.O_NOFOLLOW)
            self.path = os.readlink(f"/proc/self/fd/{self.descriptor}")
            if self.path.endswith(" (deleted)") and os.fstat(self.descriptor).st_nlink == 0:
                self.path = self.path.removesuffix(" (deleted)")
        except OSError as error:
            self.path, self.error = os.path.realpath(named), error.errno or errno.ENOENT
        self.path = self.path.removeprefix(copies) if self.path.startswith(f"{copies}/") else self.path
        self.top = self.path
        while self.top and self.top not in zones:
            self.top = self.top.rpartition("/")[0]
        self.zone = zones.get(self.top or "/", 0)

    @property
    def exists(self) -> bool:
        return self.descriptor >= 0

    @property
    def is_file(self) -> bool:
        return self.exists and stat.S_ISREG(os.fstat(self.descriptor).st_mode)

    @property
    def is_folder(self) -> bool:
        return self.exists and stat.S_ISDIR(os.fstat(self.descriptor).st_mode)

    def __enter__(self) -> "Target":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.exists:
            os.close(self.descriptor)


class Rules:
    """`program` is the id of the sandboxed program, once that has started."""

    def __init__(self, plan: Monitoring) -> None:
        self.program = 0
        self._plan = plan
        self._copies = Copies(f"{plan.folder}/copies")
        self._network = Network(plan.folder, plan.channel)
        self._stored = set(plan.stored)
        # Code may use the entries with hidden names that it has made itself.
        self._made: set[str] = set()
        self._noted: set[bytes] = set()

    def handle(self, call: Call) -> None:
        """Answer a call."""
        try:
            self._decide(call)
        except OSError as error:
            call.fail(error.errno or errno.EIO)
        if call.is_answered:
            return
        if self._plan.sets_attributes and call.operation in ("chmod", "utime"):
            call.fail(errno.EPERM)
        else:
            call.proceed()

    def _decide(self, call: Call) -> None:
        operation = call.operation
        if operation in ("send", "send_message"):
            self._network.decide(call, self.program)
            return
        if operation == "execute":
            self._write(Event.PROGRAM)
        try:
            paths = [call.path(), call.path(2)] if operation in ("rename", "link") else [call.path()]
        except PermissionError:
            self._write(Event.UNSEEN)
            return
        except (OSError, OverflowError):
            # Linux refuses such arguments too.
            return
        follow = _follows(call) or (operation == "open" and self._is_stand_in_link(paths[0]))
        with self._target(paths[0], follow=follow) as target:
            if operation in ("rename", "link"):
                with self._target(paths[1], follow=False) as new:
                    self._move(call, target, new)
            elif target.zone or target.path in self._stored:
                self._use(call, target)

    def _target(self, named: str, *, follow: bool) -> Target:
        return Target(named, self._plan.zones, self._copies.folder, follow=follow)

    def _is_stand_in_link(self, named: str) -> bool:
        """Return whether a scratch view has a link here in the place of a regular file, as which it is shown."""
        mirror = self._plan.mirror
        if not mirror or not os.path.islink(named):
            return False
        return (
            f"{mirror}{os.readlink(named)}" == f"{os.path.realpath(os.path.dirname(named))}/{os.path.basename(named)}"
        )

    def _use(self, call: Call, target: Target) -> None:
        operation = call.operation
        creates = operation in ("mkdir", "make") or (operation == "open" and call.arguments[2] & os.O_CREAT != 0)
        if self._is_hidden(target, creates=creates):
            if operation not in _LOOKS and not (operation == "open" and target.is_folder):
                call.fail(errno.EACCES if target.exists or creates else errno.ENOENT)
            return
        flags = call.arguments[2] if operation == "open" else 0
        if flags & _WRITING and target.zone & Zone.OVERLAID and target.is_file:
            _take_over(target)
        if operation in ("remove", "truncate") or (flags & _WRITING and not flags & os.O_APPEND):
            self._refuse_if_protected(target)
        self._note_use(call, target)
        if target.path in self._stored:
            self._copies.show_stored(call, target.path)
        elif target.zone & Zone.COPIED and self._copies.is_on():
            self._copies.carry_out(call, target.path)
        if call.is_answered:
            return
        if operation == "open":
            self._serve(call, target)
        elif self._plan.sets_attributes and operation in ("chmod", "utime") and target.zone & Zone.WRITABLE:
            _set_attribute(call, target)
        elif self._plan.mirror and operation in _TIME_OF_CHANGE:
            self._show_original(call, target)

    def _move(self, call: Call, old: Target, new: Target) -> None:
        if self._is_hidden(old) or self._is_hidden(new, creates=True):
            call.fail(errno.EACCES)
            return
        self._refuse_if_protected(new)
        self._made |= {new.path + each[len(old.path) :] for each in self._made if each.startswith(f"{old.path}/")}
        self._note(Event.READ if old.is_file else Event.PROBE, old)
        if old.is_folder and old.zone & Zone.NOTED:
            # Its files will be read under other names.
            for folder, _, names in os.walk(old.path):
                for path in (f"{folder}/{name}" for name in names):
                    self._write(Event.READ, path, path)
        self._note(Event.WRITE, new)
        if call.operation == "rename":
            self._note(Event.WRITE, old)
        if (old.zone | new.zone) & Zone.COPIED and self._copies.is_on():
            if call.operation == "link" or not old.zone & new.zone & Zone.COPIED:
                raise OSError(errno.EXDEV, "callers take this to mean that they must copy")
            self._copies.rename(old.path, new.path, replaces=not call.arguments[4] & _NO_REPLACE)
            call.succeed()

    def _is_hidden(self, target: Target, *, creates: bool = False) -> bool:
        if target.zone & Zone.HIDDEN:
            return True
        if not target.zone & Zone.GUARDED:
            return False
        # This is slow to import, and a kernel starts without it.
        import re

        path = target.top
        for name in target.path[len(target.top) + 1 :].split("/"):
            path = f"{path}/{name}"
            if path in self._made or not re.fullmatch(self._plan.hidden_name, name.lower(), re.DOTALL):
                continue
            if not (name.isidentifier() and os.path.isfile(f"{path}/__init__.py")):
                is_read_only = target.zone & Zone.SERVED and not target.zone & Zone.COPIED
                if not creates or path != target.path or target.exists or is_read_only:
                    return True
                self._made.add(path)
        return False

    def _refuse_if_protected(self, target: Target) -> None:
        """Refuse to change a file of which the host could make no copy."""
        listed = f"{self._plan.folder}/protected"
        if target.exists and target.zone & Zone.NOTED and os.path.isfile(listed):
            with open(listed, "rb") as file:
                if os.fsencode(target.path) in file.read().split(b"\0"):
                    raise OSError(errno.EPERM, "it could not be had back")

    def _serve(self, call: Call, target: Target) -> None:
        """Open a file for code that may not open it itself. It gets the very file whose name has been checked."""
        flags = call.arguments[2]
        if target.zone & Zone.SERVED and not flags & (_WRITING | os.O_EXCL | os.O_DIRECTORY | os.O_PATH):
            if target.is_file:
                call.give(linux.open_without_links(target.path, os.O_RDONLY | os.O_NONBLOCK), flags)
            elif target.error and not flags & os.O_CREAT:
                # Else a file that appears just now would be refused, where it should be missing or readable.
                call.fail(target.error)

    def _show_original(self, call: Call, target: Target) -> None:
        """Answer a `stat` in a scratch view with what it would give in the project, if the file is unchanged."""
        if not target.exists or not target.path.startswith(f"{self._plan.mirror}/"):
            return
        original, extended = target.path.removeprefix(self._plan.mirror), call.operation == "statx"
        if not os.path.lexists(original):
            return
        ours, theirs = os.fstat(target.descriptor), os.lstat(original)
        if self._is_stand_in_link(target.path):
            status = linux.status(original, extended=extended)
        elif ours.st_mtime_ns == theirs.st_mtime_ns:
            # The rest must agree with what `fstat` gives for the copy.
            status, at = linux.status(target.path, extended=extended), _TIME_OF_CHANGE[call.operation]
            status = status[:at] + linux.status(original, extended=extended)[at : at + 16] + status[at + 16 :]
        else:
            return
        call.write(call.arguments[3], status)
        call.succeed()

    def _note_use(self, call: Call, target: Target) -> None:
        operation, flags = call.operation, call.arguments[2] if call.operation == "open" else 0
        creates = not target.exists and (flags & os.O_CREAT or operation in ("mkdir", "make"))
        is_file = target.is_file or target.path in self._stored or (creates and operation == "open")
        # What is written without being emptied first keeps the content that it has, or would have had.
        if (
            operation in ("open", "truncate", "execute")
            and is_file
            and not flags & (os.O_TRUNC | os.O_EXCL | os.O_PATH)
        ):
            self._note(Event.READ, target)
        elif operation == "list":
            self._note(Event.LIST, target)
        elif not flags & os.O_TRUNC:
            self._note(Event.PROBE, target)
        if creates or flags & _WRITING or operation in ("remove", "truncate"):
            self._note(Event.WRITE, target)

    def _note(self, event: str, target: Target) -> None:
        if target.zone & Zone.NOTED or target.path in self._stored:
            self._write(event, target.named, target.path)

    def _write(self, event: str, named: str = "", path: str = "") -> None:
        """Add an event to the log, once. The host empties the log when a run begins."""
        if os.fstat(self._plan.log).st_size == 0:
            self._noted.clear()
        if len(self._noted) >= MOST_EVENTS:
            event, named, path = Event.UNSEEN, "", ""
        record = os.fsencode(f"{event}\0{named}\0{path}\0")
        if record not in self._noted:
            self._noted.add(record)
            self._append(record)

    def _append(self, record: bytes) -> None:
        """Write to the log. If its disk is full, say so by the log's mode, which takes no room."""
        log = self._plan.log
        try:
            is_written = not os.fstat(log).st_mode & Event.LOG_IS_CUT and os.write(log, record) == len(record)
        except OSError:
            is_written = False
        if not is_written:
            os.fchmod(log, 0o600 | Event.LOG_IS_CUT)


def _take_over(target: Target) -> None:
    """Put a copy in the place of a file whose user or group is not ours, which an overlay can't copy up itself."""
    status = os.fstat(target.descriptor)
    if (status.st_uid, status.st_gid) != (os.getuid(), os.getgid()):
        draft = f"{os.path.dirname(target.path)}/.{os.urandom(8).hex()}"
        copy_file(target.path, draft)
        os.chmod(draft, stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
        os.rename(draft, target.path)


def _set_attribute(call: Call, target: Target) -> None:
    """Set the mode or the times of the very file whose zone has been checked."""
    if not target.exists:
        raise OSError(target.error, "there is no such file")
    if target.is_file or target.is_folder:
        path, value = f"/proc/self/fd/{target.descriptor}", call.arguments[2]
        if call.operation == "chmod":
            os.chmod(path, value & 0o1777)
        else:
            linux.set_times(path, call.read(value, _SIZE_OF_TIMES).ljust(_SIZE_OF_TIMES) if value else None)
    call.succeed()


def _follows(call: Call) -> bool:
    """Return whether a call follows a link at the end of its path."""
    if call.operation == "open":
        return not call.arguments[2] & os.O_NOFOLLOW
    if call.operation in ("stat", "statx"):
        return not call.arguments[2] & NO_FOLLOW
    if call.operation == "utime":
        return not call.arguments[3] & NO_FOLLOW
    return call.operation in _FOLLOWS_LINKS
