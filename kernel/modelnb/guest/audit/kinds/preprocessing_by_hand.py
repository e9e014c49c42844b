"""Features that the code has scaled, or whose gaps it has filled, with statistics of the rows to be scored too."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from .. import frames, wording
from ..models import Fit, Prediction, Score, cells_of, models_of
from ..subjects import Found
from ..watcher import Watcher

_MOST_COLUMNS, _MOST_CELLS = 200, 2_000_000
_TOLERANCE = 1e-9
# A value that was filled in is at least this many times as frequent as any other.
_TIMES_OTHERS = 2
_FEWEST_VALUES, _VALUES_TRIED = 10, 3


def install(watcher: Watcher) -> None:
    models = models_of(watcher)

    def check(prediction: Prediction, score: Score) -> Iterator[Found]:
        if prediction.places.max() >= 0:
            return
        ways = {"scaled": (_rescaled, ("Scaler", "Power", "Quantile")), "filled in": (_refilled, ("Imputer",))}
        for how, (remake, words) in ways.items():
            steps = [fit for fit in models.fits if any(word in name for name in fit.class_names for word in words)]
            yield from _check(prediction, score, how, remake, steps)

    models.score_checks.append(check)


def _check(prediction: Prediction, score: Score, how: str, remake: Any, steps: list[Fit]) -> Iterator[Found]:
    """What one of scikit-learn's own `steps` has done is left to the finding that names it."""
    trained, scored = prediction.fit.features, prediction.features
    remade = {}
    for place in range(min(trained.shape[1], _MOST_COLUMNS, _MOST_CELLS // len(trained))):
        parts = [cells_of(each)[:, place] for each in (trained, scored)]
        if all(each.dtype == "float64" for each in parts):
            values = remake(sys.modules["numpy"].concatenate(parts), len(trained))
            if values is not None and not any(_has_made(step, parts[1]) for step in steps):
                remade[place] = values
    if remade:
        names = list(trained.columns[list(remade)]) if frames.is_frame(trained) else []
        yield Found(
            "preprocessed-with-test-rows",
            how,
            names,
            f"A model is scored on {len(scored):,} rows that had a part in how "
            f"{wording.count(len(remade), 'feature')} {'was' if len(remade) == 1 else 'were'} {how}.",
            {"rows": len(scored), "features": len(remade)},
            wording.column(names[0]) if names else f"feature {min(remade) + 1}",
            f"With those {how} from the training rows alone",
            lambda: score(_refitted(prediction, remade)),
        )


def _has_made(step: Fit, feature: Any) -> bool:
    numpy = sys.modules["numpy"]
    outputs = (numpy.asarray(made) for _, made in step.outputs)
    return any(all((output == value).any() for value in numpy.asarray(feature)[:_VALUES_TRIED]) for output in outputs)


def _rescaled(values: Any, trained: int) -> Any:
    """Return a feature scaled by its first `trained` values, if it has been scaled by all of them, or else None."""
    first = values[:trained]
    if _is_near(values.mean(), 0) and not _is_near(first.mean(), 0):
        for freedom in (0, 1):
            if _is_near(values.std(ddof=freedom), 1) and first.std() > 0:
                return (values - first.mean()) / first.std(ddof=freedom)
    # Shares lie between 0 and 1 as well, so only a single row may be at the top.
    span = first.max() - first.min()
    if values.min() == 0 and values.max() == 1 and (values == 1).sum() == 1 and 0 < span < 1:
        return (values - first.min()) / span
    return None


def _refilled(values: Any, trained: int) -> Any:
    """Return a feature filled in from its first `trained` values, if it has been from all of them, or else None."""
    numpy = sys.modules["numpy"]
    distinct, counts = numpy.unique(values, return_counts=True)
    if len(distinct) < _FEWEST_VALUES:
        return None
    nearest = distinct[abs(distinct - values.mean()).argmin()]
    # A round number may be the mean by chance.
    if _is_near(nearest, values.mean()) and nearest != round(nearest, 2):
        return _filled_by(values, trained, numpy.mean, nearest)
    if counts.max() > _TIMES_OTHERS * numpy.sort(counts)[-2]:
        return _filled_by(values, trained, numpy.median, distinct[counts.argmax()])
    return None


def _filled_by(values: Any, trained: int, statistic: Any, filler: float) -> Any:
    numpy, is_filled = sys.modules["numpy"], values == filler
    everything, first = values[~is_filled], values[:trained][~is_filled[:trained]]

    def gives_filler(known: Any) -> bool:
        # The median of an odd number of values is one of them.
        return any(_is_near(statistic(each), filler) for each in (known, numpy.append(known, filler)))

    if gives_filler(everything) and not gives_filler(first):
        return numpy.where(is_filled, statistic(first), values)
    return None


def _is_near(one: float, other: float) -> bool:
    return bool(abs(one - other) <= _TOLERANCE * max(1, abs(other)))


def _refitted(prediction: Prediction, remade: dict[int, Any]) -> Any:
    fit = prediction.fit
    trained, scored = fit.features.copy(), prediction.features.copy()
    for place, values in remade.items():
        cells_of(trained)[:, place], cells_of(scored)[:, place] = values[: len(trained)], values[len(trained) :]
    model = sys.modules["sklearn.base"].clone(fit.estimator).fit(trained, fit.target)
    return getattr(model, prediction.method)(scored)
