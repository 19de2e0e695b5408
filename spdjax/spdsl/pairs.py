"""The pairs of samples that a fit compares. Labels may be traced, and padding takes no part."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Edges(NamedTuple):
    """Pairs of indices, and how many times each counts. Those that count come first."""

    first: Array
    second: Array
    multiplicity: Array


def class_index(labels: Array) -> Array:
    """Labels as integers below N, so that N segments hold any number of classes."""
    return jnp.searchsorted(jnp.sort(labels), labels).astype(jnp.int32)


def class_sizes(classes: Array, present: Array) -> Array:
    """The size of each sample's class."""
    return jax.ops.segment_sum(present.astype(jnp.int32), classes, len(classes))[classes]


def neighbor_graph(
    distances: Array, classes: Array, present: Array, within: Array, between: Array
) -> Array:
    """SPDSL Eqs. 8 and 9, as a symmetric mask: i and j are joined if either is among the other's
    `within` nearest of its class or `between` nearest of the other classes.

    A negative `within` means the size of the smallest class.
    """
    count = len(classes)
    smallest_class = jnp.where(present, class_sizes(classes, present), count).min()
    candidates = present[:, None] & present & ~jnp.eye(count, dtype=bool)
    same = classes[:, None] == classes
    order = jnp.argsort(distances, axis=1)
    rows = jnp.arange(count)[:, None]

    def nearest(mask: Array, limit: Array) -> Array:
        ranked = (mask & candidates)[rows, order]
        return ranked & (jnp.cumsum(ranked, 1) <= limit)

    chosen = nearest(same, jnp.where(within < 0, smallest_class, within)) | nearest(~same, between)
    directed = jnp.zeros_like(same).at[rows, order].set(chosen)
    return directed | directed.T


def edges_of(mask: Array) -> Edges:
    """The pairs above the diagonal of a symmetric mask."""
    first, second = (index.astype(np.int32) for index in np.triu_indices(len(mask), 1))
    return _used_first(
        Edges(jnp.asarray(first), jnp.asarray(second), mask[first, second].astype(jnp.int32))
    )


def sample_pairs(
    key: Array, classes: Array, present: Array, signature: Array, within: int, between: int
) -> Edges:
    """For each sample, up to `within` random partners of its class and `between` of the others.

    The draw is laid over the samples sorted by `signature`, a number that describes each matrix,
    so it does not depend on their order, on the names of the classes or on padding.
    """
    count = len(classes)
    class_signature = jax.ops.segment_min(jnp.where(present, signature, jnp.inf), classes, count)
    order = jnp.lexsort((signature, classes, class_signature[classes], ~present)).astype(jnp.int32)
    classes, present = classes[order], present[order]
    rank = jnp.arange(count, dtype=jnp.int32)
    start = jax.ops.segment_min(rank, classes, count)[classes][:, None]
    size, total = class_sizes(classes, present)[:, None], present.sum(dtype=jnp.int32)
    rank = rank[:, None]

    def offsets(key: Array, available: Array, wanted: int) -> tuple[Array, Array]:
        """One draw from each of `wanted` equal strata, or all that are available."""
        slot = jnp.arange(min(wanted, count - 1), dtype=jnp.int32)
        jitter = jax.vmap(
            lambda s: jax.random.uniform(jax.random.fold_in(key, s), (count,), jnp.float32),
            out_axes=1,
        )(slot)
        drawn = ((slot + jitter) * available / wanted).astype(jnp.int32)
        return jnp.where(
            available <= wanted, slot, jnp.minimum(drawn, available - 1)
        ), slot < available

    def counted(partner: Array, used: Array, complete: Array) -> Array:
        # Two samples that each take every partner would list their pair twice.
        mutual = complete & complete[partner, 0]
        return jnp.where(mutual, 2 * (rank < partner), 1) * (used & present[:, None])

    keys = jax.random.split(key)
    offset, used = offsets(keys[0], size - 1, within)
    friends = jnp.minimum(start + (rank - start + 1 + offset) % jnp.maximum(size, 1), count - 1)
    friend_counts = counted(friends, used, size - 1 <= within)
    offset, used = offsets(keys[1], total - size, between)
    others = (start + size + offset) % total
    other_counts = counted(others, used, total - size <= between)
    partners = jnp.hstack([friends, others])
    first = jnp.broadcast_to(order[:, None], partners.shape)
    multiplicity = jnp.hstack([friend_counts, other_counts]).astype(jnp.int32)
    return _used_first(Edges(first.ravel(), order[partners].ravel(), multiplicity.ravel()))


def _used_first(edges: Edges) -> Edges:
    used = edges.multiplicity > 0
    position = jnp.where(used, jnp.cumsum(used), used.sum() + jnp.cumsum(~used)) - 1
    return jax.tree.map(lambda x: jnp.zeros_like(x).at[position].set(x, unique_indices=True), edges)
