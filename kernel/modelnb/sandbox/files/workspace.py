"""The folders in which code runs: the project itself, an overlay or a scratch view of it, and private ones."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Self

from modelnb.config import Settings
from modelnb.errors import InputError, UnavailableError
from modelnb.files import copy_beneath
from modelnb.sandbox.monitor import Monitor
from modelnb.sandbox.paths import links_along, real, within
from modelnb.sandbox.private import private_folder, protected, shown_by

from . import databases, reset
from .overlay import UpperLayer, can_overlay
from .project import Project, Survey, survey
from .view import ALL_SMALL, NEAREST, View

MOST_GRANTED_ENTRIES = 1_000_000


class Workspace:
    """The folders of one sandbox, made by `live` or `scratch`. Processes may run in it one after another.

    `own` is our temporary folder. Of its parts, code can write `tmp` and `shm`, read `added_layers`, and not see
    `private`, which holds the host's sockets. `cwd` is the notebook's folder as code sees it, and `root` is where the
    host finds the project's files as code has written them.
    """

    def __init__(self, project: Project, settings: Settings, data: Sequence[Path]) -> None:
        self.project = project
        self.grants = project.grants(settings)
        self.secrets = {
            name: os.environ[name] for name in self.grants.env if name in os.environ and not name.startswith("MODELNB_")
        }
        self.reads = (*self.grants.read, *(path.absolute() for path in data))
        self.refuse_planted_links()
        # A database that is granted alone would lack its latest rows.
        self.reads += tuple(log for path in self.reads for log in databases.beside(real(path)))
        self.survey = project.survey()
        self.root, self.cwd = project.root, project.folder
        self.view: View | UpperLayer | None = None
        # What comes before the project's path in a scratch view.
        self.mirror = ""
        # Whether the monitor also notes the paths that code only asks about.
        self.probes = False
        # False in a run that only checks, whose changes to granted folders go to copies.
        self.is_real = True
        # The files outside the stand-in for which recorded ones are shown.
        self.stored: set[Path] = set()
        # All files in whose place others are shown.
        self.substituted: set[Path] = set()
        self.hide: set[Path] = set()
        # The files in outputs/ that a clean run starts with, and those that were too much to copy.
        self.chained: set[Path] = set()
        self.left_out: Collection[Path] = ()
        # The folders of the project whose stand-ins code may write.
        self.view_writes: list[Path] = []
        self._fill: Callable[[Workspace], None] | None = None
        self._baseline: reset.Baseline | None = None
        self._shm_baseline: reset.Baseline | None = None
        self._contents: reset.Contents | None = None
        self._cleanup = contextlib.ExitStack()
        self.own = self._cleanup.enter_context(private_folder())
        self.private, self.added_layers, self.tmp = self.own / "host", self.own / "layers", self.own / "tmp"
        self.shm = self.own / "shm"
        with self._setting_up():
            for folder in (self.private, self.added_layers, self.tmp, self.shm, self.own / "monitor"):
                folder.mkdir(mode=0o700)
            self.monitor = Monitor(self.own, self.own / "monitor", network=self.grants.network)
            self._cleanup.callback(self.monitor.close)

    @classmethod
    def live(cls, project: Project, settings: Settings, data: Sequence[Path] = ()) -> Self:
        """Make a workspace in which code works in the project itself."""
        workspace = cls(project, settings, data)
        with contextlib.suppress(OSError):
            project.outputs.mkdir()
        return workspace

    @classmethod
    def scratch(
        cls,
        project: Project,
        settings: Settings,
        data: Sequence[Path] = (),
        *,
        writable: bool,
        hide: Collection[Path] = (),
        overwrite: Collection[Path] = (),
        chained: Collection[Path] = (),
        copy_all_small: bool = False,
        overlay: bool = False,
        is_real: bool = False,
        probes: bool = False,
    ) -> Self:
        """Make a workspace in which no original changes, except in granted folders if the run `is_real`.

        Code works in an `overlay` if one is wanted and can be had, and else in a view.
        """
        workspace = cls(project, settings, data)
        workspace.is_real, workspace.probes = is_real, probes
        with workspace._setting_up():
            workspace.hide = {real(path.parent) / path.name for path in hide} - {real(path) for path in data}
            workspace.chained = set(chained)
            workspace.view_writes = workspace._inner(workspace.grants.write)
            if writable or within(project.root, map(real, workspace.grants.write)):
                workspace.view_writes = [project.root]
            if not is_real:
                workspace.monitor.start_copying()
            if overlay and can_overlay(project, workspace.own):
                workspace._enter_overlay(set(map(real, overwrite)))
            else:
                workspace._fill = lambda each: each._enter_view(set(map(real, overwrite)), copy_all_small)
                workspace._fill(workspace)
        return workspace

    def renew(self) -> None:
        """Reset a writable scratch workspace for the next run of its process. Call it before the first run too.

        Raise OSError if that takes a new process.
        """
        assert self.view is not None
        for folder in (self.tmp, self.private):
            reset.clear(folder)
        # If TMPDIR is in /dev/shm, this holds the sandbox's mount points, which must stay.
        self._shm_baseline = self._shm_baseline or reset.Baseline(self.shm)
        if not self._shm_baseline.restore():
            raise OSError("a run has changed what the sandbox has in /dev/shm")
        is_intact = self._contents is None or self._contents.are_unchanged()
        if isinstance(self.view, UpperLayer):
            if not is_intact or not self.view.restore():
                raise OSError("the project has changed, or a run has changed one of its files")
            self._contents = self._contents or reset.Contents([self.root], self.private)
            return
        assert self._fill is not None
        is_current = self.view.sources == reset.stamps_of(self.view.sources)
        if not is_current or not is_intact or (self._baseline is not None and not self._baseline.restore()):
            # Taken first: a change while the view is filled then shows at the next renewal.
            before = reset.stamps_of(self.view.sources)
            reset.clear(self.root)
            self.survey, self._baseline, self._contents = self.project.survey(), None, None
            self._fill(self)
            self.view.sources |= before
        self._baseline = self._baseline or reset.Baseline(self.root)
        self._contents = self._contents or reset.Contents([self.root], self.private)

    def substitute(self, original: Path, content: Path) -> None:
        """Show `content` in the place of `original`, which need not exist."""
        self._show(original, content)
        if databases.is_sqlite(content):
            # The original's log would be applied to `content`, which has all its rows.
            (empty := self.own / "empty").touch()
            for log in set(databases.beside(original)) - self.substituted:
                self._show(log, empty)

    def _show(self, original: Path, content: Path) -> None:
        assert self.view is not None
        self.substituted.add(original)
        if self.mirror or original.is_relative_to(self.project.root):
            self.view.substitute(original, content)
        if self.mirror or not original.is_relative_to(self.project.root):
            self.stored.add(original)
            with content.open("rb") as source:
                copy_beneath(source, self.monitor.copies, original.relative_to("/"))

    def shows(self, path: Path) -> bool:
        """Return whether code may read `path`, which need not exist."""
        return self.project.shows(path) or shown_by((*self.reads, *self.grants.write), path)

    def has_stand_in(self, path: Path) -> bool:
        return self.view is not None and path.is_relative_to(self.project.root)

    def writes_for_real(self, path: Path) -> bool:
        """Return whether code's changes to `path` reach the original."""
        if not self.is_real or (self.view and path.is_relative_to(self.project.outputs)):
            return False
        writes = [real(each) for each in self.grants.write]
        if self.mirror and path.is_relative_to(self.project.root):
            # A view can link to a granted folder, but not to one that holds the notebook.
            writes = [each for each in writes if not self.project.folder.is_relative_to(each)]
        return within(path, writes)

    def written(self) -> list[Path]:
        return self.view.written() if self.view else []

    def survey_granted(self, path: Path) -> Survey:
        fix = (
            f"{path} has more than {MOST_GRANTED_ENTRIES:,} entries, too many to check for files to hide."
            " Grant a smaller folder."
        )
        skip = protected() | {self.project.outputs, Path("/dev"), Path("/proc"), Path("/sys")}
        return survey(path, skip, limit=MOST_GRANTED_ENTRIES, fix=fix)

    def refuse_planted_links(self) -> None:
        """Refuse a grant that passes through a link in a folder that code can write, since code could have made it."""
        outputs = self.project.outputs
        if os.path.islink(outputs) or (os.path.exists(outputs) and not os.path.isdir(outputs)):
            raise InputError(
                "outputs-invalid", f"{outputs} must be a folder, not a link or a file. Remove or rename it."
            )
        writable = [outputs, *(real(path) for path in self.grants.write)]
        for path in (*self.reads, *self.grants.write):
            for link in links_along(path):
                if within(link, writable):
                    raise InputError(
                        "link-refused",
                        f"{path} passes through the link {link}, which notebook code could have made."
                        " If you trust it, name its target instead.",
                    )

    def before_close(self, action: Callable[[], object]) -> Callable[[], None]:
        """Run `action` at the close. Return a function that withdraws it, and so frees all that it refers to."""
        due = [action]
        self._cleanup.callback(lambda: due and due.pop()())
        return due.clear

    def close(self) -> None:
        """Stop what still runs here, and remove the private folders."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _setting_up(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            try:
                yield
            except OSError as error:
                raise UnavailableError(
                    "no-sandbox",
                    f"Can't fill {self.own}: {error.strerror}. Make room there, or set TMPDIR elsewhere.",
                ) from None
            undo.pop_all()

    def _inner(self, paths: Collection[Path]) -> list[Path]:
        return [path for path in map(real, paths) if path.is_relative_to(self.project.root)]

    def _enter_overlay(self, overwrite: set[Path]) -> None:
        self.view = UpperLayer(self.project, self.own / "upper")
        self.root = self.view.place_of(self.project.root)
        in_outputs = [path for path in self._inner(self.reads) if path.is_relative_to(self.project.outputs)]
        copies = [file for path in in_outputs for file in self.survey_granted(path).files]
        self.view.fill(self.survey, [*copies, *(str(path) for path in overwrite if not self.writes_for_real(path))])
        self.chained = self.view.show(self.chained)

    def _enter_view(self, overwrite: set[Path], copy_all_small: bool) -> None:
        root = self.project.root
        view = self.view = View(self.project, self.own / "view")
        self.mirror = str(view.mirror)
        self.root, self.cwd = view.place_of(root), view.place_of(self.project.folder)
        writes = self._inner(self.grants.write)
        for_real = {path for path in writes if self.writes_for_real(path)}
        view.fill(
            [self.survey, *map(self.survey_granted, {*self._inner(self.reads), *writes})],
            ALL_SMALL if copy_all_small else NEAREST,
            hide=self.hide | for_real,
            overwrite=overwrite.union(writes),
            first=writes,
        )
        self.chained = view.show(self.chained)
        for path in sorted(for_real):
            if not within(path.parent, for_real):
                view.place_of(path.parent).mkdir(parents=True, exist_ok=True)
                view.place_of(path).symlink_to(path)
        for path in sorted((*self.reads, *self.grants.write)):
            for place in (*links_along(path), real(path)):
                if not place.is_relative_to(root) or os.path.islink(place):
                    view.link(place)
