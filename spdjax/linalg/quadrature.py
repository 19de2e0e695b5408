"""The sum of squared log-eigenvalues of a tridiagonal matrix, without its eigenvalues.

With a = 1 / (1 + e^u), log²(l) is the integral over all real u of

    log(1 + a (l - 1)) + log(1 + (1 - a)(l - 1)) - log(l).

Summed over the eigenvalues of T, each term is a determinant of I + a (T - I): an O(n) recurrence.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from spdjax.linalg.products import einsum

# Pivots multiplied before a logarithm is taken: few enough that the product cannot overflow.
_GROUP = 8


@functools.cache
def _rule(single: bool) -> tuple[np.ndarray, np.ndarray]:
    """Nodes `a` and their weights. The first node is 1, which gives the log-determinant."""
    # Rounding in T spoils its small eigenvalues beyond this spread about 1 anyway.
    spread, step, tail_nodes = (200.0, 1.1, 2) if single else (2e4, 0.7, 4)
    u = (np.arange(200) + 0.5) * step
    q = 0.25 / np.cosh(u / 2) ** 2  # a (1 - a): the integrand is log(1 + q (l - 1)² / l)
    head = u < np.log(spread) + 1
    # Far out the integrand over q is nearly a polynomial in q, so a Gauss rule for the discrete
    # measure of all the remaining trapezoid nodes replaces them.
    tail = q[~head] / q[~head][0]
    basis = np.linalg.qr(np.sqrt(tail)[:, None] * np.vander(tail, tail_nodes, increasing=True))[0]
    roots, vectors = np.linalg.eigh(basis.T @ (tail[:, None] * basis))
    q = np.concatenate([q[head], roots * q[~head][0]])
    weights = 2 * step * np.concatenate([np.ones(head.sum()), vectors[0] ** 2 * tail.sum() / roots])
    small = 2 * q / (1 + np.sqrt(1 - 4 * q))
    # These two have no weight. They meet a negative pivot if an eigenvalue is outside the spread.
    guards = [1 / (1 - 1 / spread), -1 / (spread - 1)]
    return (
        np.concatenate([[1.0], small, 1 - small, guards]),
        np.concatenate([[-weights.sum()], weights, weights, [0.0, 0.0]]),
    )


def log_moments(diagonal: Array, coupling: Array) -> tuple[Array, Array]:
    """Σ log(l) and Σ log²(l) for batch-last tridiagonal matrices with squared off-diagonals.

    The second is NaN where the eigenvalues are spread too far from 1 for the rule.
    """
    n, lanes = diagonal.shape
    nodes, weights = (jnp.asarray(v, diagonal.dtype) for v in _rule(diagonal.dtype == jnp.float32))
    a = nodes[:, None]
    groups = -(-n // _GROUP)
    size = -(-n // groups)
    padding = groups * size - n
    offsets = jnp.pad(diagonal - 1, ((0, padding), (0, 0))).reshape(groups, size, lanes)
    couplings = jnp.pad(coupling, ((1, padding), (0, 0))).reshape(groups, size, lanes)

    def advance(state: tuple[Array, Array], rows: tuple[Array, Array]) -> tuple[tuple, None]:
        pivot, total = state
        product = jnp.ones_like(pivot)
        for offset, coupling in zip(*rows, strict=True):
            pivot = 1 + a * offset - a * a * coupling / pivot
            product *= jnp.where(pivot > 0, pivot, jnp.nan)
        return (pivot, total + jnp.log(product)), None

    ones = jnp.ones((len(nodes), lanes), diagonal.dtype)
    rows = lax.optimization_barrier((offsets, couplings))
    (_, logdets), _ = lax.scan(advance, (ones, 0 * ones), rows)
    return logdets[0], einsum("k,kb->b", weights, logdets)
