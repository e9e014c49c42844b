"""Every setting, and the order of its sources: flag, MODELNB_* variable, config.toml, default."""

import os
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from modelnb.errors import InputError
from modelnb.user_folders import config_file

from . import file, machine, values

T = TypeVar("T")
MODES = ("plan", "lessons", "candidates", "review", "tools", "vision")
_TABLES = ("sandbox", "tools")
# These hold grants, the sources of tools and what is particular to an endpoint, not settings.
_OTHER_TABLES = ("allow", "databases", "documents", "endpoints", "fetch", "mcp")
_BUDGETS = ("max_tokens", "max_time", "max_cost")
# What each door takes as options of one question.
TURN_OPTIONS = ("model", "max_steps", "proof", "mode", "candidates", "privacy", *_BUDGETS)
GUARDED_OPTIONS = ("privacy", *_BUDGETS)


def _setting(default: T, parse: Callable[[object], T], meaning: str, *, secret: bool = False) -> T:
    return field(default=default, repr=not secret, metadata={"parse": parse, "meaning": meaning})


@dataclass(frozen=True)
class Settings:
    model: str | None = _setting(None, values.text, "the model: PRESET/NAME, local, or a name at base_url")
    base_url: str | None = _setting(None, values.text, "an OpenAI-compatible endpoint")
    api_key: str | None = _setting(None, values.text, "the key for the endpoint", secret=True)
    model_dir: str | None = _setting(None, values.text, "a folder with weights for the embedded model")
    model_timeout: float = _setting(600.0, values.seconds, "seconds that an endpoint may stay silent")
    python: str | None = _setting(None, values.text, "the interpreter that runs notebook code")
    seed: int = _setting(0, values.whole(0, 2**32 - 1), "the seed of a new notebook")
    max_steps: int = _setting(20, values.whole(1, 10_000), "steps in a turn, failed ones included")
    cell_timeout: float = _setting(600.0, values.seconds, "seconds that a cell may run")
    proof: str = _setting("auto", values.one_of("auto", "always", "never"), "when a turn or a record is proved")
    audit: bool = _setting(
        True, values.switch, "whether turns and recordings are watched for analyses that may be wrong"
    )
    mode: tuple[str, ...] = _setting((), values.some_of(*MODES), "ways in which a turn takes more care")
    candidates: int = _setting(3, values.whole(2, 16), "replies to compare for each step, in the mode candidates")
    privacy: str = _setting("values", values.one_of("values", "schema"), "what the model may see of the data")
    max_tokens: int | None = _setting(None, values.whole(1, 10**12), "tokens that a turn may use")
    max_time: float | None = _setting(None, values.seconds, "seconds after which a turn makes no more model calls")
    max_cost: float | None = _setting(None, values.amount, "what a turn may cost, at the two prices")
    price_in: float | None = _setting(None, values.amount, "the price of a million prompt tokens")
    price_out: float | None = _setting(None, values.amount, "the price of a million completion tokens")
    context_window: int = _setting(64_000, values.whole(2000, 10**8), "tokens that a hosted model can read")
    memory: bool = _setting(False, values.switch, "whether lessons and proved turns are kept for later questions")
    headless_ask: bool = _setting(False, values.switch, "whether a run that nobody attends may ask the model")
    repeat_effects: bool = _setting(False, values.switch, "whether cells that run again may call the network unasked")
    approved_packages: tuple[str, ...] = _setting((), values.packages, "packages that a step may install unasked")
    reply_cache: bool = _setting(True, values.switch, "whether the same request gets the reply that it got before")
    trace: bool = _setting(True, values.switch, "whether each turn's events and requests are kept")
    cache_size: int = _setting(2 * 10**9, values.size, "the most that cached runs, replies and indexes may take")
    keep_kernels: int = _setting(3, values.whole(0, 100), "notebooks whose kernels are kept for a follow-up")
    keep_after: float = _setting(3.0, values.amount, "seconds of cells from which a notebook's kernels are kept")
    keep_time: float = _setting(900.0, values.seconds, "seconds for which unused kernels are kept")
    keep_memory: int = _setting(machine.memory() // 4, values.size, "the most that all kept kernels may take")
    output_allow: tuple[str, ...] = _setting(
        (), values.some_of("plotly", "vega", "bokeh", "widgets", "all"), "outputs that pass the filter"
    )
    tools_modules: tuple[str, ...] = _setting((), values.modules, "modules or files whose functions are host tools")
    tools_allow_writes: tuple[str, ...] = _setting((), values.names, "tools that may write when nobody can be asked")
    tools_timeout: float = _setting(120.0, values.seconds, "seconds that a call to a tool may take")
    tools_max_size: int = _setting(100 * 10**6, values.size, "the largest result of a tool")
    tools_rate: int = _setting(600, values.whole(1, 10**9), "calls to one tool in a minute")
    sandbox_tier: str = _setting(
        "auto",
        values.one_of("auto", "bubblewrap", "landlock", "seatbelt", "container", "none"),
        "how code is contained",
    )
    sandbox_read: tuple[Path, ...] = _setting((), values.paths, "more paths that all notebooks may read")
    sandbox_write: tuple[Path, ...] = _setting((), values.paths, "more paths that all notebooks may write")
    sandbox_env: tuple[str, ...] = _setting((), values.names, "variables that all notebooks may see")
    sandbox_network: bool = _setting(False, values.switch, "whether all notebooks may use the network")
    sandbox_memory: int = _setting(machine.memory() * 3 // 4, values.size, "memory for a notebook's code")
    sandbox_processes: int = _setting(256, values.whole(1, 100_000), "processes at once")
    sandbox_file_size: int = _setting(10 * 10**9, values.size, "the largest file that code may write")
    sandbox_output: int = _setting(100 * 10**6, values.size, "output of one cell")


class Choice(NamedTuple):
    """A setting's value and where it came from."""

    key: str
    value: Any
    source: str


def _key_of(name: str) -> str:
    """Return a setting's name as users write it: `sandbox.tier` is `tier` in the table `[sandbox]`."""
    table, _, rest = name.partition("_")
    return f"{table}.{rest}" if table in _TABLES else name


SETTINGS: dict[str, Field[Any]] = {_key_of(each.name): each for each in fields(Settings)}


def variable_of(key: str) -> str:
    return "MODELNB_" + SETTINGS[key].name.upper()


def load_settings(**flags: object) -> Settings:
    """Read the settings from all sources. A flag that is None was not given."""
    chosen = {SETTINGS[choice.key].name: choice for choice in choices(flags)}
    found = {name: choice.value for name, choice in chosen.items()}
    # A saved key belongs to the endpoint that is saved beside it, and goes to no other.
    if chosen["api_key"].source == str(config_file()) and endpoint_of(file.read()) not in (None, endpoint_of(found)):
        found["api_key"] = None
    return Settings(**found)


def tightened(settings: Settings, options: Mapping[str, object]) -> Settings:
    """Apply the privacy and budgets in `options` only where they are stricter, since they may be a stranger's."""
    theirs = load_settings(**{name: options.get(name) for name in GUARDED_OPTIONS})
    limits = {name: {getattr(settings, name), getattr(theirs, name)} - {None} for name in _BUDGETS}
    budgets: dict[str, Any] = {name: min(given, default=None) for name, given in limits.items()}
    return replace(
        settings, privacy="schema" if "schema" in (settings.privacy, theirs.privacy) else "values", **budgets
    )


def endpoint_of(found: Mapping[str, Any]) -> str | None:
    """Return the base URL or the vendor that these settings send a key to."""
    return found.get("base_url") or str(found.get("model") or "").partition("/")[0] or None


def choices(flags: Mapping[str, object]) -> list[Choice]:
    stored = _flatten(file.read())
    return [_choose(key, flags, stored) for key in SETTINGS]


def unknown_keys() -> list[str]:
    """Return the keys in config.toml that are ignored: misspelt, or from a later version."""
    return [key for key in _flatten(file.read()) if key not in SETTINGS and key not in _OTHER_TABLES]


def store(key: str, value: str | None) -> None:
    """Check a value and save it in config.toml. None removes it."""
    key = known_key(key)
    parsed = None if value is None else parse(key, SETTINGS[key].metadata["parse"], value, "the command")
    if isinstance(parsed, tuple):
        parsed = [str(item) for item in parsed]
    elif SETTINGS[key].metadata["parse"] is values.size:
        parsed = value
    file.write(key.split("."), parsed)


def known_key(name: str) -> str:
    key = _key_of(name.replace("-", "_"))
    if key in SETTINGS:
        return key
    import difflib

    nearest = difflib.get_close_matches(key, SETTINGS, n=2, cutoff=0.7)
    hint = f"Did you mean {' or '.join(nearest)}?" if nearest else "`modelnb config` lists them."
    raise InputError("usage", f"There is no setting {name!r}. {hint}")


def parse(key: str, parser: Callable[[object], T], value: object, source: str) -> T:
    """Parse a value, or raise an error that names its source and what is expected."""
    try:
        return parser(value)
    except ValueError as expected:
        found = "" if key == "api_key" else f", not {value!r}"
        code = "usage" if source.startswith(("--", "the command")) else "config-invalid"
        raise InputError(code, f"{key} (from {source}) must be {expected}{found}.") from None


def _choose(key: str, flags: Mapping[str, object], stored: Mapping[str, object]) -> Choice:
    setting = SETTINGS[key]
    for source, value in (
        ("--" + setting.name.replace("_", "-"), flags.get(setting.name)),
        (variable_of(key), os.environ.get(variable_of(key)) or None),
        (str(config_file()), stored.get(key)),
    ):
        if value is not None:
            return Choice(key, parse(key, setting.metadata["parse"], value, source), source)
    return Choice(key, setting.default, "default")


def _flatten(document: dict[str, Any]) -> dict[str, object]:
    tables = {name: table for name, table in document.items() if name in _TABLES and isinstance(table, dict)}
    rest = {key: value for key, value in document.items() if key not in tables}
    return rest | {f"{name}.{key}": value for name, table in tables.items() for key, value in table.items()}
