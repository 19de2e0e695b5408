"""Sequences of frames, of equal or unequal length, in the forms that users hold them."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from spdjax import boundary
from spdjax.boundary.settings import is_traced
from spdjax.descriptors.batches import Kernel, unconverted
from spdjax.linalg.products import diagonal
from spdjax.signals import check_finite


@dataclasses.dataclass(frozen=True)
class Sequences:
    """Frames (total, a, b), one sequence after another, and the leading axes of the result."""

    frames: Any
    lengths: np.ndarray
    batch: tuple[int, ...]
    name: str

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths


def as_sequences(call: boundary.Call, data: Any, lengths: Any, name: str, frame: str) -> Sequences:
    """From an array (..., frames, a, b), a list of sequences, or joined frames and `lengths`."""
    forms = (
        f"{name} must be an array (..., frames, {frame}), a list of (frames, {frame}) arrays, or "
        f"all frames joined as (total, {frame}) together with lengths"
    )
    is_list = isinstance(data, list | tuple) or getattr(data, "dtype", None) == np.dtype(object)
    if lengths is None and is_list and len(data) and np.ndim(data[0]) == 3:
        parts = [unconverted(call, part, name) for part in data]
        for i, part in enumerate(parts):
            if part.shape[1:] != parts[0].shape[1:] or part.dtype.kind != parts[0].dtype.kind:
                raise ValueError(
                    f"The frames of {name} must all be alike, but sequence 0 is {parts[0].dtype} "
                    f"{parts[0].shape} and sequence {i} is {part.dtype} {part.shape}."
                )
        data, lengths = call.xp.concatenate(parts), [len(part) for part in parts]
    frames = unconverted(call, data, name)
    if frames.ndim < 3 or frames.size == 0 or (lengths is not None and frames.ndim > 3):
        raise ValueError(f"{forms}; got shape {frames.shape}.")
    if lengths is None:
        batch = frames.shape[:-3]
        lengths = np.full(math.prod(batch), frames.shape[-3])
        return Sequences(frames.reshape(-1, *frames.shape[-2:]), lengths, batch, name)
    lengths = _as_lengths(lengths, len(frames))
    return Sequences(frames, lengths, lengths.shape, name)


def _as_lengths(lengths: Any, total: int) -> np.ndarray:
    if is_traced(lengths):
        raise ValueError("lengths fix the shapes of arrays, so they must be static under jit.")
    lengths = np.asarray(lengths)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu":
        raise ValueError(
            f"lengths must be a vector of integers; got {lengths.dtype} {lengths.shape}."
        )
    if (lengths < 1).any():
        raise ValueError(f"Sequence {np.argmax(lengths < 1)} has no frames. Drop it.")
    if lengths.sum() != total:
        raise ValueError(f"lengths add up to {lengths.sum()}, but there are {total} frames.")
    return lengths.astype(np.int64)


def map_sequences(
    call: boundary.Call,
    function: Callable[..., Array],
    sequences: Sequences,
    *shared: Any,
    sizes: tuple = (),
) -> Any:
    """One matrix a sequence, from a `Kernel`'s function of (frames (N, T, entries), mask (N, T)).

    Sequences are padded to a power of two, so a few compilations serve all lengths.
    """
    frames = sequences.frames.reshape(len(sequences.frames), -1)
    lengths, starts, n = sequences.lengths, sequences.starts, frames.shape[1]
    boundary.require_memory(
        len(lengths) * n * n * call.dtype.itemsize,
        f"A stack of {len(lengths)} matrices of size {n}",
        "Use smaller frames: images are usually resized to 20 x 20 first.",
    )
    padded = np.maximum(2 ** np.ceil(np.log2(lengths)).astype(int), 32)
    groups = [np.flatnonzero(padded == size) for size in np.unique(padded)]
    parts = []
    for group in groups:
        steps = np.arange(padded[group[0]])
        rows = starts[group, None] + np.minimum(steps, lengths[group, None] - 1)
        items = _Gathered(frames, rows) if call.on_host else frames[rows.astype(np.int32)]
        kernel = Kernel(function, call.dtype, n * (n + len(steps)), sizes)
        mask = steps < lengths[group, None]
        cost = 2 * n * n * (len(steps) + 100)
        parts.append(call.map(kernel, (items, mask), *map(call.cast, shared), cost=cost))
    result = _in_order(call, parts, groups)

    def source(index: tuple[int]) -> Any:
        return frames[starts[index] : starts[index] + lengths[index]]

    check_finite(call, diagonal(result), 1, sequences.name, "sequence", source)
    return result.reshape(sequences.batch + result.shape[1:])


def _in_order(call: boundary.Call, parts: list[Any], groups: list[np.ndarray]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if not call.on_host:
        return jnp.concatenate(parts)[np.argsort(np.concatenate(groups)).astype(np.int32)]
    result = np.empty((sum(map(len, groups)), *parts[0].shape[1:]), call.dtype)
    for group, part in zip(groups, parts, strict=True):
        result[group] = part
    return result


class _Gathered:
    """`frames[rows]`, copied only a chunk at a time, by the thread that works on the chunk."""

    def __init__(self, frames: np.ndarray, rows: np.ndarray) -> None:
        self.frames, self.rows = frames, rows
        self.shape, self.dtype = rows.shape + frames.shape[1:], frames.dtype

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chunk: slice) -> np.ndarray:
        return self.frames.take(self.rows[chunk], axis=0)
