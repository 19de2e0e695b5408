"""Sparse coding in a kernel's feature space, and kStein-SC."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spdjax import boundary
from spdjax.baselines import lasso
from spdjax.baselines.base import AtomCoder, pad_columns, pad_rows
from spdjax.boundary import check_number
from spdjax.distances import pairwise_distance
from spdjax.linalg.products import diagonal, from_spectrum, matmul
from spdjax.linalg.spectrum import symmetric_spectrum


class Dictionary(NamedTuple):
    """The atoms' padded Gram matrix without negative eigenvalues, and a projector that drops
    those directions from queries too, since the problem would be unbounded along them."""

    gram: Any
    projector: Any


@jax.jit
def _clip(gram: Array) -> Dictionary:
    values, vectors = symmetric_spectrum(gram)
    negative = (values < -1e-12 * values[-1]).astype(gram.dtype)
    return Dictionary(
        gram - from_spectrum(vectors, negative * values),
        jnp.eye(len(gram), dtype=gram.dtype) - from_spectrum(vectors, negative),
    )


def kernel_dictionary(call: boundary.Call, gram: np.ndarray) -> Dictionary:
    return call.result(_clip(pad_rows(pad_columns(gram))))


def _code_rows(rows: Array, atoms: Dictionary, options: lasso.Options) -> Array:
    targets = matmul(rows, atoms.projector)
    start = lasso.best_single_atom(targets, diagonal(atoms.gram), options.alpha)
    return lasso.lasso(lambda v: matmul(v, atoms.gram), targets, 0, start, options)[0]


def kernel_codes(
    call: boundary.Call, kernel: np.ndarray, atoms: Dictionary, options: lasso.Options
) -> np.ndarray:
    rows = pad_columns(kernel)
    return call.map(_code_rows, rows, atoms, options, cost=lasso.ROW_COST)[:, : kernel.shape[1]]


class KSteinSC(AtomCoder):
    """kStein-SC: RSR's lasso over k-means atoms, as a transformer to signed codes (N, n_atoms).

    Args:
        n_atoms: The size of the dictionary.
        alpha: λ in `vᵀKv - 2 vᵀk + λ |v|₁`.
        beta: The kernel is exp(-β Stein). By default β is `scale` times max(1, (n - 1) / 2).
        scale: See `beta`. From 1 upwards the kernel is positive definite.
        atoms: (r, n, n), in place of k-means. A grid search can share them.
        max_iter: The most steps for a code.
        tol: A code is done when a step gains less than this share of the objective.
        random_state: Of k-means.
    """

    param_grid = {"scale": [0.02, 0.2, 1.0, 5.0], "alpha": [1e-2, 1e-1]}

    def __init__(
        self,
        n_atoms: int = 80,
        alpha: float = 1e-2,
        *,
        beta: float | None = None,
        scale: float = 1.0,
        atoms: Any = None,
        max_iter: int = 500,
        tol: float = 1e-7,
        random_state: Any = 0,
    ):
        self.n_atoms, self.alpha, self.beta, self.scale = n_atoms, alpha, beta, scale
        self.atoms, self.max_iter, self.tol, self.random_state = atoms, max_iter, tol, random_state

    def _check_settings(self) -> lasso.Options:
        options = lasso.check_options(self.alpha, self.max_iter, self.tol)
        check_number(self.scale, "scale", 0, above=True)
        if self.beta is not None:
            check_number(self.beta, "beta", 0, above=True)
        return options._replace(alpha=options.alpha / 2)

    def transform(self, x: Any) -> np.ndarray:
        """Signed codes (N, n_atoms)."""
        with boundary.enter() as call:
            x, options = self._new_stack(call, x), self._check_settings()
            beta = self.beta or self.scale * max(1, (x.shape[-1] - 1) / 2)
            kernel, gram = (
                np.exp(-beta * pairwise_distance(a, b, "stein", squared=True))
                for a, b in ((x, self.atoms_), (self.atoms_, None))
            )
            return kernel_codes(call, kernel, kernel_dictionary(call, gram), options)
