"""Ways around work that a test is not about: starting Python, filling a cache, and writing the same notebook again."""

import contextlib
import io
import shutil
import subprocess

from modelnb.caching import LOOKUPS
from modelnb.cli import main
from modelnb.config import cache_folder

_made = {}


def command_here(*arguments):
    """Run a `modelnb` command in this process, and return what `support.command` would."""
    with contextlib.redirect_stdout(io.StringIO()) as stdout, contextlib.redirect_stderr(io.StringIO()) as stderr:
        code = main(list(map(str, arguments)))
    return subprocess.CompletedProcess(arguments, code, stdout.getvalue(), stderr.getvalue())


def new_cache(folder):
    """Make `folder` a cache without runs or recorded data, which shares what is known about this machine."""
    (folder / "modelnb").mkdir(parents=True)
    for name in LOOKUPS:
        (cache_folder() / name).mkdir(parents=True, exist_ok=True)
        (folder / "modelnb" / name).symlink_to(cache_folder() / name)
    return str(folder)


def made_once(make, tmp_path):
    """Fill the current folder by calling `make`, or with a copy of what that made for an earlier test."""
    if make in _made:
        shutil.copytree(_made[make], ".", dirs_exist_ok=True)
    else:
        make()
        _made[make] = shutil.copytree(".", tmp_path / "made once")
