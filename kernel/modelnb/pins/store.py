"""The cache of installed packages. A folder there is whole or absent, and never changes.

envs/KEY/site          the packages
envs/KEY/built.json    what they are; its users hold a shared lock on it, and its time is the last use
envs/KEY.*.draft       being built or removed, under envs/locks/KEY
"""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from modelnb.config import cache_folder
from modelnb.files import read_cached, write_atomically

from .environment import Environment, read_distributions

_MANIFEST = "built.json"
# Open until the process ends.
_in_use: dict[tuple[Path, int], int] = {}


class Built(NamedTuple):
    key: str
    path: Path
    python: str
    pins: tuple[str, ...]
    size: int
    last_used: datetime


def stack(environment: Environment, key: str) -> Environment | None:
    """Return the environment with that build on top, or None if there is no such build."""
    manifest = _claim(_root() / key / _MANIFEST)
    if manifest is None:
        return None
    site = _root() / key / "site"
    entries = {name: entry | {"folder": str(site)} for name, entry in manifest["distributions"].items()}
    return environment.with_layer(site, read_distributions(entries))


def build(key: str, fill: Callable[[Path], bytes]) -> None:
    """Make a build, unless it exists. `fill` installs into the folder that it is given, and returns the manifest."""
    with _locked(key):
        if _claim(_root() / key / _MANIFEST):
            return
        _remove(key)
        try:
            draft = _new_draft(key)
            (draft / "site").mkdir(parents=True)
            write_atomically(draft / _MANIFEST, fill(draft / "site"))
            draft.rename(_root() / key)
            _claim(_root() / key / _MANIFEST)
        finally:
            _remove_drafts(key)


def list_built() -> list[Built]:
    """Return the builds, most recently used first."""
    found = (built for key in _keys() if (built := _describe(key)))
    return sorted(found, key=lambda built: built.last_used, reverse=True)


def prune(older_than_days: float = 30, *, everything: bool = False) -> list[Built]:
    """Remove and return the builds that were not used for so long, but none that a live process uses."""
    limit = datetime.now(UTC) - timedelta(days=min(older_than_days, 100_000))
    removed = []
    if everything:
        shutil.rmtree(cache_folder() / "resolved", ignore_errors=True)
    for key in _keys():
        with contextlib.suppress(BlockingIOError), _locked(key, fcntl.LOCK_NB):
            _remove_drafts(key)
            built = _describe(key)
            if built is None:
                _remove(key)
            elif everything or built.last_used < limit:
                with open(built.path / _MANIFEST, "r+b") as manifest:
                    fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(key)
                removed.append(built)
    return removed


def _root() -> Path:
    return cache_folder() / "envs"


def _keys() -> list[str]:
    return sorted({path.name.partition(".")[0] for path in _root().glob("[0-9a-f]*")})


def _claim(path: Path) -> Any:
    """Lock a build against `prune`, and return its manifest, or None if it is gone or damaged."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return None
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    # `prune` may have taken the folder away while we waited for the lock.
    manifest = _read(path) if os.fstat(descriptor).st_nlink else None
    if manifest is None or _in_use.setdefault((path, os.fstat(descriptor).st_ino), descriptor) != descriptor:
        os.close(descriptor)
    with contextlib.suppress(OSError):
        os.utime(path)
    return manifest


def _read(path: Path) -> Any:
    manifest = read_cached(path)
    whole = isinstance(manifest, dict) and "distributions" in manifest and path.with_name("site").is_dir()
    return manifest if whole else None


def _describe(key: str) -> Built | None:
    folder = _root() / key
    try:
        last_used = datetime.fromtimestamp((folder / _MANIFEST).stat().st_mtime, UTC)
    except OSError:
        return None
    manifest = _read(folder / _MANIFEST)
    if manifest is None:
        return None
    return Built(key, folder, manifest["python"], tuple(manifest["pins"]), manifest["size"], last_used)


@contextlib.contextmanager
def _locked(key: str, flags: int = 0) -> Iterator[None]:
    (_root() / "locks").mkdir(parents=True, exist_ok=True)
    with open(_root() / "locks" / key, "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | flags)
        yield


def _new_draft(key: str) -> Path:
    # Never an earlier name: the uv of a killed build may still be writing there.
    return _root() / f"{key}.{os.urandom(4).hex()}.draft"


def _remove(key: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        (_root() / key).rename(_new_draft(key))
    _remove_drafts(key)


def _remove_drafts(key: str) -> None:
    for draft in _root().glob(f"{key}.*.draft"):
        shutil.rmtree(draft, ignore_errors=True)
