"""Functions of symmetric matrices. Their first derivatives are right at repeated eigenvalues."""

from collections.abc import Callable
from typing import Any

from jax import Array

from spdjax import boundary
from spdjax.boundary.diagnosis import check_symmetric
from spdjax.linalg import functions
from spdjax.linalg.cholesky import Factored
from spdjax.linalg.products import symmetrize


def logm(x: Any) -> Any:
    """The logarithm of SPD matrices, shape (..., n, n). It stays accurate with mixed units."""
    return _of_spd(_logm, x)


def sqrtm(x: Any) -> Any:
    """The SPD square root of SPD matrices, shape (..., n, n)."""
    return _of_spd(_sqrtm, x)


def powm(x: Any, p: Any) -> Any:
    """SPD matrices, shape (..., n, n), to the real power `p`. It is differentiable in `p` too."""
    return _of_spd(_powm, x, boundary.check_number(p, "p"))


def expm(s: Any) -> Any:
    """The exponential of symmetric matrices, shape (..., n, n), which need not be definite."""
    with boundary.enter(s) as call:
        s = call.matrices(s, "s")
        n = s.shape[-1]
        if not call.traced:
            check_symmetric(s, "s")
        result = call.map(_expm, s.reshape(-1, n, n), cost=30 * (n + 4) ** 3)
        return _finite(call, result.reshape(s.shape))


def _of_spd(kernel: Callable[..., Array], x: Any, *parameters: Any) -> Any:
    with boundary.enter(x, also=parameters) as call:
        x = call.matrices(x, "x")
        result = call.map_spd(kernel, x, *map(call.cast, parameters), name="x", cost=30)
        return _finite(call, result)


def _finite(call: boundary.Call, result: Any) -> Any:
    call.check_finite(result, "The result is too large: it")
    return call.result(result)


def _logm(x: Factored) -> Array:
    return symmetrize(functions.logm(x))


def _sqrtm(x: Factored) -> Array:
    return symmetrize(functions.sqrtm(x))


def _powm(x: Factored, p: Array) -> Array:
    return symmetrize(functions.powm(x, p))


def _expm(s: Array) -> Array:
    return symmetrize(functions.expm(s))
