"""The header's statements. They are plain Python, so a stock kernel draws the same numbers."""

import re
from collections.abc import Callable, Iterable
from functools import partial

from . import analysis

_ALWAYS = """

def _seed(seed):
    import os
    import random
    import sys

    random.seed(seed)
    # PDF and SVG files carry this date.
    os.environ.setdefault("SOURCE_DATE_EPOCH", "0")
    if "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
        # IPython draws a tip from `random` whenever a client connects.
        sys.modules["IPython"].get_ipython().enable_tip = False
    try:
        import numpy.random
    except ImportError:
        return
    numpy.random.seed(seed)

    def entropy(bits):
        # What libraries draw while they load must not depend on what was loaded before.
        frame = sys._getframe()
        while frame and "importlib._bootstrap" not in frame.f_code.co_filename:
            frame = frame.f_back
        return seed if frame else entropy.stream.getrandbits(bits)

    # An unseeded default_rng() draws from here.
    entropy.stream = random.Random(seed)
    numpy.random.bit_generator.randbits = entropy


_seed({seed})
del _seed"""

_LIBRARY = """
try:
    __import__("{library}").{call}
except ImportError:
    pass"""


_DUCKDB = 'execute("SET threads = 1; SELECT setseed({seed} / 2 ** 32)").fetchall()'
_SEED_CALLS = {"numpy": r"(np|numpy)\.random\.seed\(", "random": r"(?<![\w.])random\.seed\(", "torch": r"manual_seed\("}


def _imports(library: str, source: str) -> bool:
    if library not in source:
        return False
    code = analysis.analyse(source)
    # Source that we can't parse may be valid in the kernel's newer Python, and a needless seed does no harm.
    return code.error is not None or any(name.partition(".")[0] == library for name in code.imported)


# Each statement is added only when some cell needs it, since these libraries are slow to import.
_WHEN_USED: dict[str, Callable[[str], object]] = {
    _LIBRARY.format(library="polars", call="set_random_seed({seed})"): partial(_imports, "polars"),
    _LIBRARY.format(library="torch", call="manual_seed({seed})"): partial(_imports, "torch"),
    # With more threads, the order of rows and of random draws varies.
    _LIBRARY.format(library="duckdb", call=_DUCKDB): partial(_imports, "duckdb"),
    _LIBRARY.format(library="matplotlib", call='rcParams["svg.hashsalt"] = "{seed}"'): re.compile(
        r"(?i)\bsvg\b"
    ).search,
    '\n__import__("os").makedirs("outputs", exist_ok=True)': re.compile(r"""\boutputs[/'"]""").search,
}


def statements(seed: int, *sources: str, keep: str = "") -> list[str]:
    """Return the statements that these cells need, and those that the header source `keep` has already."""
    found = [_ALWAYS.replace("{seed}", str(seed))]
    for template, is_needed_by in _WHEN_USED.items():
        statement = template.replace("{seed}", str(seed))
        if statement in keep or any(map(is_needed_by, sources)):
            found.append(statement)
    return found


def seeded_streams(sources: Iterable[str]) -> list[str]:
    """Return the random streams that these cells seed themselves."""
    code = "\n".join(sources)
    return [stream for stream, call in _SEED_CALLS.items() if re.search(call, code)]


def without_statements(source: str) -> str:
    """Return what a user has added to a header."""
    for text in (_ALWAYS, *_WHEN_USED):
        source = re.sub(re.escape(text.strip()).replace(re.escape("{seed}"), r"\d+"), "", source)
    return source
