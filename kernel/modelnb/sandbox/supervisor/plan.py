"""What the host tells the supervisor. Plain classes, since dataclasses and typing are slow to import."""

import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

INTERRUPT, STOP = b"i", b"s"
LIFELINE, REPORT = 0, 1
LOG_TAIL = 8192


class Limits:
    def __init__(self, memory: int, processes: int, file_size: int) -> None:
        self.memory = memory
        self.processes = processes
        self.file_size = file_size


class Confinement:
    """A Landlock ruleset, with rights by path, and a seccomp filter. With nothing `handled`, only the filter."""

    def __init__(self, handled: int, scopes: int, rules: list[tuple[str, int]], seccomp: bytes) -> None:
        self.handled = handled
        self.scopes = scopes
        self.rules = rules
        self.seccomp = seccomp


class Zone:
    """What the monitor does with the paths in a folder, as flags. The nearest zone above a path holds for it."""

    # It refuses them all.
    HIDDEN = 1
    # It refuses those with a hidden name.
    GUARDED = 2
    # It opens the files for reading, which code can't do itself.
    SERVED = 4
    # It logs their use.
    NOTED = 8
    # It sends changes to copies, while the host wants that.
    COPIED = 16
    # It sets the modes and times of files there, if the tier can't let code do that.
    WRITABLE = 32
    # Changes there go to an overlay's upper layer.
    OVERLAID = 64


class Event:
    """The kinds of entry in the monitor's log. After UNSEEN the log is incomplete."""

    READ, WRITE, PROBE, LIST, PROGRAM, UNSEEN = "rwplxu"
    # A bit of the log's mode that means the same.
    LOG_IS_CUT = 0o100


class Monitoring:
    """What the monitor needs. `seccomp` reports the calls in `names`, and `seccomp_call` installs it.

    It writes to the descriptor `log`, and asks the host on `channel`. In `folder`, the host turns copying and asking
    on and off, and has put a copy of each of the `stored` files. `mirror` is the folder of a scratch view, if there
    is one. If it `sets_attributes`, it never lets a change of mode or times proceed.
    """

    def __init__(
        self,
        seccomp: bytes,
        seccomp_call: int,
        names: dict[int, str],
        zones: dict[str, int],
        stored: list[str],
        hidden_name: str,
        log: int,
        channel: int,
        folder: str,
        mirror: str,
        sets_attributes: bool,
    ) -> None:
        self.seccomp = seccomp
        self.seccomp_call = seccomp_call
        self.names = names
        self.zones = zones
        self.stored = stored
        self.hidden_name = hidden_name
        self.log = log
        self.channel = channel
        self.folder = folder
        self.mirror = mirror
        self.sets_attributes = sets_attributes


class Overlay:
    """An overlay over the folder `lower`, whose changes go to `upper`. `binds` has what to show on top, by place."""

    def __init__(self, lower: str, upper: str, work: str, binds: dict[str, str]) -> None:
        self.lower = lower
        self.upper = upper
        self.work = work
        self.binds = binds


class Container:
    """An engine's commands and variables. `run` starts a supervisor that connects to `socket`, in `folder`."""

    def __init__(
        self, run: list[str], remove: list[str], env: dict[str, str], folder: str, socket: str, umask: int = 0o077
    ) -> None:
        self.run = run
        self.remove = remove
        self.env = env
        self.folder = folder
        self.socket = socket
        self.umask = umask


class Launch:
    """How a tier starts a program.

    Each of `option_files` goes before the arguments, with a descriptor from which its content can be read. `wrappers`
    counts the tier's own processes, each the parent of the next, above the program. `terminal` gives the program a
    pseudo-terminal, for a tier in which it can open none. With a `container`, all the rest happens in there. An `inner`
    launch is for the program to carry out: it gets a descriptor with that plan as its last argument.
    """

    def __init__(
        self,
        argv: list[str],
        env: dict[str, str],
        cwd: str,
        option_files: dict[str, bytes] | None = None,
        wrappers: int = 0,
        confinement: Confinement | None = None,
        terminal: bool = False,
        container: Container | None = None,
        monitoring: Monitoring | None = None,
        overlay: Overlay | None = None,
        inner: "Launch | None" = None,
    ) -> None:
        self.argv = argv
        self.env = env
        self.cwd = cwd
        self.option_files = option_files or {}
        self.wrappers = wrappers
        self.confinement = confinement
        self.terminal = terminal
        self.container = container
        self.monitoring = monitoring
        self.overlay = overlay
        self.inner = inner

    def depth(self) -> int:
        """Return the number of processes between the supervisor and the program."""
        return self.wrappers + (1 if (self.inner or self).monitoring else 0)


class Plan:
    """All that the supervisor needs to know. It removes `folder` if the process `host` dies."""

    def __init__(self, launch: Launch, limits: Limits, pass_fds: list[int], folder: str, host: int) -> None:
        self.launch = launch
        self.limits = limits
        self.pass_fds = pass_fds
        self.folder = folder
        self.host = host


_CLASSES = {each.__name__: each for each in (Confinement, Container, Launch, Limits, Monitoring, Overlay, Plan)}


def encode(plan: Plan) -> bytes:
    body = marshal.dumps(_flatten(plan))
    return len(body).to_bytes(8) + body


def receive(descriptor: int) -> Plan:
    plan = _rebuild(marshal.loads(_read(descriptor, int.from_bytes(_read(descriptor, 8)))))
    assert isinstance(plan, Plan)
    return plan


def _flatten(value: object) -> "Any":
    """Turn an object of our classes into a tuple of its class's name and its attributes."""
    if type(value).__name__ not in _CLASSES:
        return value
    return type(value).__name__, {name: _flatten(part) for name, part in vars(value).items()}


def _rebuild(value: object) -> "Any":
    if not isinstance(value, tuple):
        return value
    name, parts = value
    return _CLASSES[name](**{key: _rebuild(part) for key, part in parts.items()})


def _read(descriptor: int, size: int) -> bytes:
    """Read exactly `size` bytes, since commands follow on the same pipe."""
    data = bytearray()
    while len(data) < size:
        if not (chunk := os.read(descriptor, size - len(data))):
            raise EOFError("the host ended before it had sent the plan")
        data += chunk
    return bytes(data)
