"""SPDSL's Figures 3 to 5: accuracy and time against v_b, and convergence, under LEM.

python -m experiments.spdsl_figures --data_dir=DATA
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments.papers import runner, tables
from experiments.papers.data import SPDSL_SETS
from experiments.papers.spdsl_methods import nearest_after
from experiments.papers.storage import Result, cpu_timed
from experiments.papers.trial import Method, Settings, Trial
from spdjax import spdsl

_BETWEEN = (1, 2, 3, 4, 5, 6, 7, 8, 20, 100)
_PAPER_COLOR, _DEFAULT_COLOR = "tab:blue", "tab:orange"


def _watched_fit(trial: Trial, settings: Settings, grid: dict) -> Result:
    x, labels = trial.x[trial.train], trial.labels[trial.train]
    # The first iteration compiles, so it is not timed.
    state = spdsl.run(spdsl.init(x, labels, trial.size, "lem", **settings), 1)
    seconds, model = cpu_timed(lambda: spdsl.finish(spdsl.run(state, 50)))
    iterations = int(model.iterations)
    return {
        "accuracy": trial.accuracy(nearest_after(model, trial, trial.train, trial.test)),
        "milliseconds": 1e3 * seconds / max(iterations - 1, 1),
        "history": [round(float(value), 4) for value in model.history[: iterations + 1]],
    }


METHODS = {
    f"vb{v}": Method(str(v), _watched_fit, {"preset": "paper", "within": 3, "between": v}, {})
    for v in _BETWEEN
} | {"default": Method("default", _watched_fit, {}, {})}
EXPERIMENT = runner.Experiment(
    "spdsl_figures", {name: SPDSL_SETS[name] for name in ("ytc", "eth80_sets")}, METHODS
)
PARSER = runner.make_parser(__doc__, EXPERIMENT)
PARSER.add_argument("--figure_dir", type=Path, default=runner.ROOT / "docs" / "figures")


def _against_between(axes: Any, cells: dict[str, list[Result]], field: str) -> None:
    """Means and deviations, on the splits that every point has."""
    common = dict(zip(cells, tables.on_common_splits(list(cells.values())), strict=True))
    for position, (method, runs) in enumerate(common.items()):
        values = [r[field] for r in runs] or [np.nan]
        deviation = np.std(values, ddof=1) if len(values) > 1 else 0
        color = _DEFAULT_COLOR if method == "default" else _PAPER_COLOR
        axes.errorbar(position, np.mean(values), deviation, fmt="o", capsize=3, color=color)
    axes.set_xticks(range(len(cells)), [METHODS[method].title for method in cells])
    axes.set_xlabel(f"$v_b$ of the paper's preset; {len(runs)} splits")


def _accuracy(axes: Any, cells: dict[str, list[Result]]) -> None:
    _against_between(axes, cells, "accuracy")
    axes.set_ylabel("1-NN accuracy (%)")


def _time(axes: Any, cells: dict[str, list[Result]]) -> None:
    _against_between(axes, cells, "milliseconds")
    axes.set_ylabel("CPU time of an iteration (ms)")
    axes.set_ylim(bottom=0)


def _convergence(axes: Any, cells: dict[str, list[Result]]) -> None:
    curves = {"vb2": ("paper, $v_b$ = 2", _PAPER_COLOR), "default": ("default", _DEFAULT_COLOR)}
    for method, (label, color) in curves.items():
        for index, result in enumerate(runs := cells.get(method, [])):
            name = None if index else f"{label}; {len(runs)} splits"
            axes.plot(result["history"], color=color, alpha=0.7, linewidth=1, label=name)
    axes.set(xlabel="Iteration", ylabel="Objective")
    if axes.lines:
        axes.legend()


def main(flags: argparse.Namespace) -> None:
    runner.run(EXPERIMENT, flags)
    results = EXPERIMENT.results(flags)
    for name, data_set in EXPERIMENT.sets.items():
        cells = {m: runs for m in METHODS if (runs := tables.cell(results, name, m, flags.dtype))}
        if not cells:
            continue
        flags.figure_dir.mkdir(parents=True, exist_ok=True)
        for number, draw in {3: _accuracy, 4: _time, 5: _convergence}.items():
            figure = Figure((6, 3.2), layout="constrained")
            axes = figure.subplots()
            draw(axes, cells)
            axes.set_title(f"SPDSL-LEM on {data_set.title}" + " (stand-in)" * (name != "ytc"))
            axes.grid(alpha=0.3)
            path = flags.figure_dir / f"spdsl_figure{number}_{name}.png"
            figure.savefig(path, dpi=110)
            print(path)


if __name__ == "__main__":
    runner.launch(main, PARSER)
