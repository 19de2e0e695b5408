"""Check and time spdjax on whatever device JAX finds, beside PyTorch if that is installed.

It needs no data files, and exits with status 1 if a result is wrong.

    python -m experiments.device_check
"""

import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leaves PyTorch some memory

import jax
import numpy as np
import scipy.linalg
from absl import app, flags

import spdjax
from experiments import measure
from spdjax import idlsc, spdsl

DTYPES = flags.DEFINE_list("dtypes", ["float32", "float64"], "Use float32 alone on a TPU.")
SIZES = flags.DEFINE_list("sizes", ["5", "22", "32"], "Matrix sizes for the distances and means.")
FITS = flags.DEFINE_bool("fits", True, "Also run the two methods.")
TOLERANCES = {"float32": 1e-3, "float64": 1e-8}


class Case(NamedTuple):
    name: str
    ours: Callable[[], Any]
    error: Callable[[Any], float]
    peer: Callable[[], Any] | None = None


def _logm(x: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(x)
    return vectors * np.log(values)[..., None, :] @ vectors.mT


def _distance(metric: str, a: np.ndarray, b: np.ndarray) -> float:
    if metric == "lem":
        return np.linalg.norm(_logm(a) - _logm(b))
    logs = np.log(scipy.linalg.eigvalsh(a, b))
    return np.sqrt(np.sum(logs**2 if metric == "aim" else np.log(np.cosh(logs / 2))))


def _pair_error(metric: str, x: np.ndarray, found: Any) -> float:
    pairs = np.random.default_rng(0).integers(len(x), size=(200, 2))
    found = np.asarray(found)
    return max(abs(found[i, j] / _distance(metric, x[i], x[j]) - 1) for i, j in pairs if i != j)


def _mean_error(x: np.ndarray, mean: Any) -> float:
    whitener = np.linalg.inv(np.linalg.cholesky(np.asarray(mean, float)))
    return np.linalg.norm(_logm(whitener @ x @ whitener.T).mean(0))


def geometry_cases(n: int, dtype: str) -> Iterator[Case]:
    accelerated = jax.default_backend() != "cpu"
    count = int(np.clip((16_000 if accelerated else 3_000) / n, 20, 2_000))
    x = measure.mixed_sources(count, n)[0].astype(dtype)
    exact, placed = x.astype(float), jax.device_put(x)
    peers: dict[str, Any] = {}
    if importlib.util.find_spec("torch") and jax.default_backend() != "tpu":
        from experiments import torch_peers

        peers = torch_peers.operations(x, "cuda" if accelerated else "cpu")
    size = f"{count} x {n}"
    for metric in ("aim", "stein", "lem"):
        yield Case(
            f"pairwise {metric}, {size}",
            functools.partial(spdjax.pairwise_distance, placed, metric=metric),
            functools.partial(_pair_error, metric, exact),
            peers.get(metric),
        )
    yield Case(
        f"mean, {size}",
        lambda: spdjax.mean(placed),
        functools.partial(_mean_error, exact),
        peers.get("mean"),
    )


def fit_cases(dtype: str) -> Iterator[Case]:
    """Each error compares what the fit reports with the same quantity computed by NumPy."""
    x, labels = measure.mixed_sources(512, 22)
    placed = jax.device_put(x.astype(dtype))

    def alignment_error(model: spdsl.Model, x: np.ndarray, labels: np.ndarray) -> float:
        w = np.asarray(model.projection, float)
        logs = _logm(w.T @ x @ w).reshape(len(x), -1)
        kernel = np.exp(-float(model.beta) * np.sum((logs[:, None] - logs) ** 2, -1))
        center = np.eye(len(x)) - 1 / len(x)
        k, t = (center @ m @ center for m in (kernel, labels[:, None] == labels))
        history = np.asarray(model.history)
        expected = np.sum(k * t) / np.linalg.norm(k) / np.linalg.norm(t)
        return abs(history[-1] - expected) if history[-1] > history[0] else np.inf

    yield Case(
        "SPDSL fit, 512 x 22 to 8",
        lambda: spdsl.fit(placed, labels, 8),
        lambda m: alignment_error(m, x, labels),
    )
    problems = {
        "x": placed.reshape(16, 32, 22, 22).repeat(16, 0),
        "bandwidth": np.tile(np.geomspace(0.5, 2, 16), 16),
    }
    yield Case(
        "256 SPDSL fits, 32 x 22 to 8",
        lambda: spdjax.sweep(spdsl.fit, problems, labels=labels[:32], dim=8),
        lambda models: alignment_error(spdjax.unstack(models)[-1], x[-32:], labels[:32]),
    )
    small = measure.mixed_sources(4096, 5)[0]
    placed_small = jax.device_put(small.astype(dtype))
    dictionary = functools.cache(lambda: idlsc.fit(0, placed_small, 256))

    def cost_error(model: idlsc.Model, codes: Any) -> float:
        atoms, codes = np.asarray(model.atoms, float), np.asarray(codes, float)[: len(small)]
        a, b = (np.einsum("nr,rij->nij", codes, m) for m in (atoms, np.linalg.inv(atoms)))
        centers = [
            np.linalg.solve(q, scipy.linalg.sqrtm(q @ p).real) for p, q in zip(a, b, strict=True)
        ]
        errors = [_distance("aim", p, q) ** 2 for p, q in zip(small, centers, strict=True)]
        bounds = np.sum(a * np.linalg.inv(small) + b * small, (1, 2)) / 4 - 2.5
        return abs(np.mean(errors + float(model.locality) * bounds) - float(model.history[-1]))

    yield Case(
        "iDLSC fit, 4096 x 5, 256 atoms",
        lambda: idlsc.fit(0, placed_small, 256),
        lambda model: cost_error(model, idlsc.encode(model, placed_small)),
    )
    many = jax.numpy.tile(placed_small, (16, 1, 1))
    yield Case(
        "iDLSC encode, 65536 x 5",
        lambda: idlsc.encode(dictionary(), many),
        lambda codes: cost_error(dictionary(), codes),
    )


def main(_: list[str]) -> None:
    print(measure.hardware(), end="\n\n")
    print(
        measure.table_head("Operation", "dtype", "Error", "First call", "Time", "PyTorch", "Ratio")
    )
    wrong = 0
    for dtype in DTYPES.value:
        with jax.enable_x64(dtype == "float64"):
            cases = [case for n in SIZES.value for case in geometry_cases(int(n), dtype)]
            for case in [*cases, *(fit_cases(dtype) if FITS.value else ())]:
                first, result = measure.timed(case.ours)
                error = case.error(result)
                failed = not error < TOLERANCES[dtype]
                wrong += failed
                if case.peer is None:
                    ours, versus = measure.alternate([case.ours])[0], ["", ""]
                else:
                    case.peer()
                    ours, peer = measure.alternate([case.ours, case.peer])
                    versus = [measure.duration(peer), f"{peer / ours:.1f}"]
                cells = case.name, dtype, f"{error:.0e}" + " WRONG" * failed
                times = measure.duration(first), measure.duration(ours)
                print(measure.table_row([*cells, *times, *versus]), flush=True)
    sys.exit(bool(wrong))


if __name__ == "__main__":
    app.run(main)
