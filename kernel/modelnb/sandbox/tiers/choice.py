"""Choosing the best tier that passes its self-check on this machine."""

import contextlib
import importlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from modelnb.config import Settings, cache_folder
from modelnb.errors import UnavailableError
from modelnb.files import digest, read_cached, write_cached
from modelnb.sandbox.tier import Tier, Unusable

_BEST_FIRST = ("bubblewrap", "landlock", "seatbelt", "container")
_FIXES = {
    "bubblewrap": "let bwrap create user namespaces (on Ubuntu with an AppArmor profile; in Docker with"
    " --security-opt seccomp=unconfined), and use bubblewrap 0.6 or later",
    "seatbelt": "this tier is untested, so please report the problem",
    "container": "use Podman 4 or Docker 23 or later, with its engine on this machine; Docker is untested",
}
_WITHOUT_MONITOR = (
    "The monitor can't run here; it needs Linux 5.14, and no other program that intercepts system calls. So a secret"
    " that is saved while code runs may be visible until the next restart, and only what Python code reads is seen."
)


@dataclass(frozen=True)
class TierReport:
    """The result of a self-check. `problem` is None if the tier works."""

    name: str
    problem: str | None
    fix: str | None
    gaps: tuple[str, ...]


def choose_tier(settings: Settings) -> Tier:
    """Return the tier that the settings name, or the best that works. A cached pass of the self-check is trusted."""
    chosen = settings.sandbox_tier
    if chosen == "none":
        return _checked("unconfined", trust_cache=True)
    refusals = {}
    for name in _candidates(chosen):
        try:
            return _checked(name, trust_cache=True)
        except Unusable as refusal:
            refusals[name] = refusal
    raise UnavailableError("no-sandbox", _explain(refusals, chosen))


def check_tiers(settings: Settings) -> Iterator[TierReport]:
    """Check the tiers afresh, up to the one that would be chosen."""
    for name in _candidates(settings.sandbox_tier):
        yield (report := check_tier(name))
        if not report.problem:
            return


def _candidates(chosen: str) -> list[str]:
    return [name for name in _BEST_FIRST if chosen in ("auto", name)]


def check_tier(name: str) -> TierReport:
    try:
        return TierReport(name, None, None, _checked(name, trust_cache=False).gaps)
    except Unusable as refusal:
        return TierReport(name, refusal.problem, refusal.fix, ())


def _checked(name: str, *, trust_cache: bool) -> Tier:
    tier: Tier = importlib.import_module(f"{__package__}.{name}").tier()
    record, fingerprint = cache_folder() / "sandbox" / f"{name}.json", _fingerprint(tier)
    without_monitor = replace(tier, monitored=False, gaps=(*tier.gaps, _WITHOUT_MONITOR))
    # The result is cached, so one failure by chance, as on a busy machine, must not cost the monitor.
    candidates = [tier, tier, without_monitor] if tier.monitored else [tier]
    passed = read_cached(record) if trust_cache else None
    for candidate in candidates:
        if passed == [fingerprint, candidate.monitored]:
            return candidate
    for candidate in candidates:
        if not (problem := _problem_of(candidate)):
            write_cached(record, [fingerprint, candidate.monitored])
            return candidate
    write_cached(record, None)
    raise Unusable(str(problem), _FIXES.get(name))


def _problem_of(tier: Tier) -> str | None:
    from .selfcheck import problem_of, runs_programs

    try:
        if tier.name == "none":
            return None if not tier.monitored or runs_programs(tier) else "the monitor does not work"
        return problem_of(tier)
    except OSError as error:
        return f"the self-check could not be set up ({error})"
    except UnavailableError as error:
        raise Unusable(error.message.rstrip(".")) from None


def _fingerprint(tier: Tier) -> str:
    """Return a digest of all that a pass depends on. Containers share a boot, but not a mount namespace."""
    machine: list[object] = [os.getuid(), os.uname().version, tier.gaps]
    with contextlib.suppress(OSError):
        machine += [Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/mnt")]
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    if tier.program:
        files.append(Path(tier.program))
    return digest([machine, [(s.st_ino, s.st_size, s.st_ctime_ns) for s in map(os.stat, files)]])


def _explain(refusals: dict[str, Unusable], chosen: str) -> str:
    lines = ["Notebook code can't be run, because no sandbox works here."]
    if chosen != "auto":
        lines = [f"Notebook code can't be run, because sandbox.tier is {chosen}, which does not work here."]
    for name, refusal in refusals.items():
        lines.append(f"  {name}: {refusal.problem}." + (f" Fix: {refusal.fix}" if refusal.fix else ""))
    if chosen != "auto":
        lines.append("To try the other tiers: modelnb config sandbox.tier auto")
    lines.append("To let code reach all your files and the network: modelnb config sandbox.tier none")
    return "\n".join(lines)
