"""The compiled parts of an SPDSL fit."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from spdjax import fitting
from spdjax.geometry.frame import Frame, fit_frame, shrink
from spdjax.geometry.manifolds import FIXED_RANK_PSD, GRASSMANN, orthonormalize
from spdjax.geometry.means import make_groups, without_padding
from spdjax.geometry.metrics import get_metric
from spdjax.geometry.pairwise import all_pairs
from spdjax.linalg import tuning
from spdjax.linalg.cholesky import factorize
from spdjax.linalg.functions import logm
from spdjax.linalg.products import congruence, diagonal, einsum, matmul, safe_sqrt, symmetrize
from spdjax.linalg.spectrum import symmetric_spectrum
from spdjax.linalg.tiling import by_sample, tiled
from spdjax.optim import riemannian
from spdjax.optim.progress import start_progress
from spdjax.spdsl import objective, pairs
from spdjax.spdsl.model import Model

MANIFOLDS = {"psd": FIXED_RANK_PSD, "grassmann": GRASSMANN}


class Settings(NamedTuple):
    """The options that a compilation depends on."""

    dim: int
    metric: str
    paper: bool
    pairs: str
    sample: tuple[int, int] | None
    embedding: bool
    manifold: str
    solver: str
    capacity: int


class Numbers(NamedTuple):
    """The options that it does not depend on, so that they can be swept."""

    bandwidth: Any
    within: Any
    between: Any
    tol: Any
    shrinkage: Any
    seed: Any
    max_iter: Any


class Problem(NamedTuple):
    x: Array  # whitened, except under the paper's preset
    graph: objective.Graph
    beta: Array
    tol: Array
    frame: Frame
    scatter: Array | None


class Findings(NamedTuple):
    """What a host call checks before it goes on."""

    healths: Array
    spread: Array


def _objective(settings: Settings, problem: Problem) -> riemannian.Objective:
    return objective.make_objective(
        get_metric(settings.metric),
        by_sample(problem.x),
        problem.graph,
        problem.beta,
        settings.embedding,
        graded=settings.paper,
        flat=settings.manifold == "psd",
    )


def _class_scatter(whitened: Array, classes: Array, weights: Array) -> Array:
    """Σ over the classes of share x (mean logarithm)²: large where the classes differ."""
    tile = tuning.batch_tile(whitened[0].size)
    logs = tiled(lambda x: logm(factorize(x, symmetric=True), False), whitened, tile)
    groups = make_groups(classes, weights, len(classes))
    means = jax.ops.segment_sum(groups.weights[:, None, None] * logs, classes, len(classes))
    shares = jax.ops.segment_sum(weights, classes, len(classes))
    scaled = (jnp.sqrt(shares)[:, None, None] * means).reshape(-1, logs.shape[-1])
    return matmul(scaled.T, scaled)


def _leading_directions(scatter: Array) -> Array:
    return symmetric_spectrum(symmetrize(scatter))[1][:, ::-1]


def _first_channels(frame: Frame, dim: int) -> Array:
    """The first columns of I or, if the data has a null space, of a basis of its range."""
    basis = jnp.linalg.qr(frame.mixing[:, jnp.argsort(~frame.kept)])[0]
    return jnp.where(frame.kept.all(), jnp.eye(len(basis), dtype=basis.dtype), basis)[:, :dim]


@functools.partial(jax.jit, static_argnums=0)
def begin(
    settings: Settings, weights: Array, x: Array, labels: Array, numbers: Numbers
) -> tuple[Problem, riemannian.State, Findings]:
    metric, present = get_metric(settings.metric), weights > 0
    x, classes = by_sample(without_padding(x, weights)), pairs.class_index(labels)
    weights /= weights.sum()
    frame, completed, healths = fit_frame(x, weights, numbers.shrinkage)
    if settings.paper:
        work, scatter = symmetrize(shrink(x, numbers.shrinkage)), None
        original, w = completed, _first_channels(frame, settings.dim)
    else:
        # The identity that fills null directions is never seen, since W is zero there.
        original = work = symmetrize(frame.whiten(completed))
        scatter = _class_scatter(work, classes, weights)
        w = _leading_directions(scatter - jnp.diag(~frame.kept))[:, : settings.dim]
        w *= frame.kept[:, None]

    if settings.paper or settings.pairs == "neighbors":
        unreduced = all_pairs(metric, metric.features(factorize(original), settings.paper))
    if settings.sample is not None:
        signature = einsum("nij,ij->n", completed, matmul(frame.whitener.T, frame.whitener))
        key = jax.random.key(numbers.seed)
        edges = pairs.sample_pairs(key, classes, present, signature, *settings.sample)
        graph = objective.sampled_graph(edges, classes, weights)
    else:
        mask = present[:, None] & present
        if settings.pairs == "neighbors":
            mask = pairs.neighbor_graph(
                unreduced, classes, present, numbers.within, numbers.between
            )
        graph = objective.masked_graph(metric, mask, classes, weights, settings.embedding)

    if settings.paper:
        squared, shares = unreduced, weights[:, None] * weights * ~jnp.eye(len(x), dtype=bool)
    else:
        z = objective.reduce(objective.image(work, w), w)
        squared, shares = objective.squared_distances(metric, graph, z, False), graph.weights
        if graph.mask is not None:
            shares = weights[:, None] * weights * graph.mask
    spread = jnp.sum(shares * safe_sqrt(squared)) / shares.sum()
    # Invalid matrices, or too few directions, must end a traced fit as FAILED.
    valid = jnp.isfinite(healths).all() & (frame.kept.sum() >= settings.dim)
    beta = jnp.where(valid, (numbers.bandwidth * spread) ** -2, jnp.nan)

    problem = Problem(work, graph, beta, numbers.tol, frame, scatter)
    progress = start_progress(numbers.max_iter, settings.capacity, x.dtype)
    solver = riemannian.init(_objective(settings, problem), w, progress, settings.solver)
    return problem, solver, Findings(healths, spread)


@functools.partial(jax.jit, static_argnums=0)
def advance(
    settings: Settings, problem: Problem, solver: riemannian.State, steps: Array
) -> riemannian.State:
    cost, manifold = _objective(settings, problem), MANIFOLDS[settings.manifold]
    return riemannian.run(cost, manifold, solver, steps, problem.tol, settings.solver)


@functools.partial(jax.jit, static_argnums=0)
def conclude(settings: Settings, problem: Problem, solver: riemannian.State) -> Model:
    w, frame, progress = solver.point, problem.frame, solver.progress
    if problem.scatter is not None:
        # None of these changes a distance. They make the filters unique and ordered.
        if get_metric(settings.metric).affine_invariant:
            w = orthonormalize(w)
        w = matmul(frame.whitener.T, w, _leading_directions(congruence(w.T, problem.scatter)))
        standardized = w / jnp.sqrt(frame.precision)[:, None]
        w *= jnp.sign(diagonal(standardized[jnp.abs(standardized).argmax(0)]))
    return Model(
        projection=fitting.blank_if_failed(progress.status, w),
        beta=problem.beta,
        frame=frame,
        status=progress.status,
        iterations=jnp.maximum(progress.iteration, 0),
        history=progress.history if settings.embedding else -progress.history,
        metric=settings.metric,
        classes=None,
    )


METHOD = fitting.Method("SPDSL", advance, conclude)
