"""The iDLSC paper's classifier: a ν-SVM on sparse codes."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.svm import NuSVC
from sklearn.utils import Tags, get_tags

from spdjax import boundary
from spdjax.classify import FEATURES, Balance, SupportVectors, code_features, joined
from spdjax.estimators.base import ScoringClassifier, as_weights
from spdjax.estimators.coding import IDLSC, Coder


class CodeSVC(ScoringClassifier, BaseEstimator):
    """Learn a dictionary, and classify the codes with scikit-learn's `NuSVC`.

    Args:
        coder: An unfitted `IDLSC` or `HistogramIDLSC`, by default `IDLSC()`.
        nu: At most this share of the samples lie inside the margin. It is lowered to what the
            most unequal pair of classes allows.
        gamma: The kernel is exp(-gamma d² / v), where v is the features' total variance.
        features: "embed", which knows the atoms' geometry, "sqrt" for the square roots of the
            codes, or "both", with the first whitened within the classes.

    Attributes:
        model_: The coder's model with the SVM as its `classifier`, which `spdjax.save` stores.
        coder_: The fitted coder.
        nu_: The ν that was used.
    """

    def __init__(
        self, coder: Any = None, *, nu: float = 0.2, gamma: float = 1.0, features: str = "both"
    ):
        self.coder = coder
        self.nu = nu
        self.gamma = gamma
        self.features = features

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the dictionary, which does not see the labels, and then the SVM."""
        nu = boundary.check_number(self.nu, "nu", 0, 1, above=True)
        gamma = boundary.check_number(self.gamma, "gamma", 0, above=True)
        boundary.check_choice(self.features, "features", FEATURES)
        coder = clone(self._coder())
        x = coder._samples(X)
        weights = as_weights(sample_weight, len(x))
        codes, classes = boundary.encode_labels(y, len(x), weights=weights)
        model = coder.fit(x, sample_weight=weights).model_
        if not weights.all():
            x, codes, weights = (array[weights > 0] for array in (x, codes, weights))
        parts, balance = code_features(model, x, self.features), None
        if self.features == "both":
            balance = fit_balance(parts[0], codes, weights, _variance(parts[1], weights))
        svm = fit_svm(joined(parts, balance), codes, weights, nu, gamma)
        # scikit-learn turns LIBSVM's signs round when there are two classes.
        sign = -1 if len(svm.classes_) == 2 else 1
        classifier = SupportVectors(
            vectors=svm.support_vectors_,
            counts=svm.n_support_,
            coefficients=sign * svm.dual_coef_,
            intercepts=sign * svm.intercept_,
            gamma=np.float64(svm.gamma),
            features=self.features,
            classes=classes or (),
            balance=balance,
        )
        self.model_ = dataclasses.replace(model, classifier=classifier)
        self.coder_, self.nu_ = coder, svm.nu
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores (N, classes), highest for the prediction; for two classes, (N,), signed."""
        scores = self._scores(X)
        return scores[:, 1] if scores.shape[1] == 2 else scores

    def _coder(self) -> Any:
        if not isinstance(self.coder, Coder | None):
            raise ValueError(f"coder must be an IDLSC or a HistogramIDLSC; got {self.coder!r}.")
        return IDLSC() if self.coder is None else self.coder

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._coder()).input_tags
        return tags


def fit_svm(
    vectors: np.ndarray, codes: np.ndarray, weights: np.ndarray, nu: float, gamma: float
) -> NuSVC:
    """A `NuSVC` with a feasible ν, and with `gamma` relative to the vectors' total variance."""
    weights = weights / weights.mean()
    sizes = np.bincount(codes, weights)
    # At the limit itself a class has no free support vector, and the intercept is infinite.
    nu = min(nu, 0.9 * 2 * sizes.min() / (sizes.min() + sizes.max()))
    if not np.ptp(vectors, axis=0).any():
        raise ValueError("Every sample has the same code, so there is nothing to classify by.")
    return NuSVC(nu=nu, gamma=gamma / _variance(vectors, weights)).fit(vectors, codes, weights)


def fit_balance(
    vectors: np.ndarray, codes: np.ndarray, weights: np.ndarray, variance: float = 1.0
) -> Balance:
    """Whiten the vectors within their classes, and give them this total `variance`.

    The covariance is shrunk as if each dimension added one sample that favours no direction.
    """
    members = (codes == np.unique(codes)[:, None]) * weights
    means = members @ vectors / members.sum(1, keepdims=True)
    residuals = (vectors - means[members.argmax(0)]) * np.sqrt(weights)[:, None]
    _, spreads, directions = np.linalg.svd(residuals, full_matrices=False)
    ratios = (len(vectors) - len(means)) * spreads**2 / (np.sum(spreads**2) or 1)
    damping = Balance(directions * np.sqrt(1 - (1 + ratios) ** -0.5)[:, None], np.float64(1))
    scale = np.sqrt(variance / (_variance(damping.apply(vectors), weights) or 1))
    return Balance(damping.directions, scale)


def _variance(vectors: np.ndarray, weights: np.ndarray) -> float:
    centered = vectors - np.average(vectors, 0, weights)
    return np.average((centered**2).sum(1), weights=weights)
