"""Several replies for one step, each tried from the same state. Checks and agreement choose one."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Sequence

from modelnb.notebook import parameters

from . import checks, steps
from .observation import outputs_text
from .replies import ParsedReply
from .workbench import Outcome, Workbench

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d{1,3})?")


async def choose(
    first: ParsedReply, another: Callable[[int], Awaitable[ParsedReply | None]], bench: Workbench, wanted: Sequence[str]
) -> tuple[ParsedReply, int, int]:
    """Also returns how many agreed with it, of how many. No more are drawn once a majority agrees."""
    count = bench.live.setup.settings.candidates
    votes: Counter[Hashable] = Counter()
    firsts: dict[Hashable, ParsedReply] = {}
    for number in range(count):
        reply = await another(number) if number else first
        outcome = await _rehearse(reply, bench) if reply else None
        if reply and outcome and outcome.writes:
            # A write can't be tried out, so the first reply runs as it would without this mode.
            return first, 0, number + 1
        if reply and outcome and outcome.succeeded:
            sound = not any(each.void and each.single for each in outcome.results.values())
            firsts.setdefault(finding := (sound, _finding(outcome, wanted)), reply)
            votes[finding] += 1
            if sound and votes[finding] > count / 2:
                break
    best = max(votes, key=lambda finding: (finding[0], votes[finding]), default=None)  # type: ignore[index]
    return firsts.get(best, first), votes[best], number + 1


async def _rehearse(reply: ParsedReply, bench: Workbench) -> Outcome | None:
    action = reply.action
    if action is None or not action.is_step or checks.problem(action, bench):
        return None
    try:
        values = parameters.parse(reply.parameters)
    except ValueError:
        return None
    await bench.provide(steps.packages_for(action))
    source = steps.source_of(action, {**bench.parameters, **values}, await bench.names())
    return await bench.rehearse(source, values)


def _finding(outcome: Outcome, wanted: Sequence[str]) -> Hashable:
    """Names and layout differ between candidates that agree, so only values count."""
    results = outcome.results
    if wanted:
        return tuple(_rounded(results[name].text) if name in results else None for name in wanted)
    shown = outputs_text(outcome.run.outputs, 4000)
    values = _NUMBER.findall(shown) or [each.text for each in results.values() if each.single] or [shown]
    return frozenset(map(_rounded, values))


def _rounded(text: str) -> str:
    return _NUMBER.sub(lambda number: f"{float(number[0]):.3g}", text)
