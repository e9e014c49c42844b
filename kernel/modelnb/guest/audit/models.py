"""Follows scikit-learn's estimators from their fit to their scores, for the kinds that look for leaks."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Callable

from .. import after_import
from . import frames
from .subjects import Call, Found
from .watcher import Watcher

_METRICS = (
    "accuracy_score balanced_accuracy_score f1_score precision_score recall_score roc_auc_score log_loss r2_score "
    "mean_squared_error root_mean_squared_error mean_absolute_error mean_absolute_percentage_error "
    "median_absolute_error mean_squared_log_error explained_variance_score average_precision_score brier_score_loss "
    "matthews_corrcoef cohen_kappa_score precision_recall_fscore_support roc_curve "
    "classification_report confusion_matrix"
)
_PREDICTING = ("predict", "predict_proba", "decision_function")
# What encoders and the like learn from the rows to be scored can't improve a score.
_LEARNING = ("Scaler", "Imputer", "Select", "RFE", "PCA", "SVD", "Discriminant", "Power", "Quantile", "KBins", "Target")
_FLEXIBLE = tuple(f"sklearn.{name}" for name in ("tree", "ensemble", "neighbors", "svm", "neural_network"))
_MOST_REMEMBERED, _MOST_CELLS, _MOST_HASHED = 20, 20_000_000, 256

# Gets other predictions, and returns what the call that scores them would.
Score = Callable[[Any], Any]


@dataclass(eq=False)
class Fit:
    estimator: Any
    features: Any
    target: Any
    # For preprocessing: the latest tables that it was given, each with what it made of it.
    outputs: list[tuple[Any, Any]] = field(default_factory=list)

    @functools.cached_property
    def rows(self) -> Any:
        return hashes_of(self.features)

    @functools.cached_property
    def class_names(self) -> list[str]:
        """Those of the estimator and its parts."""
        return [type(part).__name__ for part in (self.estimator, *self.estimator.get_params().values())]

    @functools.cached_property
    def learns(self) -> bool:
        return any(word in name for name in self.class_names for word in _LEARNING)

    @property
    def cells(self) -> int:
        return int(self.features.size + sum(given.size + made.size for given, made in self.outputs))

    @property
    def width(self) -> int:
        return int(self.outputs[-1][1].shape[1]) if self.outputs else 0

    def note_output(self, features: Any, output: Any) -> None:
        if is_table(output) and self.learns:
            self.outputs = [*self.outputs[-2:], (_kept(features), _kept(output))]

    def sources_of(self, table: Any) -> Any:
        """Return the place among its own features of the row that each of a table's was made of, or else None."""
        numpy = sys.modules["numpy"]
        given, made = (numpy.concatenate(list(map(hashes_of, side))) for side in zip(*self.outputs))
        if (found := find(hashes_of(table), made)).min() < 0:
            return None
        places = find(given[found], self.rows)
        return places if places.min() >= 0 else None


@dataclass
class Prediction:
    fit: Fit
    features: Any
    method: str
    values: Any = None

    @property
    def cells(self) -> int:
        return int(self.features.size)

    @functools.cached_property
    def places(self) -> Any:
        """The place of each predicted row among the fitted ones, or -1 if it is not one of them."""
        return _places_among(self.features, self.fit)


class Models:
    """`has_validated` tells whether rows have been split or cross-validated so far."""

    def __init__(self, watcher: Watcher) -> None:
        self.fits: list[Fit] = []
        self.has_validated = False
        self.score_checks: list[Callable[[Prediction, Score], Iterable[Found]]] = []
        self._watcher = watcher
        self._predictions: list[Prediction] = []
        # The lengths of the parts that `train_test_split` has made.
        self._split_lengths: set[int] = set()
        after_import.register("sklearn.base", self._watch)
        for name in _METRICS.split():
            watcher.on_call(f"sklearn.metrics:{name}", self._measured)
        watcher.on_call("sklearn.model_selection:train_test_split", self._split, every_call=True)
        self.on_cross_validation(self._cross_validated)

    def on_cross_validation(self, check: Callable[[Call], Iterable[Found]]) -> None:
        for name in ("cross_val_score", "cross_validate", "cross_val_predict"):
            self._watcher.on_call(f"sklearn.model_selection:{name}", check)

    def _watch(self, base: Any) -> None:
        """Watch the methods of each of scikit-learn's estimators, from when its class is defined."""
        checks = {"fit": self._fitted, "fit_transform": self._fitted, "transform": self._transformed}
        checks |= {**dict.fromkeys(_PREDICTING, self._predicted), "score": self._scored}

        def watch_class(kind: type) -> None:
            # A class of the notebook's own is pickled with its code.
            if "-packages/" in str(getattr(sys.modules.get(kind.__module__), "__file__", "")):
                for name in checks.keys() & vars(kind).keys():
                    # A method that only some instances have, as those of a pipeline, is a descriptor.
                    method = getattr(vars(kind)[name], "fn", vars(kind)[name])
                    self._watcher.watch(method, checks[name], every_call=name.startswith("fit"))

        def on_subclass(kind: Any, /, **keywords: Any) -> None:
            super(base.BaseEstimator, kind).__init_subclass__(**keywords)
            for each in kind.__mro__:
                watch_class(each)

        base.BaseEstimator.__init_subclass__ = classmethod(on_subclass)
        for each in {parent for kind in _descendants(base.BaseEstimator) for parent in kind.__mro__}:
            watch_class(each)

    def _split(self, call: Call) -> Iterator[Found]:
        self.has_validated = True
        self._split_lengths.update(each.shape[0] if hasattr(each, "shape") else len(each) for each in call.result)
        yield from ()

    def _measured(self, call: Call) -> Iterator[Found]:
        numpy = sys.modules["numpy"]
        name, given = list(call.given.items())[1]
        for prediction in reversed(self._predictions):
            # The probabilities of one class are the second column.
            for part in (..., (slice(None), -1))[: prediction.values.ndim]:
                if numpy.array_equal(prediction.values[part], given):
                    yield from self._check(prediction, lambda fair, part=part: call.again(**{name: fair[part]}))  # type: ignore[misc]
                    return

    def _cross_validated(self, call: Call) -> Iterator[Found]:
        self.has_validated = True
        yield from ()

    def _fitted(self, call: Call) -> Iterator[Found]:
        estimator, features, target = (*call.given.values(), None, None)[:3]
        target = call.given.get("y", None if isinstance(target, dict) else target)
        # Preprocessing that is fitted again may have made a model's features before.
        self.fits = [each for each in self.fits if each.estimator is not estimator or each.outputs]
        if is_table(features):
            self.fits.append(fit := Fit(estimator, _kept(features), _kept(target)))
            fit.note_output(features, call.result)
            _trim(self.fits)
        yield from ()

    def _transformed(self, call: Call) -> Iterator[Found]:
        fit, features = self._fit_and_features(call)
        if fit:
            fit.note_output(features, call.result)
        yield from ()

    def _predicted(self, call: Call) -> Iterator[Found]:
        fit, features = self._fit_and_features(call)
        if not fit or not isinstance(call.result, sys.modules["numpy"].ndarray):
            return
        prediction = Prediction(fit, _kept(features), call.function.original.__name__, call.result)
        # A score may be computed by hand. A part of a split is predicted for that. So are its own rows, by a model
        # that can learn them by heart, unless it has been validated in another way.
        is_flexible = type(fit.estimator).__module__.startswith(_FLEXIBLE) and not self.has_validated
        if len(features) in self._split_lengths or (is_flexible and len(features) == len(fit.features)):
            yield from self._check(prediction, lambda fair: fair)
        else:
            self._predictions = [each for each in self._predictions if each.fit in self.fits]
            self._predictions.append(prediction)
            _trim(self._predictions)

    def _scored(self, call: Call) -> Iterator[Found]:
        def score(fair: Any) -> Any:
            metrics = importlib.import_module("sklearn.metrics")
            is_classifier = sys.modules["sklearn.base"].is_classifier(call.given["self"])
            measure = metrics.accuracy_score if is_classifier else metrics.r2_score
            return measure(call.given["y"], fair, sample_weight=call.given.get("sample_weight"))

        fit, features = self._fit_and_features(call)
        if fit and call.given.get("y") is not None:
            yield from self._check(Prediction(fit, features, "predict"), score)

    def _fit_and_features(self, call: Call) -> tuple[Fit | None, Any]:
        estimator, features = (*call.given.values(), None)[:2]
        fit = next((each for each in reversed(self.fits) if each.estimator is estimator), None)
        return (fit if is_table(features) else None), features

    def _check(self, prediction: Prediction, score: Score) -> Iterator[Found]:
        for check in self.score_checks if prediction.fit.target is not None else ():
            yield from check(prediction, score)


@functools.cache
def models_of(watcher: Watcher) -> Models:
    return Models(watcher)


def _descendants(kind: Any) -> list[type]:
    return [kind, *(each for child in kind.__subclasses__() for each in _descendants(child))]


def is_table(value: Any) -> bool:
    return frames.is_frame(value) or (type(value) is sys.modules["numpy"].ndarray and value.ndim == 2)


def _kept(table: Any) -> Any:
    """Return a table to remember. Whether pandas writes in place, and whether it warns, depends on what else lives."""
    return table.copy() if frames.is_frame(table) or frames.is_series(table) else table


def _trim(remembered: list[Any]) -> None:
    """Forget the oldest fits or predictions while there are too many, or their tables are too large."""
    del remembered[:-_MOST_REMEMBERED]
    while len(remembered) > 3 and sum(each.cells for each in remembered) > _MOST_CELLS:
        del remembered[0]


def cells_of(table: Any) -> Any:
    return table.iloc if frames.is_frame(table) else table


def hashes_of(table: Any) -> Any:
    """Return a hash of each row's values."""
    return frames.row_hashes((cells_of(table)[:, place] for place in range(table.shape[1])[:_MOST_HASHED]), len(table))


def find(wanted: Any, among: Any) -> Any:
    """Return a place of each wanted hash among the others, or -1."""
    order, turn = among.argsort(), wanted.argsort()
    places = sys.modules["numpy"].empty(len(wanted), "int64")
    # A search for sorted values is many times faster.
    places[turn] = order[among[order].searchsorted(wanted[turn]).clip(max=len(among) - 1)]
    return sys.modules["numpy"].where(among[places] == wanted, places, -1)


def _places_among(scored: Any, fit: Fit) -> Any:
    """Return the place of each scored row among the fitted ones, or -1 if it is not one of them."""
    numpy, wanted, among = sys.modules["numpy"], hashes_of(scored), fit.rows
    has_labels = frames.is_frame(scored) and frames.is_frame(fit.features)
    if has_labels:
        wanted, among = (
            rows + frames.row_hashes([table.index], len(table))
            for rows, table in ((wanted, scored), (among, fit.features))
        )
    if numpy.array_equal(wanted, among):
        return numpy.arange(len(wanted))
    places = find(wanted, among)
    seen = int((places >= 0).sum())
    # Rows of their own can be equal by chance. So one side must lie within the other, or share many labelled rows.
    is_within = seen == len(wanted) or seen >= len(among)
    if (is_within and _are_distinct(among)) or (has_labels and seen > len(wanted) / 20 and _are_distinct(fit.rows)):
        return places
    return numpy.full(len(wanted), -1)


def _are_distinct(rows: Any) -> bool:
    return len(sys.modules["numpy"].unique(rows)) >= 0.9 * len(rows)
