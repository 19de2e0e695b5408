"""One method on one split, and the choice of its settings from the training part alone."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiments.papers import storage

Settings = dict[str, Any]
#: From the least thorough to the most.
SEARCHES = ("none", "quick", "full")
_FOLDS = 3
_ENOUGH_HELD_OUT = 1000


class Method(NamedTuple):
    """`run` starts from `settings`, and may replace those that `grid` lists values for."""

    title: str
    run: Callable[["Trial", Settings, dict[str, list]], storage.Result]
    settings: Settings
    grid: dict[str, list]


@dataclasses.dataclass(frozen=True)
class Trial:
    """The whole data set, the indices of its two parts, and the reduced size or number of atoms."""

    x: np.ndarray
    labels: np.ndarray
    train: np.ndarray
    test: np.ndarray
    size: int
    seed: int
    search: str
    cache: Path

    def shared(self, name: str, compute: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
        """An array that other trials on this data need too, after its CPU seconds."""
        stored = storage.cached(self.cache / f"{name}.npz", lambda: {"array": compute()})
        return float(stored["seconds"]), stored["array"]

    def accuracy(self, predicted: np.ndarray) -> float:
        return 100 * float(np.mean(predicted == self.labels[self.test]))

    def folds(self, count: int = _FOLDS) -> list[tuple[np.ndarray, np.ndarray]]:
        """Stratified thirds of the training part, as positions in it: to fit, and to hold out."""
        shuffled = np.random.default_rng(self.seed).permutation(len(self.train))
        order = shuffled[np.argsort(self.labels[self.train][shuffled], kind="stable")]
        held = [np.sort(order[i::_FOLDS]) for i in range(count)]
        held = held[:1] if len(held[0]) >= _ENOUGH_HELD_OUT else held
        return [(np.setdiff1d(order, part), part) for part in held]

    def validate(self, predict: Callable[..., np.ndarray], count: int = _FOLDS) -> float:
        """The share of held-out training samples that `predict(fit, held)` gets right."""
        labels = self.labels[self.train]
        hits = [predict(fit, held) == labels[held] for fit, held in self.folds(count)]
        return float(np.concatenate(hits).mean())

    def evaluate(
        self, predict: Callable[..., np.ndarray], start: Settings, grid: dict[str, list]
    ) -> storage.Result:
        """Choose settings for `predict(settings, fit, held)`, which takes indices, and test it."""

        def score(settings: Settings) -> float:
            return self.validate(
                lambda fit, held: predict(settings, self.train[fit], self.train[held]),
                _FOLDS if self.search == "full" else 1,
            )

        best = choose(start, grid, score)
        seconds, predicted = storage.cpu_timed(lambda: predict(best, self.train, self.test))
        chosen = {name: best[name] for name in grid}
        return {"accuracy": self.accuracy(predicted), "seconds": seconds, "chosen": chosen}


def choose(start: Settings, grid: dict[str, list], score: Callable[[Settings], float]) -> Settings:
    """Search one setting after another. A tie keeps what there is, and so the default."""

    @functools.cache
    def score_once(values: tuple) -> float:
        return score(start | dict(zip(grid, values, strict=True)))

    best = start
    for name, values in grid.items():
        candidates = [best] + [best | {name: value} for value in values]
        best = max(candidates, key=lambda settings: score_once(tuple(settings[n] for n in grid)))
    return best
