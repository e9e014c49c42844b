"""A scikit-learn model that is scored on rows that it, or its preprocessing, was fitted on."""

from __future__ import annotations

import importlib
import sys
import types
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Callable

from ... import after_import
from ..watcher import Call, Found, Watcher

_KIND = "scored-on-training-rows"
_METRICS = (
    "accuracy_score balanced_accuracy_score f1_score precision_score recall_score roc_auc_score log_loss r2_score "
    "mean_squared_error root_mean_squared_error mean_absolute_error mean_absolute_percentage_error "
    "classification_report confusion_matrix"
)
# What these learn from the rows to be scored can't improve a score.
_HARMLESS = ("LabelEncoder", "OneHotEncoder", "OrdinalEncoder", "PolynomialFeatures", "Normalizer", "Binarizer")
_MOST_REMEMBERED, _FOLDS = 20, 5


@dataclass
class _Fit:
    estimator: Any
    features: Any
    target: Any
    # For preprocessing, the place among `features` of each row that it has put out.
    places: dict[int, int] | None = None
    has_fair_score: bool = False
    # The cells in which it has been scored on its own rows.
    cells: list[str] = field(default_factory=list)


class _Models:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._fits: list[_Fit] = []
        # Each prediction, with the fit and the features that gave it.
        self._predictions: list[tuple[Any, _Fit, Any]] = []

    def watch(self, base: Any) -> None:
        """Watch the methods of each estimator's class, from when it is defined."""
        checks = {"fit": self._fitted, "fit_transform": self._fitted, "transform": self._transformed}
        checks |= {"predict": self._predicted, "score": self._scored}

        def watch_class(kind: type) -> None:
            for name, method in [(name, vars(kind)[name]) for name in checks if name in vars(kind)]:
                if isinstance(method, types.FunctionType):
                    setattr(kind, name, self._watcher.watched(method, checks[name]))
                elif hasattr(method, "fn"):
                    # A pipeline has only the methods of its last step.
                    method.fn = self._watcher.watched(method.fn, checks[name])

        def on_subclass(kind: Any, /, **keywords: Any) -> None:
            super(base.BaseEstimator, kind).__init_subclass__(**keywords)
            watch_class(kind)

        base.BaseEstimator.__init_subclass__ = classmethod(on_subclass)
        for mixin in (base.ClassifierMixin, base.RegressorMixin, base.TransformerMixin):
            watch_class(mixin)

    def measured(self, call: Call) -> Iterator[Found]:
        name, given = list(call.given.items())[1]
        for prediction, fit, features in self._predictions:
            if prediction is given:
                yield from self._check(fit, features, lambda fair: call.again(**{name: fair}))

    def _fitted(self, call: Call) -> Iterator[Found]:
        estimator, features, target = (*call.given.values(), None)[:3]
        fit = _Fit(estimator, features, call.given.get("y", None if isinstance(target, dict) else target))
        self._fits = [*(each for each in self._fits if each.estimator is not estimator), fit][-_MOST_REMEMBERED:]
        if call.result is not estimator:
            self._note_rows(fit, call.result)
        yield from ()

    def _transformed(self, call: Call) -> Iterator[Found]:
        estimator, features = list(call.given.values())[:2]
        if (fit := self._fit_of(estimator)) and features is fit.features:
            self._note_rows(fit, call.result)
        yield from ()

    def _predicted(self, call: Call) -> Iterator[Found]:
        estimator, features = list(call.given.values())[:2]
        if fit := self._fit_of(estimator):
            self._predictions = [*self._predictions, (call.result, fit, features)][-_MOST_REMEMBERED:]
        yield from ()

    def _scored(self, call: Call) -> Iterator[Found]:
        estimator, features = list(call.given.values())[:2]
        if (fit := self._fit_of(estimator)) and call.given.get("y") is not None:
            metrics = importlib.import_module("sklearn.metrics")
            score = metrics.accuracy_score if sys.modules["sklearn.base"].is_classifier(estimator) else metrics.r2_score
            yield from self._check(fit, features, lambda fair: score(call.given["y"], fair))

    def _fit_of(self, estimator: Any) -> _Fit | None:
        return next((each for each in self._fits if each.estimator is estimator), None)

    def _note_rows(self, fit: _Fit, output: Any) -> None:
        if type(fit.estimator).__name__ not in _HARMLESS and _is_table(output) and _is_table(fit.features):
            fit.places = {row: place for place, row in enumerate(_rows(output))}

    def _check(self, fit: _Fit, features: Any, score: Callable[[Any], Any]) -> Iterator[Found]:
        if fit.target is None or not _is_table(features) or not _is_table(fit.features):
            return
        name = type(fit.estimator).__name__
        places = _places_among(features, fit.features)
        if not (seen := sum(place is not None for place in places)):
            # A score on the training rows, beside one on others, is given for comparison.
            fit.has_fair_score = True
            for cell in fit.cells:
                self._watcher.withdraw(cell, _KIND, name)
            yield from self._check_preprocessing(fit, features, score)
        elif not fit.has_fair_score:
            fit.cells.append(str(self._watcher.cell))
            yield Found(
                _KIND,
                name,
                f"The {name} is scored on {len(places):,} rows, of which it was fitted on {seen:,}.",
                {"rows": len(places), "fitted": seen},
                f"row {next(place for place in places if place is not None) + 1} of those that it was fitted on",
                "With each row predicted by a fit without it",
                lambda: score(_out_of_fold(fit, features, places)),
            )

    def _check_preprocessing(self, fit: _Fit, features: Any, score: Callable[[Any], Any]) -> Iterator[Found]:
        scored, trained = _rows(features), _rows(fit.features)
        for step in self._fits:
            places = step.places or {}
            if places and all(row in places for row in (*scored, *trained)) and len(places) > len(set(trained)):
                name, parts = (
                    type(step.estimator).__name__,
                    [[places[row] for row in each] for each in (trained, scored)],
                )
                yield Found(
                    "preprocessed-with-test-rows",
                    name,
                    f"A model is scored on {len(scored):,} rows that its {name} was fitted on.",
                    {"rows": len(scored), "fitted": len(scored)},
                    f"row {parts[1][0] + 1} of those that the {name} was fitted on",
                    f"With the {name} fitted on the training rows alone",
                    lambda step=step, parts=parts: score(_refitted(step, fit, *parts)),  # type: ignore[misc]
                )


def install(watcher: Watcher) -> None:
    models = _Models(watcher)
    after_import.register("sklearn.base", models.watch)
    for name in _METRICS.split():
        watcher.on_call(f"sklearn.metrics:{name}", models.measured)


def _is_table(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 2 and not hasattr(value, "toarray")


def _rows(table: Any) -> list[int]:
    """Return a hash of each row's values."""
    return [hash(repr(row)) for row in sys.modules["numpy"].asarray(table).tolist()]


def _places_among(scored: Any, fitted: Any) -> list[int | None]:
    """Return the place of each scored row among the fitted ones, or None if it is not one of them."""
    tables = (scored, fitted)
    keys: list[list[Any]] = [_rows(table) for table in tables]
    if all(hasattr(table, "index") for table in tables):
        keys = [list(zip(table.index, rows)) for table, rows in zip(tables, keys)]
    if keys[0] == keys[1]:
        return list(range(len(keys[0])))
    places = {key: place for place, key in enumerate(keys[1])}
    found = [places.get(key) for key in keys[0]]
    # Rows of their own can be equal by chance, so one side must lie within the other.
    few, many = sorted(map(Counter, keys), key=lambda each: sum(each.values()))
    if few - many or len(places) < 0.9 * len(keys[1]):
        return [None] * len(found)
    return found


def _out_of_fold(fit: _Fit, features: Any, places: list[int | None]) -> Any:
    selection = importlib.import_module("sklearn.model_selection")
    folds = selection.KFold(_FOLDS, shuffle=True, random_state=0)
    fair = selection.cross_val_predict(fit.estimator, fit.features, fit.target, cv=folds)
    prediction = fit.estimator.predict(features)
    for row, place in enumerate(places):
        if place is not None:
            prediction[row] = fair[place]
    return prediction


def _refitted(step: _Fit, fit: _Fit, trained: list[int], scored: list[int]) -> Any:
    clone, pipelines = sys.modules["sklearn.base"].clone, importlib.import_module("sklearn.pipeline")
    rows = getattr(step.features, "iloc", step.features)
    pipeline = pipelines.make_pipeline(clone(step.estimator), clone(fit.estimator))
    return pipeline.fit(rows[trained], fit.target).predict(rows[scored])
