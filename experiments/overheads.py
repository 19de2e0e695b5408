"""What lies around the kernels: the machine's product rate, and the cost of each interface.

env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE python -m experiments.overheads --data_dir=DATA
"""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from absl import app, flags

import spdjax
from experiments import measure
from experiments.benchmarks import data
from spdjax import estimators, idlsc, spdsl

DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder of real data sets.")


def warm_times(*functions: object) -> list[float]:
    for function in functions:
        measure.timed(function)
    return measure.alternate(functions, pause=0.15)


def kernel_rates(folder: Path | None) -> None:
    square = np.random.default_rng(0).normal(size=(2000, 2000))
    other = square.copy()
    peak = 2 * 2000**3 / warm_times(lambda: square @ other)[0]
    print(f"\nA 2000 x 2000 product runs at {peak / 1e9:.0f} GFLOP/s.\n")
    print(measure.table_head("Kernel", "Operations a pair", "n", "GFLOP/s", "Share of that rate"))
    for metric, factor, formula in (("aim", 16 / 3, "16n³/3"), ("stein", 1 / 3, "n³/3")):
        for n in (5, 22, 63, 401):
            x = data.stack(folder, n).x[: min(round(6000 / n), 1000)]
            seconds = warm_times(functools.partial(spdjax.pairwise_distance, x, metric=metric))[0]
            rate = factor * n**3 * len(x) * (len(x) - 1) / 2 / seconds
            cells = f"pairwise {metric}", formula, n, f"{rate / 1e9:.1f}", f"{rate / peak:.0%}"
            print(measure.table_row(cells), flush=True)


def face_size_iteration() -> None:
    x, labels = measure.mixed_sources(141, 401, 47)
    state = spdsl.init(x, labels, 40, tol=0)
    flat, w = x.reshape(-1, 401), state.solver.point
    with jax.enable_x64(True):
        state, placed = jax.device_put((state, (flat, w)))
        multiply = jax.jit(jax.numpy.matmul)
        start, whole, *products = warm_times(
            lambda: spdsl.run(state, 0),
            lambda: spdsl.run(state, 30),
            lambda: multiply(*placed),
            lambda: flat @ w,
        )
    iteration, product = (whole - start) / int(spdsl.run(state, 30).iterations), min(products)
    print(
        f"\nAn SPDSL-LEM iteration on 141 matrices, 401 to 40, takes {measure.duration(iteration)}:"
        f" {iteration / product:.1f} times one product X·W ({measure.duration(product)}).\n"
    )


def interfaces(folder: Path | None, scratch: Path) -> None:
    def command(*arguments: str) -> None:
        start = [sys.executable, "-m", "spdjax", *arguments, f"--cache_dir={scratch / 'cache'}"]
        subprocess.run(start, cwd=scratch, check=True, capture_output=True)

    print(measure.table_head("Job", "Function", "Estimator", "Command, first", "Command, warm"))
    for method, n, size in (("spdsl", 22, 8), ("spdsl", 63, 30), ("idlsc", 5, 80)):
        x, labels, train = data.stack(folder, n)
        x, labels = x[train][:1000], labels[train][:1000]
        np.savez(scratch / "data.npz", x=x, labels=labels)
        if method == "spdsl":
            fit, apply = functools.partial(spdsl.fit, x, labels, size), spdsl.transform
            estimator, flag = estimators.SPDSL(size), f"--dim={size}"
        else:
            fit, apply = functools.partial(idlsc.fit, 0, x, size), idlsc.encode
            estimator, flag = estimators.IDLSC(size), f"--n_atoms={size}"
        jobs = {
            "fit": (
                fit,
                functools.partial(estimator.fit, x, labels),
                (f"--method={method}", flag, "--classifier=none"),
            ),
            "transform": (
                functools.partial(apply, fit(), x),
                functools.partial(estimator.transform, x),
                ("--output=out.npy",),
            ),
        }
        for job, (function, method_call, extra) in jobs.items():
            run = functools.partial(command, job, "--data=data.npz", "--model=model.npz", *extra)
            times = *warm_times(function, method_call), measure.timed(run)[0], measure.timed(run)[0]
            name = f"{method} {job}, {len(x)} x {n}"
            print(measure.table_row([name, *map(measure.duration, times)]), flush=True)
    starting = measure.timed(
        lambda: subprocess.run([sys.executable, "-c", "import jax"], check=True)
    )
    print(f"\nStarting Python and importing JAX takes {measure.duration(starting[0])}.")


def main(_: list[str]) -> None:
    folder = Path(DATA_DIR.value) if DATA_DIR.value else None
    print(measure.hardware())
    kernel_rates(folder)
    face_size_iteration()
    with tempfile.TemporaryDirectory() as scratch:
        interfaces(folder, Path(scratch))


if __name__ == "__main__":
    app.run(main)
