"""The methods of SPDSL's tables. Each reduction is followed by 1-NN under its own metric."""

import functools
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin

import spdjax
from experiments.papers.storage import Result, cpu_timed
from experiments.papers.trial import Method, Settings, Trial
from spdjax import baselines, spdsl

METRICS = {"aim": "AIM", "stein": "Stein", "lem": "LEM"}


def _charged(result: Result, seconds: float) -> Result:
    return result | {"seconds": result["seconds"] + seconds}


def _squared_distances(trial: Trial, metric: str) -> tuple[float, np.ndarray]:
    return trial.shared(metric, lambda: spdjax.pairwise_distance(trial.x, None, metric, True))


def _unreduced(trial: Trial, start: Settings, grid: dict) -> Result:
    seconds, squared = _squared_distances(trial, start["metric"])

    def predict(_: Settings, fit: np.ndarray, held: np.ndarray) -> np.ndarray:
        return trial.labels[fit][squared[np.ix_(held, fit)].argmin(1)]

    return _charged(trial.evaluate(predict, start, grid), seconds)


def _kernel_method(kind: Any, pairs: str, trial: Trial, start: Settings, grid: dict) -> Result:
    # Each entry depends on its own pair alone, so all splits and settings share the matrix.
    if pairs in METRICS:
        seconds, matrix = _squared_distances(trial, pairs)
    else:
        seconds, matrix = trial.shared(pairs, lambda: kind(**start).pairwise(trial.x))

    def predict(settings: Settings, fit: np.ndarray, held: np.ndarray) -> np.ndarray:
        classifier = kind(**settings).fit(matrix[np.ix_(fit, fit)], trial.labels[fit])
        return classifier.predict(matrix[np.ix_(held, fit)])

    return _charged(trial.evaluate(predict, start, grid), seconds)


def _leml(trial: Trial, start: Settings, grid: dict) -> Result:
    def predict(settings: Settings, fit: np.ndarray, held: np.ndarray) -> np.ndarray:
        settings = dict(settings)
        settings["n_components"] = trial.size if settings.pop("reduce") else None
        leml = baselines.LEML(**settings).fit(trial.x[fit], trial.labels[fit])
        nearest = pairwise_distances_argmin(*(leml.transform(trial.x[i]) for i in (held, fit)))
        return trial.labels[fit][nearest]

    return trial.evaluate(predict, start, grid)


def nearest_after(
    model: spdsl.Model, trial: Trial, fit: np.ndarray, held: np.ndarray
) -> np.ndarray:
    z = spdsl.transform(model, trial.x)
    found = spdjax.nearest_neighbors(z[held], z[fit], 1, model.metric)
    return trial.labels[fit][found.indices[:, 0]]


def _reduction(trial: Trial, start: Settings, grid: dict) -> Result:
    x, labels = trial.x[trial.train], trial.labels[trial.train]

    def predict(settings: Settings, fit: np.ndarray, held: np.ndarray) -> np.ndarray:
        # A fold's held-out samples get weight zero, so every fit shares one compilation.
        weights = np.isin(trial.train, fit).astype(x.dtype)
        settings = settings | {"weights": weights, "seed": trial.seed, "progress": False}
        model = spdsl.fit(x, labels, trial.size, **settings)
        return nearest_after(model, trial, fit, held)

    return trial.evaluate(predict, start, grid)


def tangent_vectors(trial: Trial) -> np.ndarray:
    """All the matrices as tangent vectors at the training mean."""
    return spdjax.to_tangent(trial.x, spdjax.mean(trial.x[trial.train])).astype(np.float64)


def _tangent_logistic(trial: Trial, start: Settings, grid: dict) -> Result:
    seconds, vectors = cpu_timed(lambda: tangent_vectors(trial))
    # The weights lie in the span of the training vectors, so nothing is lost.
    vectors = vectors @ np.linalg.qr(vectors[trial.train].T)[0]

    def predict(settings: Settings, fit: np.ndarray, held: np.ndarray) -> np.ndarray:
        # Larger vectors need smaller weights, so `gain` squared is the inverse of the penalty.
        scaled = settings["gain"] * vectors
        classifier = LogisticRegression(max_iter=1000).fit(scaled[fit], trial.labels[fit])
        return classifier.predict(scaled[held])

    return _charged(trial.evaluate(predict, start, grid), seconds)


def _on_pairs(title: str, estimator: Any, pairs: str) -> Method:
    run = functools.partial(_kernel_method, type(estimator), pairs)
    return Method(title, run, estimator.get_params() | {"precomputed": True}, estimator.param_grid)


def _reductions(name: str, title: str, metrics: Any, grid: dict, **settings: Any) -> dict:
    return {
        f"{name}_{metric}": Method(
            title.format(METRICS[metric]), _reduction, {"metric": metric, **settings}, grid
        )
        for metric in metrics
    }


_LEML_GRID: dict[str, Any] = baselines.LEML.param_grid
_GRAPHS: dict[str, Any] = baselines.SPDML.param_grid
_PAPER = {"preset": "paper", "within": None, "between": 3}
_EMBEDDING = _PAPER | {"objective": "embedding"}

METHODS = {
    **{m: Method(f"{title}, 1-NN", _unreduced, {"metric": m}, {}) for m, title in METRICS.items()},
    "cdl": _on_pairs("CDL", baselines.CDL(), "log_products"),
    "rsr": _on_pairs("RSR", baselines.RSR(), "stein"),
    "lek_polynomial": _on_pairs("LEK, polynomial", baselines.LEK("polynomial"), "log_cosines"),
    "lek_exponential": _on_pairs("LEK, exponential", baselines.LEK("exponential"), "log_cosines"),
    "lek_gaussian": _on_pairs("LEK, Gaussian", baselines.LEK("gaussian"), "lem"),
    "leml": Method(
        "LEML",
        _leml,
        baselines.LEML().get_params() | {"reduce": True},
        {"reduce": [True, False], **_LEML_GRID},
    ),
    **_reductions(
        "spdml", "SPDML-{}", ("aim", "stein"), _GRAPHS, **_EMBEDDING, manifold="grassmann"
    ),
    **_reductions("star", "SPDSL-{}\\*", METRICS, _GRAPHS, **_EMBEDDING),
    **_reductions("paper", "SPDSL-{}, paper", METRICS, {"between": _GRAPHS["between"]}, **_PAPER),
    **_reductions("default", "SPDSL-{}, default", METRICS, {}),
    "tangent": Method(
        "Tangent + logistic", _tangent_logistic, {"gain": 1.0}, {"gain": [0.1, 1.0, 10.0]}
    ),
}
