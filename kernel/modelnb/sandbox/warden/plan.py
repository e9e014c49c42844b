"""What the host tells the warden. Plain classes, since dataclasses and typing are slow to import."""

import marshal
import os

INTERRUPT, STOP = b"i", b"s"


class Limits:
    def __init__(self, memory: int, processes: int, file_size: int) -> None:
        self.memory = memory
        self.processes = processes
        self.file_size = file_size


class Confinement:
    """A Landlock ruleset, with rights by path, and a seccomp filter."""

    def __init__(self, handled: int, scopes: int, rules: list[tuple[str, int]], seccomp: bytes) -> None:
        self.handled = handled
        self.scopes = scopes
        self.rules = rules
        self.seccomp = seccomp


class Launch:
    """How a tier starts a program.

    Each of `option_files` goes before the arguments, with a descriptor from which its content can be read.
    `wrappers` counts the tier's own processes, each the parent of the next, above the program.
    """

    def __init__(
        self,
        argv: list[str],
        env: dict[str, str],
        cwd: str,
        option_files: dict[str, bytes] | None = None,
        wrappers: int = 0,
        confinement: Confinement | None = None,
    ) -> None:
        self.argv = argv
        self.env = env
        self.cwd = cwd
        self.option_files = option_files or {}
        self.wrappers = wrappers
        self.confinement = confinement


class Plan:
    """`folder` is removed if the process `host` dies."""

    def __init__(self, launch: Launch, limits: Limits, pass_fds: list[int], folder: str, host: int) -> None:
        self.launch = launch
        self.limits = limits
        self.pass_fds = pass_fds
        self.folder = folder
        self.host = host


def encode(plan: Plan) -> bytes:
    confinement = plan.launch.confinement
    launch = vars(plan.launch) | {"confinement": confinement and vars(confinement)}
    body = marshal.dumps(vars(plan) | {"launch": launch, "limits": vars(plan.limits)})
    return len(body).to_bytes(8) + body


def receive(descriptor: int) -> Plan:
    plan = marshal.loads(_read(descriptor, int.from_bytes(_read(descriptor, 8))))
    if confinement := plan["launch"]["confinement"]:
        plan["launch"]["confinement"] = Confinement(**confinement)
    return Plan(**plan | {"launch": Launch(**plan["launch"]), "limits": Limits(**plan["limits"])})


def _read(descriptor: int, size: int) -> bytes:
    """Exactly `size` bytes: commands follow on the same pipe."""
    data = bytearray()
    while len(data) < size:
        if not (chunk := os.read(descriptor, size - len(data))):
            raise EOFError("the host ended before it had sent the plan")
        data += chunk
    return bytes(data)
