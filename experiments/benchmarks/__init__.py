"""The cases and peers of `experiments.benchmark`."""
