"""A scikit-learn model that is scored on rows that it, or its preprocessing, was fitted on."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Callable

from ... import after_import
from .. import frames
from ..subjects import Call, Found
from ..watcher import Watcher

_KIND = "scored-on-training-rows"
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
_MOST_REMEMBERED, _MOST_CELLS, _MOST_HASHED, _FOLDS = 20, 20_000_000, 256, 5


@dataclass(eq=False)
class _Fit:
    estimator: Any
    features: Any
    target: Any
    # For preprocessing: the latest tables that it was given, each with what it made of it.
    outputs: list[tuple[Any, Any]] = field(default_factory=list)
    has_fair_score: bool = False
    # The cells in which it has been scored on its own rows.
    cells: set[str] = field(default_factory=set)

    @functools.cached_property
    def rows(self) -> Any:
        return _rows(self.features)

    @functools.cached_property
    def learns(self) -> bool:
        parts = [self.estimator, *self.estimator.get_params().values()]
        return any(word in type(part).__name__ for part in parts for word in _LEARNING)

    @property
    def width(self) -> int:
        return int(self.outputs[-1][1].shape[1]) if self.outputs else 0

    def note_output(self, features: Any, output: Any) -> None:
        if _is_table(output) and self.learns:
            self.outputs = [*self.outputs[-2:], (_kept(features), _kept(output))]

    def sources_of(self, table: Any) -> Any:
        """Return the place among its own features of the row that each of a table's was made of, or else None."""
        numpy = sys.modules["numpy"]
        given, made = (numpy.concatenate(list(map(_rows, side))) for side in zip(*self.outputs))
        if (found := _find(_rows(table), made)).min() < 0:
            return None
        places = _find(given[found], self.rows)
        return places if places.min() >= 0 else None


@dataclass
class _Prediction:
    fit: _Fit
    features: Any
    method: str
    values: Any = None


class _Models:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._fits: list[_Fit] = []
        self._predictions: list[_Prediction] = []
        # The lengths of the parts that `train_test_split` has made.
        self._split_lengths: set[int] = set()
        self._has_validated = False

    def watch(self, base: Any) -> None:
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

    def split(self, call: Call) -> Iterator[Found]:
        self._has_validated = True
        self._split_lengths.update(each.shape[0] if hasattr(each, "shape") else len(each) for each in call.result)
        yield from ()

    def measured(self, call: Call) -> Iterator[Found]:
        numpy = sys.modules["numpy"]
        name, given = list(call.given.items())[1]
        for prediction in reversed(self._predictions):
            # The probabilities of one class are the second column.
            for part in (..., (slice(None), -1))[: prediction.values.ndim]:
                if numpy.array_equal(prediction.values[part], given):
                    yield from self._check(prediction, lambda fair, part=part: call.again(**{name: fair[part]}))  # type: ignore[misc]
                    return

    def cross_validated(self, call: Call) -> Iterator[Found]:
        features, estimator = call.given["X"], call.given["estimator"]
        self._has_validated = True
        for step in self._fits if _is_table(features) else ():
            if step.width == features.shape[1] and (places := step.sources_of(features)) is not None:

                def other_result(step: _Fit = step, places: Any = places) -> Any:
                    return call.again(estimator=_pipeline(step.estimator, estimator), X=_cells(step.features)[places])

                yield _found_preprocessing(step, len(features), places[0], other_result)

    def _fitted(self, call: Call) -> Iterator[Found]:
        estimator, features, target = (*call.given.values(), None, None)[:3]
        target = call.given.get("y", None if isinstance(target, dict) else target)
        self._fits = [each for each in self._fits if each.estimator is not estimator][1 - _MOST_REMEMBERED :]
        if _is_table(features):
            self._fits.append(fit := _Fit(estimator, _kept(features), _kept(target)))
            fit.note_output(features, call.result)
            while len(self._fits) > 3 and sum(each.features.size for each in self._fits) > _MOST_CELLS:
                del self._fits[0]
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
        prediction = _Prediction(fit, _kept(features), call.function.original.__name__, call.result)
        # A score may be computed by hand. A part of a split is predicted for that. So are its own rows, by a model
        # that can learn them by heart, unless it has been validated in another way.
        is_flexible = type(fit.estimator).__module__.startswith(_FLEXIBLE) and not self._has_validated
        if len(features) in self._split_lengths or (is_flexible and len(features) == len(fit.features)):
            yield from self._check(prediction, lambda fair: fair)
        else:
            self._predictions = [each for each in self._predictions if each.fit in self._fits][-_MOST_REMEMBERED:]
            self._predictions.append(prediction)

    def _scored(self, call: Call) -> Iterator[Found]:
        def score(fair: Any) -> Any:
            metrics = importlib.import_module("sklearn.metrics")
            is_classifier = sys.modules["sklearn.base"].is_classifier(call.given["self"])
            measure = metrics.accuracy_score if is_classifier else metrics.r2_score
            return measure(call.given["y"], fair, sample_weight=call.given.get("sample_weight"))

        fit, features = self._fit_and_features(call)
        if fit and call.given.get("y") is not None:
            yield from self._check(_Prediction(fit, features, "predict"), score)

    def _fit_and_features(self, call: Call) -> tuple[_Fit | None, Any]:
        estimator, features = (*call.given.values(), None)[:2]
        fit = next((each for each in self._fits if each.estimator is estimator), None)
        return (fit if _is_table(features) else None), features

    def _check(self, prediction: _Prediction, score: Callable[[Any], Any]) -> Iterator[Found]:
        """`score` gives what the call would return for other predictions."""
        fit, name = prediction.fit, type(prediction.fit.estimator).__name__
        if fit.target is None:
            return
        places = _places_among(prediction.features, fit)
        if not (seen := int((places >= 0).sum())):
            # A score on the training rows, beside one on others, is given for comparison.
            fit.has_fair_score = True
            for cell in fit.cells:
                self._watcher.withdraw(cell, _KIND, name)
            yield from self._check_preprocessing(prediction, score)
        elif not fit.has_fair_score and not self._describes(fit, seen):
            fit.cells.add(str(self._watcher.cell))
            yield Found(
                _KIND,
                name,
                [],
                f"The {name} is tried on {len(places):,} rows, of which it was fitted on {seen:,}.",
                {"rows": len(places), "fitted": seen},
                f"row {places[places >= 0][0] + 1} of those that it was fitted on",
                "With each row predicted by a fit without it",
                lambda: score(_out_of_fold(prediction, places)),
            )

    def _describes(self, fit: _Fit, seen: int) -> bool:
        """Return whether it is a plain regression on all rows, whose R² is by custom that of those rows."""
        rows, terms = fit.features.shape
        is_plain = type(fit.estimator).__name__ == "LinearRegression" and rows >= 10 * terms
        return is_plain and seen == rows and not self._has_validated

    def _check_preprocessing(self, prediction: _Prediction, score: Callable[[Any], Any]) -> Iterator[Found]:
        tables = prediction.fit.features, prediction.features
        for step in self._fits:
            if not step.outputs or len(step.features) < sum(map(len, tables)):
                continue
            if (columns := _columns_made_by(step, prediction.features)) is not None:
                trained, scored = (step.sources_of(_cells(table)[:, columns]) for table in tables)
                if trained is not None and scored is not None:
                    refit = functools.partial(_refitted, step, prediction, columns, trained, scored)
                    yield _found_preprocessing(step, len(scored), scored[0], lambda refit=refit: score(refit()))  # type: ignore[misc]


def install(watcher: Watcher) -> None:
    models = _Models(watcher)
    after_import.register("sklearn.base", models.watch)
    for name in _METRICS.split():
        watcher.on_call(f"sklearn.metrics:{name}", models.measured)
    watcher.on_call("sklearn.model_selection:train_test_split", models.split, every_call=True)
    for name in ("cross_val_score", "cross_validate", "cross_val_predict"):
        watcher.on_call(f"sklearn.model_selection:{name}", models.cross_validated)


def _found_preprocessing(step: _Fit, rows: int, place: int, other_result: Callable[[], Any]) -> Found:
    name = type(step.estimator).__name__
    return Found(
        "preprocessed-with-test-rows",
        name,
        [],
        f"A model is scored on {rows:,} rows that its {name} was fitted on.",
        {"rows": rows, "fitted": rows},
        f"row {place + 1} of those that the {name} was fitted on",
        f"With the {name} fitted on the training rows alone",
        other_result,
    )


def _descendants(kind: Any) -> list[type]:
    return [kind, *(each for child in kind.__subclasses__() for each in _descendants(child))]


def _is_table(value: Any) -> bool:
    return frames.is_frame(value) or (type(value) is sys.modules["numpy"].ndarray and value.ndim == 2)


def _kept(table: Any) -> Any:
    """Return a table to remember. pandas warns of a write to a slice only while the sliced object lives."""
    return table.copy(deep=False) if frames.is_frame(table) else table


def _cells(table: Any) -> Any:
    return table.iloc if frames.is_frame(table) else table


def _rows(table: Any) -> Any:
    """Return a hash of each row's values."""
    return frames.row_hashes((_cells(table)[:, place] for place in range(table.shape[1])[:_MOST_HASHED]), len(table))


def _find(wanted: Any, among: Any) -> Any:
    """Return a place of each wanted hash among the others, or -1."""
    order, turn = among.argsort(), wanted.argsort()
    places = sys.modules["numpy"].empty(len(wanted), "int64")
    # A search for sorted values is many times faster.
    places[turn] = order[among[order].searchsorted(wanted[turn]).clip(max=len(among) - 1)]
    return sys.modules["numpy"].where(among[places] == wanted, places, -1)


def _places_among(scored: Any, fit: _Fit) -> Any:
    """Return the place of each scored row among the fitted ones, or -1 if it is not one of them."""
    numpy, wanted, among = sys.modules["numpy"], _rows(scored), fit.rows
    has_labels = frames.is_frame(scored) and frames.is_frame(fit.features)
    if has_labels:
        wanted, among = (
            rows + frames.row_hashes([table.index], len(table))
            for rows, table in ((wanted, scored), (among, fit.features))
        )
    if numpy.array_equal(wanted, among):
        return numpy.arange(len(wanted))
    places = _find(wanted, among)
    seen = int((places >= 0).sum())
    # Rows of their own can be equal by chance. So one side must lie within the other, or share many labelled rows.
    is_within = seen == len(wanted) or seen >= len(among)
    if (is_within and _are_distinct(among)) or (has_labels and seen > len(wanted) / 20 and _are_distinct(fit.rows)):
        return places
    return numpy.full(len(wanted), -1)


def _are_distinct(rows: Any) -> bool:
    return len(sys.modules["numpy"].unique(rows)) >= 0.9 * len(rows)


def _columns_made_by(step: _Fit, features: Any) -> list[int] | None:
    """Return the places of the features that may be a step's output: those named as its input, or else all."""
    width = step.width
    if frames.is_frame(features) and frames.is_frame(step.features) and step.features.shape[1] == width:
        places = features.columns.get_indexer_for(step.features.columns)
        if len(places) == width and places.min() >= 0:
            return list(places)
    return list(range(width)) if features.shape[1] == width else None


def _out_of_fold(prediction: _Prediction, places: Any) -> Any:
    fit, selection = prediction.fit, importlib.import_module("sklearn.model_selection")
    folds = selection.KFold(_FOLDS, shuffle=True, random_state=0)
    fair = selection.cross_val_predict(fit.estimator, fit.features, fit.target, cv=folds, method=prediction.method)
    values = getattr(fit.estimator, prediction.method)(prediction.features)
    values[places >= 0] = fair[places[places >= 0]]
    return values


def _pipeline(*steps: Any) -> Any:
    return importlib.import_module("sklearn.pipeline").make_pipeline(*map(sys.modules["sklearn.base"].clone, steps))


def _refitted(step: _Fit, prediction: _Prediction, columns: list[int], trained: Any, scored: Any) -> Any:
    """Return the predictions with the step fitted on the rows at the places `trained` alone."""
    fit, raw, clone = prediction.fit, _cells(step.features), sys.modules["sklearn.base"].clone
    transformer = clone(step.estimator).fit(raw[trained], fit.target)

    def remade(features: Any, places: Any) -> Any:
        output = transformer.transform(raw[places])
        if len(columns) == features.shape[1]:
            return output
        features = features.copy()
        features[features.columns[columns]] = sys.modules["numpy"].asarray(output)
        return features

    model = clone(fit.estimator).fit(remade(fit.features, trained), fit.target)
    return getattr(model, prediction.method)(remade(prediction.features, scored))
