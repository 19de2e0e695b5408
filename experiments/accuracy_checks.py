"""The accuracy that the default settings are held to, and float32 against float64.

python -m experiments.accuracy_checks --data_dir=DATA
"""

import argparse
import operator
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from experiments import idlsc_tables
from experiments.papers import runner, tables
from experiments.papers.data import FIXED_SETS
from experiments.papers.spdsl_methods import METHODS, METRICS
from experiments.papers.storage import Result

_FIXED_METHODS = [*METRICS, *(f"default_{metric}" for metric in METRICS), "paper_lem", "tangent"]
SPDSL = runner.Experiment("spdsl_fixed", FIXED_SETS, {m: METHODS[m] for m in _FIXED_METHODS})
IDLSC = idlsc_tables.EXPERIMENT._replace(
    sets={name: idlsc_tables.EXPERIMENT.sets[name] for name in ("brodatz16", "brodatz111")},
    methods={
        name: idlsc_tables.METHODS[name] for name in ("default", "code_svc", "start", "tangent")
    },
)
PARSER = runner.make_parser(__doc__, SPDSL, IDLSC)
_DRAWS = 5
PARSER.set_defaults(splits=_DRAWS)
PARSER.add_argument("--repeats", type=int, default=30, help="Runs of the targets open to chance.")

_RELATIONS = {"≥": operator.ge, "≤": operator.le, ">": operator.gt, "<": operator.lt}
#: Data, method, field, and the relation to a number or to another method.
_TARGETS: list[tuple[str, str, str, str, float | str]] = [
    ("bci", "default_lem", "accuracy", "≥", 71),
    ("fpha", "default_lem", "accuracy", "≥", 80),
    ("msr", "default_lem", "accuracy", "≥", 78),
    *((s, f"default_{m}", "accuracy", ">", m) for s in ("bci", "fpha") for m in ("aim", "stein")),
    ("brodatz16", "code_svc", "accuracy", "≥", 96),
    ("brodatz16", "default", "codes_accuracy", "≥", 96),
    ("brodatz16", "default", "sparsity", "≥", 93),
    ("brodatz16", "default", "nonzeros", "≤", 16),
    ("brodatz16", "default", "error", "<", "start"),
    ("brodatz111", "default", "accuracy", "≥", 87.01),
    ("brodatz111", "default", "sparsity", "≥", 97.98),
    ("brodatz111", "default", "nonzeros", "≤", 16),
    ("brodatz111", "default", "codes_accuracy", "≥", 83),
    ("brodatz111", "default", "untuned_accuracy", "≥", 83),
    ("brodatz111", "default", "accuracy", ">", "tangent"),
    ("brodatz111", "code_svc", "accuracy", ">", "tangent"),
]
_FIELDS = {
    "codes_accuracy": "accuracy, codes alone",
    "untuned_accuracy": "accuracy, untuned `SVC()` on square roots",
}
#: The targets that chance can decide, through the sampled pairs or the drawn textures.
_REPEATED = {"bci": ("default_aim", "default_stein"), "brodatz16": ("code_svc", "default")}
_BOTH_PRECISIONS = {"bci": "default_lem", "fpha": "default_lem", "brodatz16": "default"}
_SETS, _METHODS = SPDSL.sets | IDLSC.sets, SPDSL.methods | IDLSC.methods


def _heading(name: str, method: str, field: str) -> list[str]:
    return [_SETS[name].title, _METHODS[method].title, _FIELDS.get(field, field)]


def _target_rows(results: list[Result], dtype: str) -> Iterator[list]:
    for name, method, field, relation, bound in _TARGETS:
        rival = bound if isinstance(bound, str) else method
        cells = [tables.cell(results, name, m, dtype) for m in (method, rival)]
        runs, others = tables.on_common_splits(cells)
        row = _heading(name, method, field)
        if not runs:
            yield [*row, "", "", 0, tables.NOT_RUN]
            continue
        digits, limit = 3 if field == "error" else 2, bound
        target = f"{relation} {bound}"
        if isinstance(bound, str):
            limit = tables.mean(others, field)
            title = (SPDSL if name in SPDSL.sets else IDLSC).methods[rival].title
            target = f"{relation} {limit:.{digits}f} ({title})"
        met = _RELATIONS[relation](tables.mean(runs, field), limit)
        measured = tables.number(runs, field, digits)
        yield [*row, target, measured, len(runs), "met" if met else "**missed**"]


def _repeat_rows(results: list[Result], dtype: str) -> Iterator[list]:
    """How often each accuracy target is met by a further seed, or a further five draws."""
    for name, method, field, relation, bound in _TARGETS:
        runs = tables.cell(results, name, method, dtype)
        if method not in _REPEATED.get(name, ()) or "accuracy" not in field or not runs:
            continue
        limit, size = bound, _DRAWS
        if isinstance(bound, str):
            limit, size = tables.mean(tables.cell(results, name, bound, dtype)), 1
        means = [tables.mean(runs[i - size : i], field) for i in range(size, len(runs) + 1, size)]
        met = sum(_RELATIONS[relation](mean, limit) for mean in means)
        spread = f"{tables.spread(runs, field)} ({len(runs)})"
        yield [*_heading(name, method, field), spread, f"{met} of {len(means)}"]


def _precision_rows(results: list[Result]) -> Iterator[list]:
    means = []
    for name, method in _BOTH_PRECISIONS.items():
        cells = [tables.cell(results, name, method, dtype) for dtype in ("float64", "float32")]
        if (cells := tables.on_common_splits(cells))[0]:
            means.append([tables.mean(runs) for runs in cells])
            yield [_SETS[name].title, len(cells[0]), *(f"{value:.2f}" for value in means[-1])]
    if means:
        yield ["Mean", "", *(f"{statistics.fmean(v):.2f}" for v in zip(*means, strict=True))]


def _fixed_rows(results: list[Result], dtype: str) -> Iterator[list]:
    for method, record in SPDSL.methods.items():
        cells = (tables.cell(results, name, method, dtype) for name in SPDSL.sets)
        yield [record.title, *(tables.accuracy(runs).replace(" (1)", "") for runs in cells)]


def _run(experiment: runner.Experiment, flags: argparse.Namespace, splits: int) -> None:
    def run(name: str, methods: Sequence[str], **changes: Any) -> None:
        chosen = {method: experiment.methods[method] for method in methods}
        part = experiment._replace(sets={name: experiment.sets[name]}, methods=chosen)
        runner.run(part, argparse.Namespace(**vars(flags) | {"splits": splits} | changes))

    for name in experiment.sets:
        run(name, list(experiment.methods))
        if name in _BOTH_PRECISIONS:
            run(name, [_BOTH_PRECISIONS[name]], dtype="float32")
        if name in _REPEATED:
            run(name, _REPEATED[name], splits=flags.repeats)


def main(flags: argparse.Namespace) -> None:
    _run(SPDSL, flags, min(flags.splits, 1))
    _run(IDLSC, flags, flags.splits)
    fixed, drawn = SPDSL.results(flags), IDLSC.results(flags)
    results = [r for r in fixed if r["split"] == 0] + [r for r in drawn if r["split"] < _DRAWS]
    fixed_head = ["Method", *(data_set.title for data_set in SPDSL.sets.values())]
    target_head = ["Data", "Method", "Measure", "Target", "Measured", "Splits", "Outcome"]
    texts = {
        "Fixed protocols": tables.table(fixed_head, _fixed_rows(results, flags.dtype)),
        "Targets": tables.table(target_head, _target_rows(results, flags.dtype)),
        "Repeats": tables.table(
            [*target_head[:3], "All runs", "Met"], _repeat_rows(fixed + drawn, flags.dtype)
        ),
        "Precision": tables.table(
            ["Data", "Splits", "float64", "float32"], _precision_rows(results)
        ),
    }
    tables.publish(texts, flags.page)


if __name__ == "__main__":
    runner.launch(main, PARSER)
