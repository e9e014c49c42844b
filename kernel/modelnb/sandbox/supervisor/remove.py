"""Removing a folder that untrusted code has written to."""

import os
import stat

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def remove_tree(path: str) -> None:
    """Remove a folder, whatever its modes and depth, without following a link. Inner folders are moved to the top."""
    try:
        top = os.open(path, _FOLDER)
    except OSError:
        return
    try:
        pending = _empty(top, top)
        while pending:
            name = pending.pop()
            folder = os.open(name, _FOLDER, dir_fd=top)
            try:
                pending += _empty(folder, top)
            finally:
                os.close(folder)
            os.rmdir(name, dir_fd=top)
        os.rmdir(path)
    except OSError:
        # Somebody else is removing it, or a later sweep will.
        pass
    finally:
        os.close(top)


def _empty(folder: int, top: int) -> list[str]:
    """Delete a folder's files, move its folders into `top`, and return their new names."""
    moved = []
    with os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            moved.append(os.urandom(8).hex())
            os.chmod(entry.name, stat.S_IRWXU, dir_fd=folder)
            os.rename(entry.name, moved[-1], src_dir_fd=folder, dst_dir_fd=top)
        else:
            os.unlink(entry.name, dir_fd=folder)
    return moved
