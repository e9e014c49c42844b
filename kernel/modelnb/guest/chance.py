"""The global random streams. Whatever we do between cells must leave them as they were."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Callable


def save() -> Callable[[], None]:
    """Returns the function that puts the streams back."""
    streams = [(random.setstate, random.getstate())]
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random is not None:
        streams.append((numpy_random.set_state, numpy_random.get_state(legacy=False)))
        # The header's stand-in for entropy, from which an unseeded default_rng() draws.
        entropy = getattr(numpy_random.bit_generator.randbits, "stream", None)
        if isinstance(entropy, random.Random):
            streams.append((entropy.setstate, entropy.getstate()))
    torch = sys.modules.get("torch")
    if torch is not None:
        streams.append((torch.set_rng_state, torch.get_rng_state()))

    def put_back() -> None:
        for set_state, state in streams:
            set_state(state)

    return put_back


@contextlib.contextmanager
def untouched() -> Iterator[None]:
    put_back = save()
    try:
        yield
    finally:
        put_back()
