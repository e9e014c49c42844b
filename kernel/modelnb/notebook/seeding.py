"""The header's statements. They are plain Python, so a stock kernel draws the same numbers."""

import re
import sys
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial

from . import analysis, helper_source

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

# Which worker takes a task, and how many workers there are, must not matter. So a call that hands out tasks draws one
# number, and each task's seed is that plus its place. The libraries' own calls draw none: their count varies.
_WORKERS = """

def _seed_workers(seed):
    # Each task of a worker process gets its own seed, by its place in the order of tasks.
    import functools, importlib.machinery, marshal, multiprocessing.pool, os, random, sys, types
    from concurrent.futures import ProcessPoolExecutor

    is_patched, random.task_seeds = hasattr(random, "task_seeds"), random.Random(seed + 2**32)
    if is_patched:
        return

    def run(pid, seed, function, /, *args, **kwargs):
        import contextlib, os, random, sys, traceback

        if os.getpid() != pid:
            random.seed(seed)
            stream = random.task_seeds = random.Random(seed + 2**32)
            loading = lambda: any("importlib._" in each.f_code.co_filename for each, _ in traceback.walk_stack(None))
            with contextlib.suppress(ImportError):
                import numpy.random
                numpy.random.seed(seed)
                numpy.random.bit_generator.randbits = lambda bits: seed if loading() else stream.getrandbits(bits)
            for library, call in ("torch", "manual_seed"), ("polars", "set_random_seed"):
                getattr(sys.modules.get(library), call, int)(seed)
        return function(*args, **kwargs)

    class Run(staticmethod):
        def __reduce__(self):  # A new process can't import `run`, so it gets the code.
            names = {"loads": marshal.loads, "code": marshal.dumps(run.__code__)}
            return eval, ("type(lambda: 0)(loads(code), {})", names)

    def seeder():
        first, runner = random.task_seeds.getrandbits(31), Run(run)
        return lambda function, place=0: functools.partial(runner, os.getpid(), first + place, function)

    def patch(owner, name):
        old = getattr(owner, name)
        return lambda new: setattr(owner, name, functools.wraps(old)(lambda self, /, *a, **k: new(old, self, *a, **k)))

    @patch(ProcessPoolExecutor, "submit")
    def _(old, self, function, /, *args, **kwargs):
        return old(self, seeder()(function), *args, **kwargs)

    @patch(multiprocessing.process.BaseProcess, "start")
    def _(old, self):
        if not str(getattr(self._target, "__module__", "")).startswith(("multiprocessing.", "concurrent.", "joblib.")):
            self.run = seeder()(self.run)
        old(self)
        vars(self).pop("run", None)

    @patch(multiprocessing.pool.Pool, "__init__")
    def _(old, self, *args, **kwargs):
        old(self, *args, **kwargs)
        if not type(self).__name__.endswith(("ThreadPool", "MemmappingPool")):
            put, wrap = self._taskqueue.put, lambda tasks, seeded: ((j, n, seeded(f, n), *a) for j, n, f, *a in tasks)
            self._taskqueue = types.SimpleNamespace(put=lambda work: put((wrap(work[0], seeder()), work[1])))

    @patch(multiprocessing.pool.Pool, "_map_async")
    def _(old, self, function, items, mapper, size=None, *rest):
        if size is None and isinstance(self._taskqueue, types.SimpleNamespace):
            size = len(items := list(items)) // 64 + 1  # The usual size of a task depends on the number of CPUs.
        return old(self, function, items, mapper, size, *rest)

    def patch_joblib(joblib):
        # With one CPU, `n_jobs=-1` would use no workers, and so draw other numbers.
        joblib._parallel_backends.cpu_count = lambda: max(2, joblib.cpu_count())

        @patch(joblib.Parallel, "__call__")
        def _(old, self, iterable):
            if self.n_jobs == 1:
                return old(self, iterable)
            seeded = seeder()
            tasks = ((seeded(f, n), *rest) for n, (f, *rest) in enumerate(iterable))
            return old(self, list(tasks) if isinstance(iterable, list) else tasks)

    def find_spec(name, path, target=None):
        if name == "joblib" and (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: load(module) or patch_joblib(module)
            return spec

    if "joblib" in sys.modules:
        patch_joblib(sys.modules["joblib"])
    sys.meta_path.insert(0, types.SimpleNamespace(find_spec=find_spec))


_seed_workers({seed})
del _seed_workers"""
# Code that imports nothing else starts no worker that we could seed. Any other module might.
_WITHOUT_WORKERS = (sys.stdlib_module_names - {"multiprocessing", "concurrent", "importlib", "runpy"}) | {
    *("numpy", "pandas", "polars", "duckdb", "pyarrow", "openpyxl", "IPython", "ipywidgets", "modelnb"),
    *("matplotlib", "seaborn", "plotly", "altair"),
}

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


# Each step asks about all the cells of its notebook.
@lru_cache(maxsize=2048)
def may_start_workers(source: str) -> bool:
    if "import" not in source and "run" not in source:
        return False
    code = analysis.analyse(source)
    modules = {name.partition(".")[0] for name in code.imported}
    return code.error is not None or not modules <= _WITHOUT_WORKERS or any(each.name == "run" for each in code.magics)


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
    _WORKERS: may_start_workers,
}


def statements(seed: int, *sources: str, keep: str = "", workers: bool = True) -> list[str]:
    """Return the statements that these cells need, and those that the header source `keep` has already.

    Without `workers`, the one that seeds worker processes is left out.
    """
    # Format 1 wrote its functions out. A kernel may have run such a header, so it is only shortened without `keep`.
    is_long = _ALWAYS.replace("{seed}", str(seed)) in keep
    found = [_ALWAYS if is_long else f"{helper_source.LOADER}\n{_shortened(_ALWAYS)}"]
    for template, is_needed_by in _WHEN_USED.items():
        statement = _shortened(template) if template is _WORKERS and not is_long else template
        is_kept = statement.replace("{seed}", str(seed)) in keep
        if (workers or template is not _WORKERS) and (is_kept or any(map(is_needed_by, sources))):
            found.append(statement)
    return [statement.replace("{seed}", str(seed)) for statement in found]


def _shortened(template: str) -> str:
    """Return one line in place of a function's definition, its call and its removal."""
    source, _, use = template.strip().rpartition("\n\n\n")
    name = use.partition("(")[0]
    return "; ".join([f"{name} = {helper_source.one_line(name.lstrip('_'), source)}", *use.split("\n")])


def seeds_workers(header_source: str) -> bool:
    return "del _seed_workers" in header_source


def seeded_streams(sources: Iterable[str]) -> list[str]:
    """Return the random streams that these cells seed themselves."""
    code = "\n".join(sources)
    return [stream for stream, call in _SEED_CALLS.items() if re.search(call, code)]


def without_statements(source: str) -> str:
    """Return the helpers of a header, and what a user has added to it."""
    for pattern in _statement_patterns():
        source = pattern.sub("", source)
    return source


@cache
def _statement_patterns() -> list[re.Pattern[str]]:
    texts = (helper_source.LOADER, _shortened(_ALWAYS), _shortened(_WORKERS), _ALWAYS, *_WHEN_USED)
    return [re.compile(re.escape(text.strip()).replace(re.escape("{seed}"), r"\d+")) for text in texts]
