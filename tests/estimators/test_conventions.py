"""What every estimator of matrices has to do."""

import inspect
import pickle

import jax
import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_clusterer
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks, get_tags
from support import assert_close, base_stack, congruent, null_space_map

from spdjax import densities, estimators, idlsc, spdsl
from spdjax.estimators import IDLSC, SPDSL, CodeSVC, HistogramIDLSC

X, Y = base_stack()
NAMES = np.array(["rest", "move"])[Y]
ESTIMATORS = [
    SPDSL(2),
    IDLSC(4),
    CodeSVC(IDLSC(4)),
    estimators.KNeighborsClassifier(3, "lem"),
    estimators.NearestMeanClassifier("lem"),
    estimators.KMeans(2, "lem"),
    estimators.TangentSpace("lem"),
    estimators.Recenter("lem"),
]
each = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


def apply(estimator, x):
    names = ("predict_proba", "decision_function", "transform")
    return next(getattr(estimator, name) for name in names if hasattr(estimator, name))(x)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, HistogramIDLSC()], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
    ],
)
def test_scikit_learns_checks_of_the_interface(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    ("estimator", "method"), [(SPDSL, spdsl), (IDLSC, idlsc), (HistogramIDLSC, densities)]
)
def test_parameters_are_the_fits_options_with_the_same_defaults(estimator, method):
    options = {
        {"dim": "n_components", "seed": "random_state"}.get(name, name): parameter.default
        for function in (method.learn._start, method.fit)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is not parameter.empty and name not in ("weights", "mesh")
    }
    assert options.items() <= estimator().get_params().items()


def test_tags():
    assert [type(e).__name__ for e in ESTIMATORS if is_clusterer(e)] == ["KMeans"]
    assert [is_classifier(e) for e in ESTIMATORS] == [0, 0, 1, 1, 1, 0, 0, 0]
    assert [get_tags(e).target_tags.required for e in ESTIMATORS] == [1, 0, 1, 1, 1, 0, 0, 0]
    assert all(get_tags(e).input_tags.three_d_array for e in ESTIMATORS)
    assert not get_tags(CodeSVC(HistogramIDLSC())).input_tags.three_d_array


@each
def test_pickles_with_numpy_state(estimator):
    fitted = clone(estimator).fit(X, NAMES)
    assert not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(vars(fitted)))
    result = apply(pickle.loads(pickle.dumps(fitted)), X)
    assert type(result) is np.ndarray and result.dtype == np.float64
    np.testing.assert_array_equal(result, apply(fitted, X))


@each
def test_containers_give_the_clean_arrays_result(estimator):
    expected = apply(clone(estimator).fit(X, NAMES), X)
    for x, y in ((list(X), NAMES.tolist()), (np.moveaxis(X, 0, -1), NAMES[:, None])):
        fitted = clone(estimator).fit(x, y)
        assert_close(apply(fitted, x), expected, 1e-9)
        if is_classifier(fitted):
            assert fitted.classes_.tolist() == ["move", "rest"]
            assert fitted.score(x, y) == 1


@each
def test_bad_matrices_are_named_at_fit_and_afterwards(estimator):
    with pytest.raises(NotFittedError):
        apply(estimator, X)
    fitted = clone(estimator).fit(X, Y)
    for fault, cause in ((np.nan, "NaN"), (-X[7], "indefinite"), (np.ones((8, 8)), "singular")):
        bad = X.copy()
        bad[7] = fault
        with pytest.raises(ValueError, match=f"index 7 of x is {cause}"):
            clone(estimator).fit(bad, Y)
        with pytest.raises(ValueError, match=f"index 7 of x is {cause}"):
            apply(fitted, bad)
    with pytest.raises(ValueError, match="7 x 7 matrices, but 8 x 8"):
        apply(fitted, X[:, :7, :7])


@each
def test_average_referenced_data_is_fitted_in_its_range(estimator):
    x = congruent(null_space_map("average"), X)
    fitted = clone(estimator).fit(x, Y)
    assert np.isfinite(apply(fitted, x)).all()
    if is_classifier(fitted):
        assert fitted.score(x, Y) == 1
    if isinstance(fitted, estimators.TangentSpace):
        assert_close(fitted.inverse_transform(fitted.transform(x)), x, 1e-10)
    for name in {"means_", "cluster_centers_"} & vars(fitted).keys():
        if not isinstance(centers := getattr(fitted, name), dict):
            assert centers.shape == (2, 8, 8) and np.abs(centers.sum(2)).max() < 1e-10


@pytest.mark.parametrize("estimator", ESTIMATORS[:-1], ids=lambda e: type(e).__name__)
def test_samples_of_weight_zero_are_ignored(estimator):
    x, y = np.concatenate([X, np.full((2, 8, 8), np.nan)]), np.append(Y, [5, 5])
    padded = clone(estimator).fit(x, y, sample_weight=np.arange(22) < 20)
    assert_close(apply(padded, X), apply(clone(estimator).fit(X, Y), X), 1e-6)
