"""Saving and restoring the global random generators, which our work between cells must leave as they were."""

from __future__ import annotations

import contextlib
import os
import pickle
import random
import sys
import zlib
from collections.abc import Collection, Iterator
from typing import Any, Callable


def _streams() -> dict[str, tuple[Callable[[Any], object], Any]]:
    """Return each generator's state, after the function that sets it."""
    streams: dict[str, tuple[Callable[[Any], object], Any]] = {"random": (random.setstate, random.getstate())}
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random is not None:
        streams["numpy"] = numpy_random.set_state, numpy_random.get_state(legacy=False)
        # The header's stand-in for entropy, from which an unseeded default_rng() draws.
        entropy = getattr(numpy_random.bit_generator.randbits, "stream", None)
        if isinstance(entropy, random.Random):
            streams["entropy"] = entropy.setstate, entropy.getstate()
    # The header's source of seeds for the tasks of worker processes.
    task_seeds = getattr(random, "task_seeds", None)
    if isinstance(task_seeds, random.Random):
        streams["tasks"] = task_seeds.setstate, task_seeds.getstate()
    torch = sys.modules.get("torch")
    if torch is not None:
        streams["torch"] = torch.set_rng_state, torch.get_rng_state()
    return streams


def save(only: Collection[str] = ("random", "numpy", "entropy", "tasks", "torch")) -> Callable[[], None]:
    """Save the generators' states, and return the function that puts them back."""
    streams = _streams()

    def put_back() -> None:
        for name, (set_state, state) in streams.items():
            if name in only:
                set_state(state)

    return put_back


def fingerprints() -> dict[str, object]:
    """Return a value for each generator that changes whenever it is used."""
    found: dict[str, object] = {}
    for name, (_, state) in _streams().items():
        if name == "torch":
            found[name] = bytes(state.tolist())
        else:
            found[name] = pickle.dumps(state) if name == "numpy" else state
    return found


def show() -> None:
    """Print the working folder, and a digest of the streams that any code can draw from."""
    numpy_random = sys.modules.get("numpy.random")
    states = random.getstate(), numpy_random and numpy_random.get_state(legacy=False)
    print(os.getcwd(), zlib.crc32(pickle.dumps(states)))


@contextlib.contextmanager
def untouched() -> Iterator[None]:
    put_back = save()
    try:
        yield
    finally:
        put_back()


def seed(source: str, keep: list[str]) -> None:
    """Run a header's statements late, leaving alone the streams in `keep`."""
    put_back = save(keep)
    exec(source, {})
    put_back()
