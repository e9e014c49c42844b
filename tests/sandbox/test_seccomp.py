"""The filters of both machines, run in a small BPF interpreter, since a kernel runs only its own."""

import errno
import os
import struct
from types import SimpleNamespace

import pytest

from modelnb.sandbox.tiers import filters
from modelnb.sandbox.tiers.seccomp import MACHINES, NUMBERS, number_of

ALLOWED = "allowed"
I386, X32_BIT, VSOCK = 0x40000003, 0x40000000, 40


@pytest.fixture(params=list(MACHINES))
def machine(request, monkeypatch):
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(machine=request.param))
    return MACHINES[request.param]


def verdict(program, machine, number, *arguments):
    data = struct.pack("<IIQ6Q", number, machine, 0, *arguments, *[0] * (6 - len(arguments)))
    steps, at, register = list(struct.iter_unpack("=HBBI", program)), 0, 0
    while True:
        code, if_true, if_false, value = steps[at]
        at += 1
        if code == 0x06:
            return ALLOWED if value == 0x7FFF0000 else value & 0xFFFF
        if code == 0x20:
            (register,) = struct.unpack_from("<I", data, value)
        elif code == 0x54:
            register &= value
        else:
            at += if_true if {0x15: register == value, 0x35: register >= value}[code] else if_false


def test_every_filter_closes_foreign_abis_and_vsock(machine):
    widest = filters.beside_landlock(network=True, unix_sockets=True, truncation=True)
    for program in (filters.inside_namespaces(), widest):
        assert verdict(program, machine, 63) == ALLOWED
        assert verdict(program, I386, 63) == verdict(program, machine, 63 | X32_BIT) == errno.ENOSYS
        assert verdict(program, machine, number_of("clone3")) == errno.ENOSYS
        assert verdict(program, machine, number_of("clone"), 0x10000011) == errno.EPERM
        assert verdict(program, machine, number_of("clone"), 0x11) == ALLOWED
        assert verdict(program, machine, number_of("socket"), VSOCK) == errno.EOPNOTSUPP
        assert verdict(program, machine, number_of("ioctl"), 0, 0x5412 | 1 << 32) == errno.EPERM


def test_the_filter_for_the_oldest_landlock(machine):
    program = filters.beside_landlock(network=False, unix_sockets=False, truncation=False)
    assert verdict(program, machine, number_of("fchmodat")) == 0
    assert verdict(program, machine, number_of("kill"), 2**64 - 1) == errno.EPERM
    assert verdict(program, machine, number_of("openat"), 0, 0, os.O_TRUNC) == errno.EACCES
    assert verdict(program, machine, number_of("openat"), 0, 0, os.O_TRUNC | os.O_WRONLY) == ALLOWED
    assert {verdict(program, machine, number_of("socket"), n) for n in range(50)} == {errno.EOPNOTSUPP}


def test_aarch64_lacks_only_the_legacy_calls():
    lacking = {name for name, (_, number) in NUMBERS.items() if number is None}
    legacy = "access chmod chown creat futimesat lchown link lstat mkdir open readlink rename rmdir stat symlink unlink"
    assert lacking == {*legacy.split(), "utime", "utimes"}
