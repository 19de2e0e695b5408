"""Small filters as sums of shifted slices, which are far faster than convolutions on CPU."""

import functools
import operator
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def mirrored(images: Array, margin: int) -> Array:
    """Images extended on all four sides by their mirror image, as in `scipy.ndimage`."""
    return jnp.pad(images, [(0, 0)] * (images.ndim - 2) + [(margin, margin)] * 2, "symmetric")


def shifted(padded: Array, margin: int, down: int = 0, right: int = 0) -> Array:
    """Each pixel's neighbour, in images that were extended by `margin`."""
    height, width = padded.shape[-2:]
    return padded[
        ..., margin + down : height - margin + down, margin + right : width - margin + right
    ]


def correlate(padded: Array, taps: Sequence[float], axis: int) -> Array:
    """A one-dimensional filter. The axis shortens by `len(taps) - 1`."""
    size = padded.shape[axis] - len(taps) + 1
    terms = (
        float(tap) * lax.slice_in_dim(padded, i, i + size, axis=axis % padded.ndim)
        for i, tap in enumerate(taps)
        if tap
    )
    return functools.reduce(operator.add, terms)


def differences(padded: Array, margin: int = 1) -> tuple[Array, Array]:
    """Differences between the two neighbours of each pixel, across and down."""
    return (
        shifted(padded, margin, right=1) - shifted(padded, margin, right=-1),
        shifted(padded, margin, down=1) - shifted(padded, margin, down=-1),
    )


def blocks(x: Array, side: int) -> Array:
    """Maps (N, ..., height, width) as (N, blocks, ..., pixels). Incomplete blocks are dropped."""
    rows, columns = np.array(x.shape[-2:]) // side
    x = x[..., : rows * side, : columns * side].reshape(*x.shape[:-2], rows, side, columns, side)
    x = jnp.moveaxis(x, (-4, -2), (1, 2))
    return x.reshape(len(x), rows * columns, *x.shape[3:-2], side * side)
