"""The facts about a machine on which the last bits of a result can depend."""

import contextlib
import platform
import sys
from typing import Any

from modelnb.subkernel.setup import THREAD_VARIABLES, Setup, cpu_count


def describe(setup: Setup) -> dict[str, Any]:
    return {
        "python": setup.environment.version,
        "system": sys.platform,
        "machine": platform.machine(),
        "cpu": _cpu(),
        "cpus": cpu_count(),
        "threads": {name: setup.threads.get(name, cpu_count()) for name in THREAD_VARIABLES},
    }


def _cpu() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()
