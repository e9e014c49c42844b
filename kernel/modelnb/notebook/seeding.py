"""The header's statements. They are plain Python, so a stock kernel draws the same numbers."""

import re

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


def _imports(library: str) -> str:
    return rf"\b(import|from) [\w, .]{{0,200}}?\b{library}\b"


# Each is added when the notebook's code matches its pattern: these libraries are slow to import.
_WHEN_USED = {
    _imports("polars"): _LIBRARY.format(library="polars", call="set_random_seed({seed})"),
    _imports("torch"): _LIBRARY.format(library="torch", call="manual_seed({seed})"),
    # With more threads, the order of rows and of random draws varies.
    _imports("duckdb"): _LIBRARY.format(
        library="duckdb", call='execute("SET threads = 1; SELECT setseed({seed} / 2 ** 32)").fetchall()'
    ),
    r"(?i)\bsvg\b": _LIBRARY.format(library="matplotlib", call='rcParams["svg.hashsalt"] = "{seed}"'),
    r"""\boutputs[/'"]""": '\n__import__("os").makedirs("outputs", exist_ok=True)',
}


def statements(seed: int, code: str) -> list[str]:
    used = [text for pattern, text in _WHEN_USED.items() if re.search(pattern, code)]
    return [text.replace("{seed}", str(seed)) for text in (_ALWAYS, *used)]


def without_statements(source: str) -> str:
    """What a user has added to a header."""
    for text in (_ALWAYS, *_WHEN_USED.values()):
        source = re.sub(re.escape(text.strip()).replace(re.escape("{seed}"), r"\d+"), "", source)
    return source
