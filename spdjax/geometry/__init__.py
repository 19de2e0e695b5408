"""Metrics, means, clustering and manifolds. They take JAX arrays and validate nothing."""
