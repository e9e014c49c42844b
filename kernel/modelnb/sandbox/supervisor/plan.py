"""What the host tells the supervisor. Plain classes, since dataclasses and typing are slow to import."""

import marshal
import os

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
    pseudo-terminal, for a tier in which it can open none. With a `container`, all the rest happens in there.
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
    ) -> None:
        self.argv = argv
        self.env = env
        self.cwd = cwd
        self.option_files = option_files or {}
        self.wrappers = wrappers
        self.confinement = confinement
        self.terminal = terminal
        self.container = container


class Plan:
    """All that the supervisor needs to know. It removes `folder` if the process `host` dies."""

    def __init__(self, launch: Launch, limits: Limits, pass_fds: list[int], folder: str, host: int) -> None:
        self.launch = launch
        self.limits = limits
        self.pass_fds = pass_fds
        self.folder = folder
        self.host = host


_PARTS = {"confinement": Confinement, "container": Container}


def encode(plan: Plan) -> bytes:
    launch = {name: vars(part) if part and name in _PARTS else part for name, part in vars(plan.launch).items()}
    body = marshal.dumps(vars(plan) | {"launch": launch, "limits": vars(plan.limits)})
    return len(body).to_bytes(8) + body


def receive(descriptor: int) -> Plan:
    plan = marshal.loads(_read(descriptor, int.from_bytes(_read(descriptor, 8))))
    for name, kind in _PARTS.items():
        if part := plan["launch"][name]:
            plan["launch"][name] = kind(**part)
    return Plan(**plan | {"launch": Launch(**plan["launch"]), "limits": Limits(**plan["limits"])})


def _read(descriptor: int, size: int) -> bytes:
    """Read exactly `size` bytes, since commands follow on the same pipe."""
    data = bytearray()
    while len(data) < size:
        if not (chunk := os.read(descriptor, size - len(data))):
            raise EOFError("the host ended before it had sent the plan")
        data += chunk
    return bytes(data)
