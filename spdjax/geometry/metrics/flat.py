"""Metrics that are Euclidean after a map of each matrix: the identity, or the logarithm."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from spdjax.geometry.means import group_sum
from spdjax.geometry.metric import Groups, Means, Metric, cancels
from spdjax.linalg.cholesky import Factored
from spdjax.linalg.functions import expm, logm
from spdjax.linalg.products import einsum, vectorize


def _from_differences(a: Array, b: Array) -> Array:
    return jnp.sum((a - b) ** 2, -1)


def _from_products(a: Array, b: Array, unroll: bool = False) -> tuple[Array, Array]:
    if a.shape == b.shape:  # no vector is used twice, so products would save nothing
        return _from_differences(a, b), jnp.zeros(a.shape[:-1], bool)
    # Centring keeps the norms, and so the cancellation, as small as the data's spread.
    center = lax.stop_gradient(jnp.nan_to_num(a.reshape(-1, a.shape[-1])[:8]).mean(0))
    a, b = a - center, b - center
    norms = jnp.sum(a * a, -1) + jnp.sum(b * b, -1)
    values = norms - 2 * einsum("...d,...d->...", a, b)
    return values, cancels(values, norms)


def _flat_metric(
    name: str, forward: Callable[[Factored, bool], Array], back: Callable[[Array], Array]
) -> Metric:
    def mean(x: Factored, groups: Groups, *_: Any) -> Means:
        matrices = back(group_sum(forward(x, True), groups))
        return Means(matrices, jnp.zeros(groups.size, matrices.dtype))

    return Metric(
        name=name,
        features=lambda x, graded: vectorize(forward(x, graded)),
        fast=_from_products,
        exact=_from_differences,
        smooth=lambda a, b, _: _from_products(a, b)[0],
        mean=mean,
        affine_invariant=False,
        is_product=True,
        scales=name == "euclidean",
    )


LEM = _flat_metric("lem", logm, expm)
EUCLIDEAN = _flat_metric("euclidean", lambda x, _: x.matrix, lambda x: x)
