"""The value of the matrix logarithm, by whichever route is fastest. It is not differentiable."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from spdjax.linalg import tuning
from spdjax.linalg.products import congruence, from_spectrum
from spdjax.linalg.quadrature import tridiagonal_log
from spdjax.linalg.spectrum import redo_from_factors, spd_spectrum
from spdjax.linalg.tiling import over_matrices


@functools.partial(jax.jit, static_argnums=2)
def log_value(x: Array, factor: Array, graded: bool) -> Array:
    """log(x) for `x = factor factorᵀ`. See `spd_spectrum` for `graded`."""
    n = x.shape[-1]

    def by_spectrum(x: Array, factor: Array) -> Array:
        return _log_of(spd_spectrum(x, factor, graded))

    def by_quadrature(x: Array, factor: Array) -> Array:
        logs = over_matrices(_through_tridiagonal, x, tuning.quadrature_tile(n)).reshape(-1, n, n)
        flagged = jnp.isnan(logs[:, 0, 0])
        return redo_from_factors(logs, flagged, factor.reshape(-1, n, n), _log_of).reshape(x.shape)

    if x.dtype == jnp.float64 and tuning.quadrature_for_log(n, math.prod(x.shape[:-2])):
        return lax.platform_dependent(x, factor, cpu=by_quadrature, default=by_spectrum)
    return by_spectrum(x, factor)


def _log_of(spectrum: tuple[Array, Array]) -> Array:
    return from_spectrum(spectrum[1], jnp.log(spectrum[0]))


def _through_tridiagonal(x: Array) -> Array:
    """Skips the tridiagonal eigenproblem, which is most of LAPACK's time at moderate sizes."""
    reflectors, diagonal, off_diagonal, scales = lax.linalg.tridiagonal(x.mT)
    basis = lax.linalg.householder_product(reflectors[:, 1:, :-1], scales)
    basis = jnp.pad(basis, ((0, 0), (1, 0), (1, 0))).at[:, 0, 0].set(1)
    return congruence(basis, tridiagonal_log(diagonal, off_diagonal))
