"""A notebook and its recorded files in one zip. Neither the notebook nor the zip is trusted.

manifest.json      the format, and each member with its size and hash
project/PATH       the notebook and its inputs, placed as the code expects them
written/SHA256     what the recorded run wrote, to compare with
calls/SHA256       the recorded results of host tools
"""

import contextlib
import json
import os
import re
import shutil
import stat
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from modelnb import store
from modelnb.config import load_settings
from modelnb.errors import Error, InputError
from modelnb.files import copy_verified, format_size, mode_of_copy, open_regular, require_folder_for
from modelnb.kept import Owner
from modelnb.notebook import file
from modelnb.notebook.cells import Notebook, ours
from modelnb.proof import origin, provenance, toolcalls
from modelnb.proof.provenance import FileRecord
from modelnb.sandbox import Project, find_project
from modelnb.sandbox.paths import real
from modelnb.sandbox.private import shown_by
from modelnb.text import clip

FORMAT = 1
MANIFEST = "manifest.json"
MAX_FILES = 10_000
MAX_BYTES = 2_000_000_000
MAX_LIST_BYTES = 20_000_000
MAX_NAME_BYTES = 1000
# Above this size, a zip may not grow more than MAX_RATIO times.
RATIO_FROM_BYTES, MAX_RATIO = 100_000_000, 200
# What zipfile and json raise for a damaged or encrypted file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, RuntimeError)


class Packed(NamedTuple):
    read: list[str]
    written: list[str]
    notes: list[str]


class _Member(NamedTuple):
    source: Path
    size: int
    sha256: str


def pack(path: Path, destination: Path, data: Sequence[Path] = ()) -> Packed:
    """Write a bundle. The same notebook and files give the same bytes."""
    notebook = file.read(path)
    if "files" not in ours(notebook):
        raise InputError("not-recorded", f"{path} does not list its files. Run `modelnb record` on it first.")
    _check_destination(destination)
    path = path.resolve()
    project, records = find_project(origin.folder_of(path, notebook, data)), provenance.recorded(notebook)
    inputs = [each for each in records if each.access == "read"]
    _check_limits(path, len(inputs) + 1, sum(each.size for each in inputs))
    grants = project.grants(load_settings())
    sources = {each: _visible_path(each, project, [*data, *grants.read, *grants.write]) for each in records}
    found_inputs = {each: _input(each, sources[each]) for each in inputs}
    written = [each for each in records if each.access == "written"]
    kept = {each: found for each in written if sources[each] and (found := store.find(each.sha256))}
    with _without_origin(path, notebook) as source:
        members = _project_members(source, project, found_inputs)
        members |= {f"written/{each.sha256}": _Member(found, each.size, each.sha256) for each, found in kept.items()}
        members |= _call_members(notebook)
        _check_limits(path, len(members), sum(each.size for each in members.values()))
        # What is only in the store may have been private.
        packed = [path, *(sources[each] for each in inputs)]
        mode = mode_of_copy(*filter(None, packed)) if all(each and each.exists() for each in packed) else 0o600
        mode &= mode_of_copy(*(place for each in kept if (place := sources[each]) and place.exists()))
        notes = _write(destination, members, Owner(path), mode)
    notes += [
        f"{each.path} is outside the project. The bundle's copy serves only code that names it by this relative path."
        for each in inputs
        if not project.place(each.path).is_relative_to(project.root)
    ]
    if ours(notebook).get("unwatched_reads"):
        notes.append(
            "Not all reads of the recorded run were watched, so the bundle may lack a file that native code or another "
            "program reads. Replay the bundle to find out, and add such a file with `modelnb record --data FILE`."
        )
    if missing := [each.path for each in written if each not in kept]:
        notes.append(
            f"These written files are not in the store, so only their hashes are packed: {', '.join(missing)}."
        )
    return Packed([each.path for each in inputs], [each.path for each in kept], notes)


def unpack(path: Path, folder: Path) -> Path:
    """Unpack a bundle into an empty folder, and return its notebook. Written files and tools' results are stored."""
    try:
        with _opened(path) as archive:
            manifest = _manifest(path, archive)
            for entry in manifest["files"]:
                _extract(archive, entry, folder / entry["path"])
    except (FileExistsError, NotADirectoryError):
        raise _invalid(path, "two of its files claim the same place") from None
    except _DAMAGE as error:
        raise _invalid(path, clip(str(error), 200) or "it is cut short") from None
    for blob in (*folder.glob("written/*"), *folder.glob("calls/*")):
        with blob.open("rb") as content:
            store.put(content, blob.name)
    # The mark of a project's root, so that the code sees ../data and nothing above it.
    (folder / "project" / ".git").mkdir()
    return folder / str(manifest["notebook"])


@contextlib.contextmanager
def _without_origin(path: Path, notebook: Notebook) -> Iterator[Path]:
    """Yield the notebook file to pack. In a bundle it lies in the folder in which it ran, so it names no other."""
    if "folder" not in ours(notebook):
        yield path
        return
    origin.unmark(notebook)
    with tempfile.TemporaryDirectory(prefix="modelnb-bundle-") as folder:
        file.write(Path(folder, path.name), notebook)
        yield Path(folder, path.name)


def _visible_path(record: FileRecord, project: Project, granted: Sequence[Path]) -> Path | None:
    """Return the file's real path, if the sandbox would show it."""
    if not record.path.isprintable() or len(record.path.encode()) > MAX_NAME_BYTES:
        return None
    target = real(project.place(record.path))
    return target if project.shows(target) or shown_by(granted, target) else None


def _input(record: FileRecord, target: Path | None) -> _Member:
    if target is None:
        raise InputError(
            "input-hidden",
            f"The notebook lists {clip(record.path, 200)!r} as an input, which the sandbox would not show. "
            "If you mean to share it, name it with --data.",
        )
    for source in filter(None, (store.find(record.sha256), target)):
        with contextlib.suppress(OSError), open_regular(real(source)) as content:
            if provenance.fingerprint(content) == (record.size, record.sha256):
                return _Member(source, record.size, record.sha256)
    raise InputError(
        "input-changed",
        f"{record.path} is missing or has changed, and the store has no copy of it as it was recorded. "
        "Bring the file back, or run `modelnb record` again.",
    )


def _project_members(notebook: Path, project: Project, inputs: dict[FileRecord, _Member]) -> dict[str, _Member]:
    """Return the members under project/, with the notebook first."""
    with open_regular(notebook) as content:
        places = {project.folder / notebook.name: _Member(notebook, *provenance.fingerprint(content))}
    for record, member in inputs.items():
        places.setdefault(project.place(record.path), member)
    root = os.path.commonpath([place.parent for place in places])
    members = {f"project/{place.relative_to(root)}": member for place, member in places.items()}
    if refused := [name.removeprefix("project/") for name in members if not _is_plain(name)]:
        raise InputError(
            "input-name",
            f"A bundle can't hold {refused[0]!r}: dot-files, backslashes and control characters are refused. "
            "Rename it, and run `modelnb record` again.",
        )
    return members


def _call_members(notebook: Notebook) -> dict[str, _Member]:
    members = {}
    for entry in toolcalls.recorded(notebook):
        if (found := store.find(entry.sha256)) is None:
            raise InputError(
                "input-changed", f"The store has no copy of a result of {entry.tool}. Run `modelnb record` again."
            )
        members[f"calls/{entry.sha256}"] = _Member(found, entry.size, entry.sha256)
    return members


def _check_destination(path: Path) -> None:
    if path.suffix.lower() != ".zip":
        raise InputError("usage", f"{path} is not a bundle's name. Give -o a file that ends in .zip.")
    require_folder_for(path)
    if os.path.lexists(path):
        with contextlib.suppress(Error, *_DAMAGE), _opened(path) as archive:
            _manifest(path, archive)
            return
        raise InputError("usage", f"{path} exists, and is not a bundle. Remove it, or choose another name with -o.")


def _write(destination: Path, members: dict[str, _Member], owner: Owner, mode: int) -> list[str]:
    """Write the zip, and return the note on a bundle that it displaces."""
    files = [{"path": name, "size": members[name].size, "sha256": members[name].sha256} for name in sorted(members)]
    manifest = json.dumps({"format": FORMAT, "notebook": next(iter(members)), "files": files}, indent=1).encode()
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".draft-") as folder:
        (draft := Path(folder, "bundle")).touch(mode)
        # What packs so well that it would be taken for a bomb is packed again, uncompressed.
        for method in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
            with zipfile.ZipFile(draft, "w") as archive:
                archive.writestr(_header(MANIFEST, method), manifest)
                for name, member in sorted(members.items()):
                    with open_regular(real(member.source)) as source, archive.open(_header(name, method), "w") as copy:
                        if copy_verified(source, copy, member.sha256, member.size) != member.size:
                            raise InputError(
                                "input-changed", f"{member.source} changed while it was packed. Try again."
                            )
            if not _is_bomb(sum(each.size for each in members.values()), draft.stat().st_size):
                break
        with draft.open("rb") as content:
            return owner.save_with(destination, content, lambda target: shutil.move(draft, target))


def _header(name: str, method: int) -> zipfile.ZipInfo:
    """Return a member's header, with a fixed date and system, and a mode that opens no private file to others."""
    info = zipfile.ZipInfo(name)
    info.compress_type, info.create_system, info.external_attr = method, 3, (stat.S_IFREG | 0o600) << 16
    return info


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a zip. zipfile loads the whole list of members at once, so that list's size is checked first."""
    if not path.is_file():
        raise InputError("bundle-missing", f"There is no bundle {path}. Check the path.")
    with path.open("rb") as content:
        content.seek(max(0, content.seek(0, os.SEEK_END) - 42))
        tail = content.read().rjust(42)
        zip64, mark, count, list_size, comment_size = struct.unpack("<4s16x4s6xHI4xH", tail)
        if mark != b"PK\5\6" or comment_size:
            raise _invalid(path, "it is not a zip, is cut short, or has something added at its end")
        _check_limits(path, count - 1, 0)
        if zip64 == b"PK\6\7" or list_size > MAX_LIST_BYTES:
            raise _invalid(path, "it is a ZIP64 file, or its list of files is too long")
        with zipfile.ZipFile(content) as archive:
            yield archive


def _manifest(path: Path, archive: zipfile.ZipFile) -> dict[str, Any]:
    """Return the manifest, after checking all that can be checked without unpacking."""
    infos = {info.orig_filename: info for info in archive.infolist()}
    if len(infos) != len(archive.infolist()):
        raise _invalid(path, "it holds a name twice")
    for name, info in infos.items():
        if not _is_plain(name):
            raise _invalid(path, f"the name {clip(name, 200)!r} is absolute, hidden, or leads out of its folder")
        if stat.S_IFMT(info.external_attr >> 16) not in (0, stat.S_IFREG):
            raise _invalid(path, f"{name} is a link, or not a regular file")
        # zipfile unpacks the other methods without a bound on memory.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or info.header_offset < 0:
            raise _invalid(path, f"{name} is not packed with deflate")
    listing = infos.pop(MANIFEST, None)
    size = sum(info.file_size for info in infos.values())
    _check_limits(path, len(infos), size)
    if _is_bomb(size, path.stat().st_size):
        raise _invalid(path, f"it would grow more than {MAX_RATIO} times, to {format_size(size)}")
    if listing is None or listing.file_size > MAX_LIST_BYTES:
        raise _invalid(path, f"it has no {MANIFEST} of at most {format_size(MAX_LIST_BYTES)}")
    with archive.open(listing) as content:
        manifest = json.loads(content.read(MAX_LIST_BYTES))
    match manifest:
        case {"format": int(version)} if version > FORMAT:
            raise InputError(
                "bundle-newer", f"{path} has format {version}, and this version reads format {FORMAT}. Upgrade modelnb."
            )
        case {"format": 1, "notebook": str(notebook), "files": list(files)} if all(map(_is_entry, files)):
            listed = sorted((entry["path"], entry["size"]) for entry in files)
            if listed != sorted((name, info.file_size) for name, info in infos.items()):
                raise _invalid(path, f"its files are not those that {MANIFEST} lists")
            if notebook in infos and notebook.startswith("project/"):
                return {"notebook": notebook, "files": files}
    raise _invalid(path, f"its {MANIFEST} is not that of a bundle")


def _is_entry(entry: object) -> bool:
    match entry:
        case {"path": str(name), "size": int(), "sha256": str(sha256)} if re.fullmatch("[0-9a-f]{64}", sha256):
            return name.startswith("project/") or name in (f"written/{sha256}", f"calls/{sha256}")
    return False


def _is_plain(name: str) -> bool:
    if not name.isprintable() or "\\" in name or len(name.encode()) > MAX_NAME_BYTES:
        return False
    return all(part and not part.startswith(".") and len(part.encode()) <= 255 for part in name.split("/"))


def _is_bomb(unpacked: int, packed: int) -> bool:
    return unpacked > max(RATIO_FROM_BYTES, packed * MAX_RATIO)


def _extract(archive: zipfile.ZipFile, entry: dict[str, Any], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(entry["path"]) as source, target.open("xb") as copy:
        if copy_verified(source, copy, entry["sha256"], entry["size"]) != entry["size"]:
            raise zipfile.BadZipFile(f"{entry['path']} does not have the hash that {MANIFEST} lists")


def _check_limits(path: Path, count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        found = f"{count:,} files" if count > MAX_FILES else format_size(size)
        raise InputError(
            "too-large",
            f"{path} comes to {found}; a bundle may hold {MAX_FILES:,} files and {format_size(MAX_BYTES)}. "
            "Share the notebook and its data separately.",
        )


def _invalid(path: Path, reason: str) -> InputError:
    return InputError(
        "bundle-invalid", f"{path} is not a valid bundle: {reason}. Make it again with `modelnb export --bundle`."
    )


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Path]:
    """Give a bundle's notebook, unpacked for as long as the context lasts, or any other path as it is."""
    if path.suffix.lower() != ".zip":
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="modelnb-bundle-") as folder:
        notebook = unpack(path, Path(folder))
        try:
            yield notebook
        except Error as error:
            raise type(error)(error.code, error.message.replace(str(notebook), f"{notebook.name} in {path}")) from None
