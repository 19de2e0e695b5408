"""What the benchmark scripts share: synthetic data, timing and tables."""

import contextlib
import platform
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil


def mixed_sources(
    count: int, n: int, classes: int = 4, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Covariances of mixed noise sources, one of them stronger in each class, and the labels."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    mixing = np.linalg.qr(rng.normal(size=(n, n)))[0] * np.geomspace(1, 10, n)
    x = np.empty((count, n, n))
    for start in range(0, count, 1024):
        part = labels[start : start + 1024]
        sources = rng.normal(size=(len(part), n, 3 * n))
        sources[np.arange(len(part)), part % n] *= 1.5
        signals = mixing @ sources
        x[start : start + 1024] = signals @ signals.mT / (3 * n)
    return x, labels


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - began, result


def alternate(
    functions: Sequence[Callable[[], Any]], rounds: int = 3, pause: float = 0
) -> list[float]:
    """Median times of warm functions that take turns. A quick one is repeated within its turn.

    `pause` lets one library's spinning threads go to sleep before the next is timed.
    """
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds):
        for function, record in zip(functions, times, strict=True):
            time.sleep(pause)
            turn = time.perf_counter()
            while time.perf_counter() - turn < 0.08:
                record.append(timed(function)[0])
    return [statistics.median(record) for record in times]


@contextlib.contextmanager
def peak_memory() -> Iterator[list[int]]:
    """Yields a list that ends up holding the resident bytes at the start and at the peak."""
    process, done = psutil.Process(), threading.Event()
    levels = [process.memory_info().rss] * 2

    def watch() -> None:
        while not done.wait(0.005):
            levels[1] = max(levels[1], process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield levels
    finally:
        done.set()
        watcher.join()


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def table_row(cells: Iterable[Any]) -> str:
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def table_head(*names: str) -> str:
    return table_row(names) + "\n" + table_row("---" for _ in names)


def hardware() -> str:
    device = jax.devices()[0]
    name = device.device_kind
    if device.platform == "cpu":
        info = Path("/proc/cpuinfo")
        lines = info.read_text().splitlines() if info.exists() else []
        models = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
        name = f"{models[0]}, {len(models)} cores" if models else platform.processor()
    return f"{name}; Python {platform.python_version()}, jax {jax.__version__}"
