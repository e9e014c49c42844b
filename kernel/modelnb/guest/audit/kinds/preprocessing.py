"""A scikit-learn model that is scored on rows that its scaler, imputer or selector was fitted on."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterator
from typing import Any, Callable

from .. import frames
from ..models import Fit, Models, Prediction, Score, cells_of, is_table, models_of
from ..subjects import Call, Found
from ..watcher import Watcher


def install(watcher: Watcher) -> None:
    models = models_of(watcher)

    def check_score(prediction: Prediction, score: Score) -> Iterator[Found]:
        if prediction.places.max() < 0:
            yield from _check_score(models, prediction, score)

    def check_folds(call: Call, reading: Callable[..., Any] = _in_each_fold) -> Iterator[Found]:
        features = call.given["X"]
        for step in models.fits if is_table(features) else ():
            if step.width == features.shape[1] and (places := step.sources_of(features)) is not None:
                yield _found(step, places, functools.partial(reading, call, step, places))

    def check_search(call: Call) -> Iterator[Found]:
        if hasattr(call.result, "best_score_"):
            yield from check_folds(call, _with_fair_best_score)

    # All searches inherit this method.
    watcher.on_call("sklearn.model_selection:GridSearchCV.fit", check_search, every_call=True)
    models.score_checks.append(check_score)
    models.on_cross_validation(check_folds)


def _check_score(models: Models, prediction: Prediction, score: Score) -> Iterator[Found]:
    trained, scored = prediction.fit.features, prediction.features
    for step in models.fits:
        # It was fitted on all rows, or else once more on those to be scored.
        is_for_all = len(step.features) >= len(trained) + len(scored)
        if not step.outputs or not (is_for_all or len(step.features) == len(scored)):
            continue
        columns = _columns_made_by(step, scored)
        if columns is None or (places := step.sources_of(cells_of(scored)[:, columns])) is None:
            continue
        twins = [each for each in models.fits if type(each.estimator) is type(step.estimator) and each is not step]
        for first in [step] if is_for_all else [each for each in twins if each.width == step.width]:
            if (sources := first.sources_of(cells_of(trained)[:, columns])) is not None:
                inputs = (first.features, sources), (step.features, places)
                refit = functools.partial(_refitted, step, prediction, columns, inputs)
                yield _found(step, places, lambda refit=refit: score(refit()))  # type: ignore[misc]
                break


def _found(step: Fit, places: Any, other_result: Callable[[], Any]) -> Found:
    name, rows = type(step.estimator).__name__, len(places)
    return Found(
        "preprocessed-with-test-rows",
        name,
        [],
        f"A model is scored on {rows:,} rows that its {name} was fitted on.",
        {"rows": rows, "fitted": rows},
        f"row {places[0] + 1} of those that the {name} was fitted on",
        f"With the {name} fitted on the training rows alone",
        other_result,
    )


def _columns_made_by(step: Fit, features: Any) -> list[int] | None:
    """Return the places of the features that may be a step's output: those named as its input, or else all."""
    width = step.width
    if frames.is_frame(features) and frames.is_frame(step.features) and step.features.shape[1] == width:
        places = features.columns.get_indexer_for(step.features.columns)
        if len(places) == width and places.min() >= 0:
            return list(places)
    return list(range(width)) if features.shape[1] == width else None


def _in_each_fold(call: Call, step: Fit, places: Any) -> Any:
    return call.again(estimator=_after(step, call.given["estimator"]), X=cells_of(step.features)[places])


def _with_fair_best_score(call: Call, step: Fit, places: Any) -> Any:
    """Return a search whose best score is that with the step fitted in each fold. The model that it chose stays."""
    search = call.result
    best = sys.modules["sklearn.base"].clone(search.estimator).set_params(**search.best_params_)
    scores = sys.modules["sklearn.model_selection"].cross_val_score(
        _after(step, best),
        cells_of(step.features)[places],
        call.given.get("y"),
        groups=call.given.get("params", {}).get("groups"),
        cv=search.cv,
        scoring=search.scorer_[search.refit] if search.multimetric_ else search.scorer_,
    )
    search.best_score_ = search.cv_results_["mean_test_score"][search.best_index_] = scores.mean()
    return search


def _after(step: Fit, model: Any) -> Any:
    steps = map(sys.modules["sklearn.base"].clone, (step.estimator, model))
    return importlib.import_module("sklearn.pipeline").make_pipeline(*steps)


def _refitted(step: Fit, prediction: Prediction, columns: list[int], inputs: Any) -> Any:
    """Return the predictions with the step fitted on the training rows alone.

    `inputs` has a table and the places in it, for the rows that became the trained ones and the scored ones.
    """
    fit, clone = prediction.fit, sys.modules["sklearn.base"].clone
    trained, scored = (cells_of(table)[places] for table, places in inputs)
    transformer = clone(step.estimator).fit(trained, fit.target)

    def remade(features: Any, rows: Any) -> Any:
        output = transformer.transform(rows)
        if len(columns) == features.shape[1]:
            return output
        features = features.copy()
        features[features.columns[columns]] = sys.modules["numpy"].asarray(output)
        return features

    model = clone(fit.estimator).fit(remade(fit.features, trained), fit.target)
    return getattr(model, prediction.method)(remade(prediction.features, scored))
