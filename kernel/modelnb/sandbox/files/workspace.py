"""The folders in which code runs: the project itself or a scratch view of it, and private ones."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Self

from modelnb.config import Settings
from modelnb.errors import InputError, UnavailableError
from modelnb.sandbox.paths import links_along, real, within
from modelnb.sandbox.private import private_folder, protected

from . import reset
from .project import Project, Survey, survey
from .view import ALL_SMALL, NEAREST, View

MOST_GRANTED_ENTRIES = 1_000_000


class Workspace:
    """The folders of one sandbox, made by `live` or `scratch`. Processes may run in it one after another.

    `own` is our temporary folder. Of its parts, code can write `tmp` and `shm`, read `added_layers`, and not see
    `private`, which holds the host's sockets.
    """

    def __init__(self, project: Project, settings: Settings, data: Sequence[Path]) -> None:
        self.project = project
        self.grants = project.grants(settings)
        self.secrets = {
            name: os.environ[name] for name in self.grants.env if name in os.environ and not name.startswith("MODELNB_")
        }
        self.reads = (*self.grants.read, *(path.absolute() for path in data))
        self.refuse_planted_links()
        self._survey = project.survey()
        self.root, self.cwd = project.root, project.folder
        self.view: View | None = None
        self.hide: set[Path] = set()
        self.view_writes: list[Path] = []
        self._fill: Callable[[Workspace], None] | None = None
        self._baseline: reset.Baseline | None = None
        self._sources: reset.Stamps = {}
        self._cleanup = contextlib.ExitStack()
        self.own = self._cleanup.enter_context(private_folder())
        self.private, self.added_layers, self.tmp = self.own / "host", self.own / "layers", self.own / "tmp"
        self.shm = self.own / "shm"

    @classmethod
    def live(cls, project: Project, settings: Settings, data: Sequence[Path] = ()) -> Self:
        """Make a workspace in which code works in the project itself."""
        workspace = cls(project, settings, data)
        with workspace._setting_up(), contextlib.suppress(OSError):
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
        copy_all_small: bool = False,
    ) -> Self:
        """Make a workspace in which code works in a view of the project, so that no original changes."""
        workspace = cls(project, settings, data)
        with workspace._setting_up():
            workspace.hide = {real(path.parent) / path.name for path in hide} - {real(path) for path in data}
            workspace._fill = lambda each: each._enter_view(writable, set(map(real, overwrite)), copy_all_small)
            workspace._fill(workspace)
        return workspace

    def renew(self) -> None:
        """Reset a writable scratch workspace, and bring it up to date. Call it before the first run too."""
        assert self.view is not None and self._fill is not None
        for folder in (self.tmp, self.shm, self.private):
            reset.clear(folder)
        if self._baseline is None or self._sources != reset.stamps_of(self._sources) or not self._baseline.restore():
            # Taken first: a change while the view is filled then shows at the next renewal.
            self._sources = reset.stamps_of(self.view.sources)
            reset.clear(self.root)
            self._survey = self.project.survey()
            self._fill(self)
            self._sources = reset.stamps_of(self.view.sources) | self._sources
            self._baseline = reset.Baseline(self.root)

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
                for folder in (self.private, self.added_layers, self.tmp, self.shm):
                    folder.mkdir(mode=0o700)
                yield
            except OSError as error:
                raise UnavailableError(
                    "no-sandbox",
                    f"Can't fill {self.own}: {error.strerror}. Make room there, or set TMPDIR elsewhere.",
                ) from None
            undo.pop_all()

    def _enter_view(self, writable: bool, overwrite: set[Path], copy_all_small: bool) -> None:
        root = self.project.root
        view = self.view = View(self.project, self.own / "view")
        self.root, self.cwd = view.place_of(root), view.place_of(self.project.folder)
        writes = [real(path) for path in self.grants.write]
        inner_writes = [path for path in writes if path.is_relative_to(root)]
        inner = {real(path) for path in self.reads if real(path).is_relative_to(root)}.union(inner_writes)
        view.fill(
            [self._survey, *map(self.survey_granted, inner)],
            ALL_SMALL if copy_all_small else NEAREST,
            hide=self.hide,
            overwrite=overwrite.union(inner_writes),
            first=inner_writes,
        )
        for path in sorted((*self.reads, *self.grants.write)):
            for place in (*links_along(path), real(path)):
                if not place.is_relative_to(root) or os.path.islink(place):
                    view.link(place)
        everywhere = writable or within(root, writes)
        self.view_writes = [self.root] if everywhere else [view.place_of(path) for path in inner_writes]
