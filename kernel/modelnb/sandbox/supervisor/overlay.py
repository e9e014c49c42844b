"""Laying an overlay over the project, in a mount namespace that only this process and its children have."""

import os

from . import linux
from .plan import Overlay

_BIND = 0x1000


def mount(overlay: Overlay) -> None:
    user, group = os.getuid(), os.getgid()
    linux.enter_own_namespaces()
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "wb") as file:
            file.write(text.encode())
    # Descriptors still lead to what the overlay covers, and their paths need no quoting.
    sources = {target: os.open(source, os.O_PATH) for target, source in overlay.binds.items()}
    layers = [os.open(path, os.O_PATH) for path in (overlay.lower, overlay.upper, overlay.work)]
    # Without `volatile`, unmounting writes the whole file system of the upper layer to its disk.
    options = "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{},userxattr,volatile"
    linux.mount("overlay", overlay.lower, "overlay", 0, options.format(*layers))
    for target in sorted(sources):
        linux.mount(f"/proc/self/fd/{sources[target]}", target, "", _BIND, "")
    for descriptor in (*layers, *sources.values()):
        os.close(descriptor)
