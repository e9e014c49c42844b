"""Pairs the items of two versions of a list, such as rows or cells, and finds those that have moved.

A pairing leads from a place in the new list to the place in the old one, in the order of the new list.
"""

import bisect
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Mapping, Sequence


def paired(old: Sequence[Hashable], new: Sequence[Hashable], known: Mapping[int, int] = {}) -> dict[int, int]:
    """Add to the `known` pairs those of equal items, first with first. None is equal to nothing."""
    taken, found = set(known.values()), {}
    free: dict[Hashable, deque[int]] = defaultdict(deque)
    for place, item in enumerate(old):
        if place not in taken and item is not None:
            free[item].append(place)
    for place, item in enumerate(new):
        if place in known:
            found[place] = known[place]
        elif free.get(item):
            found[place] = free[item].popleft()
    return found


def moved(pairs: Mapping[int, int], suspects: Collection[int] = ()) -> set[int]:
    """Return the new places of the few items whose moves explain the new order.

    Where two have changed places, it is the one among the `suspects` that has moved.
    """
    fixed = _longest_in_order({new: old for new, old in pairs.items() if new not in suspects})

    def fits(new: int) -> bool:
        at = bisect.bisect(fixed, new)
        return (at == 0 or pairs[fixed[at - 1]] < pairs[new]) and (at == len(fixed) or pairs[new] < pairs[fixed[at]])

    staying = _longest_in_order({new: old for new, old in pairs.items() if new in suspects and fits(new)})
    return pairs.keys() - {*fixed, *staying}


def _longest_in_order(pairs: Mapping[int, int]) -> list[int]:
    """Return the new places of the longest chain of pairs whose old places rise."""
    ends: list[int] = []
    before: dict[int, int | None] = {}
    for new, old in pairs.items():
        length = bisect.bisect(ends, old, key=pairs.__getitem__)
        before[new] = ends[length - 1] if length else None
        ends[length : length + 1] = [new]
    chain, last = [], ends[-1] if ends else None
    while last is not None:
        chain.append(last)
        last = before[last]
    return chain[::-1]
