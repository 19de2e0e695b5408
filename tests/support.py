"""Makers of data and plain oracles that several test modules share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import scipy.linalg

METRICS = ("aim", "stein", "jeffreys", "lem", "euclidean")
INVARIANT_METRICS = METRICS[:3]
#: Volts, tesla a metre and tesla, interleaved as in a joint EEG and MEG recording.
UNITS = np.array([1e-11, 1e-5, 1e-13, 1e-13, 1e-5, 1e-11, 1e-5, 1e-13])


def base_stack(seed=0, count=20, n=8, samples=100):
    """Sample covariances of noise and their two classes, with channel 0 doubled in class 1."""
    signals = np.random.default_rng(seed).standard_normal((count, n, samples))
    labels = np.arange(count) % 2
    signals[labels == 1, 0] *= 2
    return signals @ signals.mT / samples, labels


def rotation(rng, n):
    return np.linalg.qr(rng.standard_normal((n, n)))[0]


def symmetric(rng, *shape):
    noise = rng.standard_normal((*shape, shape[-1]))
    return (noise + noise.mT) / 2


def congruent(a, x):
    y = a @ x @ a.mT
    return (y + y.mT) / 2


def with_spectrum(rng, values, count=20):
    """Random rotations of diag(values)."""
    return np.stack([congruent(rotation(rng, len(values)), np.diag(values)) for _ in range(count)])


def in_units(x, units=UNITS):
    return x * np.outer(units, units)


def null_space_map(kind, n=8):
    """A channel map of rank n - 1: "average" reference, an "interpolated" or a "flat" channel."""
    if kind == "average":
        return np.eye(n) - 1 / n
    mapping = np.eye(n)
    mapping[3] = {"interpolated": (mapping[2] + mapping[4]) / 2, "flat": 0}[kind]
    return mapping


def spectral(function, x):
    values, vectors = np.linalg.eigh(x)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def squared_distance(a, b, metric):
    """The definitions, one pair at a time."""
    if metric == "euclidean":
        return np.sum((a - b) ** 2)
    if metric == "lem":
        return np.sum((spectral(np.log, a) - spectral(np.log, b)) ** 2)
    logs = np.log(scipy.linalg.eigvalsh(a, b))
    if metric == "aim":
        return np.sum(logs**2)
    half = np.sinh(logs / 2) ** 2
    return np.sum(half if metric == "jeffreys" else np.log1p(half) / 2)


def squared_distances(x, y, metric):
    return np.array([[squared_distance(a, b, metric) for b in y] for a in x])


def kl_center(x, weights):
    """The solution of M B M = A."""
    weights = weights / weights.sum()
    a, b = np.tensordot(weights, x, 1), np.tensordot(weights, np.linalg.inv(x), 1)
    root = spectral(np.sqrt, b)
    return congruent(np.linalg.inv(root), spectral(np.sqrt, root @ a @ root))


def slope(function, step=1e-4):
    """The derivative at 0 of a function of one number, by a fourth-order central difference."""
    near, far = (function(h) - function(-h) for h in (step, 2 * step))
    return (8 * near - far) / (12 * step)


def assert_close(actual, expected, tolerance):
    """Equal in shape, and to within `tolerance` of the largest expected entry."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    error = np.abs(actual - expected).max()
    assert error <= tolerance * np.abs(expected).max(), f"{error=:g} of {np.abs(expected).max():g}"


def start_python(code, *arguments):
    """A fresh interpreter that can import this module. Its output is piped."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path},
        stdout=subprocess.PIPE,
        text=True,
    )
