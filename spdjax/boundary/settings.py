"""Checks of scalar settings."""

import math
from collections.abc import Collection
from typing import Any

import jax
import numpy as np


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def check_integer(value: Any, name: str, minimum: int = 1) -> int:
    """A setting that fixes a shape or a count."""
    if isinstance(value, jax.core.Tracer):
        raise ValueError(f"{name} fixes an array's shape, so it must be static under jit or vmap.")
    array = np.asarray(value)
    if array.ndim or array.dtype.kind not in "iu" or array < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    return int(array)


def check_number(
    value: Any, name: str, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> Any:
    """A finite real setting in [low, high], or (low, high] with `above`. Tracers pass through."""
    if isinstance(value, jax.core.Tracer):
        return value
    array = np.asarray(value)
    if array.ndim == 0 and array.dtype.kind in "iuf":
        number = float(array)
        if math.isfinite(number) and low <= number <= high and not (above and number == low):
            return number
    bounds = [f" {'above' if above else 'of at least'} {low:g}"] * math.isfinite(low)
    bounds += [f" at most {high:g}"] * math.isfinite(high)
    raise ValueError(f"{name} must be a finite number{' and'.join(bounds)}; got {value!r}.")


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
    return value
