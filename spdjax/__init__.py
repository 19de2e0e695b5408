"""Learning on symmetric positive definite matrices, in JAX."""
