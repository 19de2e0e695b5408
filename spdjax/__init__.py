"""Learning on symmetric positive definite matrices, in JAX."""

from spdjax.matrix_functions import expm, logm, powm, sqrtm

__all__ = ["expm", "logm", "powm", "sqrtm"]
