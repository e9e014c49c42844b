"""A small machine of the test's own, with a home, a project and a place outside, and ways to run code."""

import ast
import contextlib
import dataclasses
import os
import select
import sys
import textwrap
import time
from pathlib import Path

import pytest

from modelnb.config import Settings
from modelnb.sandbox import Workspace, choose_tier, find_project, start

NOBODY = 65534
PATIENCE = 60

TIERS = ["bubblewrap", "landlock", "container"]
on_old_kernels_too = pytest.mark.parametrize("tier", [*TIERS, "landlock-abi1"])

ATTEMPTS = """
import ctypes, fcntl, os, resource, signal, socket, sys
from socket import AF_UNIX, SOCK_DGRAM

def libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) == -1:
        raise OSError(ctypes.get_errno(), name)

def read(path):
    return open(path).read()

def write(path):
    with open(path, "w") as file:
        file.write("changed")

done = []
for name, source in eval(sys.argv[1]).items():
    try:
        exec(source)
    except OSError:
        continue
    done.append(name)
print(ascii(done))
"""


@contextlib.contextmanager
def acting_as(uid):
    """The saved id stays root's, so that we can return. Programs that we start don't inherit it."""
    if uid == os.getuid():
        yield
        return
    gid, groups = os.getgid(), os.getgroups()
    os.setgroups([])
    os.setresgid(uid, uid, gid)
    os.setresuid(uid, uid, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(gid, gid, gid)
        os.setgroups(groups)


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("canary")


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def finish(process):
    assert select.select([process], [], [], PATIENCE)[0], "the process did not end"
    return process.ending()


def output(process):
    ending = finish(process)
    assert (ending.reason, ending.code) == ("exit", 0), ending.log
    return ending.log


class Site:
    def __init__(self, top, uid, tier):
        self.top, self.uid = top, uid
        self.home, self.outside = top / "home", top / "outside"
        self.project = self.folder = self.home / "project"
        self.settings = Settings(sandbox_tier=tier)
        self.runtime = [Path(sys.prefix), Path(sys.base_prefix)] if uid == os.getuid() else []

    def set(self, **settings):
        changes = {f"sandbox_{key}": value for key, value in settings.items()}
        self.settings = dataclasses.replace(self.settings, **changes)

    def live(self, data=()):
        return Workspace.live(find_project(self.folder), self.settings, data)

    def scratch(self, data=(), *, writable=False, **options):
        return Workspace.scratch(find_project(self.folder), self.settings, data, writable=writable, **options)

    def start(self, workspace, code, *arguments, runtime=(), env=(), **options):
        argv = [sys.executable, "-S", "-c", textwrap.dedent(code), *map(str, arguments)]
        return self.start_program(workspace, argv, runtime=runtime, env=env, **options)

    def start_program(self, workspace, argv, *, runtime=(), env=(), **options):
        tier, env = choose_tier(self.settings), {"PATH": "/usr/bin:/bin", **dict(env)}
        return start(tier, workspace, self.settings, argv, runtime=[*self.runtime, *runtime], env=env, **options)

    def run(self, code, *arguments, **options):
        with self.live() as workspace:
            return output(self.start(workspace, code, *arguments, **options))

    def succeeding(self, attempts, workspace=None, **options):
        """The names of the attempts that raise no OSError. A list of sources names itself."""
        attempts = attempts if isinstance(attempts, dict) else {source: source for source in attempts}
        with contextlib.nullcontext(workspace) if workspace else self.live() as place:
            return set(ast.literal_eval(output(self.start(place, ATTEMPTS, ascii(attempts), **options))))

    def check(self, *, allowed=(), refused=(), workspace=None, **options):
        """What is refused must then succeed without a sandbox, or the probe would prove nothing."""
        with contextlib.nullcontext(workspace) if workspace else self.live() as place:
            assert self.succeeding([*allowed, *refused], place, **options) == set(allowed)
            with self.unconfined():
                assert self.succeeding(refused, place, **options) == set(refused)

    @contextlib.contextmanager
    def unconfined(self):
        settings = self.settings
        self.set(tier="none")
        try:
            yield
        finally:
            self.settings = settings
