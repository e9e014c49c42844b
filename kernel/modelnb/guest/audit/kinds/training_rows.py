"""A scikit-learn model that is scored on rows that it was fitted on."""

from __future__ import annotations

import importlib
import weakref
from collections.abc import Iterator
from typing import Any

from ..models import Fit, Prediction, Score, models_of
from ..subjects import Found
from ..watcher import Watcher

_KIND = "scored-on-training-rows"
_FOLDS = 5


def install(watcher: Watcher) -> None:
    models = models_of(watcher)
    # The cells in which a fit has been scored on its own rows, and the fits that have been scored on others.
    cells: weakref.WeakKeyDictionary[Fit, set[str]] = weakref.WeakKeyDictionary()
    fairly_scored: weakref.WeakSet[Fit] = weakref.WeakSet()

    def check(prediction: Prediction, score: Score) -> Iterator[Found]:
        fit, places, name = prediction.fit, prediction.places, type(prediction.fit.estimator).__name__
        if not (seen := int((places >= 0).sum())):
            # A score on the training rows, beside one on others, is given for comparison.
            fairly_scored.add(fit)
            for cell in cells.pop(fit, ()):
                watcher.withdraw(cell, _KIND, name)
        elif fit not in fairly_scored and (models.has_validated or not _describes(fit, seen)):
            cells.setdefault(fit, set()).add(str(watcher.cell))
            yield Found(
                _KIND,
                name,
                [],
                f"The {name} is tried on {len(places):,} rows, of which it was fitted on {seen:,}.",
                {"rows": len(places), "fitted": seen},
                f"row {places[places >= 0][0] + 1} of those that it was fitted on",
                "With each row predicted by a fit without it",
                lambda: score(_out_of_fold(prediction)),
            )

    models.score_checks.append(check)


def _describes(fit: Fit, seen: int) -> bool:
    """Return whether it is a plain regression on all its rows, whose R² is by custom that of those rows."""
    rows, terms = fit.features.shape
    return bool(type(fit.estimator).__name__ == "LinearRegression" and seen == rows >= 10 * terms)


def _out_of_fold(prediction: Prediction) -> Any:
    fit, places, selection = prediction.fit, prediction.places, importlib.import_module("sklearn.model_selection")
    folds = selection.KFold(_FOLDS, shuffle=True, random_state=0)
    fair = selection.cross_val_predict(fit.estimator, fit.features, fit.target, cv=folds, method=prediction.method)
    values = getattr(fit.estimator, prediction.method)(prediction.features)
    values[places >= 0] = fair[places[places >= 0]]
    return values
