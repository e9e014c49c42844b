"""The overlay: the project at its real path, under a layer that takes all changes. It needs Linux 5.11."""

import contextlib
import filecmp
import os
import re
import stat
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from modelnb.config import cache_folder
from modelnb.files import digest, read_cached, stamp, write_cached
from modelnb.sandbox.paths import within
from modelnb.sandbox.supervisor.plan import Overlay
from modelnb.sandbox.supervisor.remove import remove_tree

from . import reset
from .project import Project, Survey
from .view import StandIn

_TRIAL = (
    "import sys; sys.path.append(sys.argv[1]); from supervisor import overlay, plan;"
    " overlay.mount(plan.Overlay(*sys.argv[2:], {}))"
)
# The supervisor is imported as a package of its own, so that nothing else of ours is loaded.
SUPERVISOR_PARENT = Path(__file__).parent.parent


def can_overlay(project: Project, own: Path) -> bool:
    """Return whether this user can lay an overlay over the project, with its upper layer in the folder `own`."""
    root = project.root
    if project.shallow or own.is_relative_to(root) or any(root in point.parents for point in mount_points()):
        return False
    machine = [os.getuid(), Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/mnt")]
    record = cache_folder() / "sandbox" / f"overlay-{root.stat().st_dev}-{own.stat().st_dev}.json"
    if read_cached(record) == digest(machine):
        return True
    upper, work = (tempfile.mkdtemp(dir=own) for _ in range(2))
    try:
        _make_opaque(Path(upper))
    except OSError:
        return False
    trial = [sys.executable, "-I", "-S", "-c", _TRIAL, str(SUPERVISOR_PARENT), str(root), upper, work]
    if subprocess.run(trial, capture_output=True).returncode != 0:
        return False
    write_cached(record, digest(machine))
    return True


def mount_points() -> list[Path]:
    fields = [line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n") if line]
    return [Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), each))) for each in fields]


class UpperLayer(StandIn):
    """The overlay's upper layer. It holds its own outputs/, what covers hidden entries, and what code writes."""

    # The project as the running process sees it. While an overlay is mounted, its layers must not be changed directly.
    merged: Path | None = None
    _at_start: Mapping[Path, object] = {}

    def fill(self, survey: Survey, copies: Collection[str]) -> None:
        """Make the empty outputs/, and copy these files."""
        outputs = self.place_of(self._project.outputs)
        outputs.mkdir(parents=True)
        _make_opaque(outputs)
        self.sources = reset.stamps_of([*survey.folders, *copies])
        # Linux can't copy up what belongs to a user or a group that the namespace doesn't know.
        for folder in filter(_is_foreign, survey.folders):
            self.place_of(folder).mkdir(parents=True, exist_ok=True)
        for file in copies:
            self.place_of(file).parent.mkdir(parents=True, exist_ok=True)
            self._copy(file)

    def plan(self, hidden: Iterable[Path], binds: dict[Path, Path]) -> Overlay:
        """Cover the hidden entries, and return the overlay to mount."""
        for place in map(self.place_of, sorted(hidden)):
            # What is there already covers the entry, or a folder above it.
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                place.parent.mkdir(parents=True, exist_ok=True)
                os.mknod(place, stat.S_IFCHR, 0)
        upper = self.place_of(self._project.root)
        for folder, _, _ in os.walk(upper):
            with contextlib.suppress(OSError):
                status = os.stat(folder.removeprefix(str(self.mirror)))
                os.chmod(folder, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
                os.utime(folder, ns=(status.st_atime_ns, status.st_mtime_ns))
        self._at_start = dict(_entries(upper))
        work = tempfile.mkdtemp(dir=self.mirror.parent)
        return Overlay(str(self._project.root), str(upper), work, {str(k): str(v) for k, v in binds.items()})

    def written(self) -> list[Path]:
        return [path for path in super().written() if not self._is_plain_copy(self._project.root / path)]

    def restore(self) -> bool:
        """Remove what code has added. Return False if it has changed an original, or if the project has changed."""
        assert self.merged is not None
        added = self.additions(self._at_start) if self.sources == reset.stamps_of(self.sources) else None
        for path in added or ():
            _remove(self.merged / path)
        return added is not None

    def entries(self) -> dict[Path, object]:
        return dict(_entries(self.place_of(self._project.root)))

    def additions(self, earlier: Mapping[Path, object]) -> list[Path] | None:
        """Return what code has added to the `earlier` entries, from the root, or None if it has changed anything."""
        added: list[Path] = []
        now = self.entries()
        if not earlier.keys() <= now.keys():
            return None
        for place, state in now.items():
            original = Path(str(place).removeprefix(str(self.mirror)))
            before = earlier.get(place)
            if state == before or within(place, added):
                continue
            if before == "cover" or (before is None and not self._shows(original)):
                added.append(place)
            elif before is None and (self._is_plain_copy(original) or self._is_same_folder(original, state)):
                self.sources |= reset.stamps_of([str(original)])
            else:
                return None
        return [place.relative_to(self.place_of(self._project.root)) for place in added]

    def _shows(self, original: Path) -> bool:
        return os.path.lexists(original) and not original.is_relative_to(self._project.outputs)

    def _is_same_folder(self, original: Path, state: object) -> bool:
        return not original.is_symlink() and original.is_dir() and state == _state(original, original.lstat())

    def _is_plain_copy(self, original: Path) -> bool:
        """Return whether Linux has copied a file up because code opened it for writing, and code has not written."""
        copy = self.place_of(original)
        if not self._shows(original) or any(self._at_start.get(each) == "cover" for each in (copy, *copy.parents)):
            return False
        ours, theirs = copy.lstat(), original.lstat()
        if not stat.S_ISREG(ours.st_mode) or (ours.st_mode, ours.st_mtime_ns) != (theirs.st_mode, theirs.st_mtime_ns):
            return False
        filecmp.clear_cache()
        return filecmp.cmp(copy, original, shallow=False)


def _make_opaque(folder: Path) -> None:
    os.setxattr(folder, "user.overlay.opaque", b"y")


def _is_foreign(folder: str) -> bool:
    with contextlib.suppress(OSError):
        status = os.stat(folder)
        return (status.st_uid, status.st_gid) != (os.getuid(), os.getgid())
    return False


def _entries(folder: Path) -> Iterator[tuple[Path, object]]:
    """Yield the folder and all below it, parents first, each with a value that changes when it is changed."""
    pending = [folder]
    while pending:
        path = pending.pop()
        status = path.lstat()
        yield path, _state(path, status)
        if stat.S_ISDIR(status.st_mode) and os.access(path, os.R_OK | os.X_OK):
            pending += path.iterdir()


def _state(path: Path, status: os.stat_result) -> object:
    if stat.S_ISCHR(status.st_mode):
        return "cover"
    if not stat.S_ISDIR(status.st_mode):
        return stamp(status)
    names = os.listxattr(path) if os.access(path, os.R_OK) else []
    own = sorted(name for name in names if not name.startswith("user.overlay."))
    return status.st_mode, own, "user.overlay.opaque" in names


def _remove(path: Path) -> None:
    if stat.S_ISDIR(path.lstat().st_mode):
        path.chmod(stat.S_IRWXU)
        remove_tree(str(path))
    if os.path.lexists(path):
        path.unlink()
