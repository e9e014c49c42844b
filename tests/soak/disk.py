"""A small file system that only the soak can see, and that it may therefore fill."""

import contextlib
import errno
import itertools
import os
import shutil
import subprocess
import tempfile

OWN_NAMESPACE = ("unshare", "--map-root-user", "--mount")
_MOUNT = ("mount", "-t", "tmpfs", "soak")


def why_not():
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run([*OWN_NAMESPACE, *_MOUNT, folder], capture_output=True, text=True)
        except OSError as error:
            return str(error)
    return done.returncode and done.stderr.strip()


@contextlib.contextmanager
def mounted(top, runs):
    subprocess.run([*_MOUNT, top, "-o", f"size={64_000 + 100 * runs}k,nr_inodes={3000 + 15 * runs}"], check=True)
    try:
        yield Disk(top)
    finally:
        subprocess.run(["umount", "--lazy", top], check=True)


class Disk:
    def __init__(self, top):
        assert os.path.ismount(top), "only a disk of the soak's own may be filled"
        self._ballast = top / "ballast"

    def fill(self, spare, *, entries):
        """Leave `spare` blocks, or that many entries: on a real disk, making a folder can fail too."""
        with contextlib.ExitStack() as stack:
            stack.push(lambda kind, error, trace: getattr(error, "errno", None) == errno.ENOSPC)
            self._ballast.mkdir()
            if entries:
                for number in range(os.statvfs(self._ballast).f_ffree - spare):
                    os.mknod(f"{self._ballast}/{number}")
                return
            with open(self._ballast / "blocks", "wb") as file:
                for offset in itertools.count(step=1 << 20):
                    room = os.statvfs(self._ballast)
                    if (size := (room.f_bavail - spare) * room.f_frsize) <= 0:
                        return
                    os.posix_fallocate(file.fileno(), offset, min(size, 1 << 20))

    def empty(self):
        shutil.rmtree(self._ballast, ignore_errors=True)
