"""Time every operation beside its fastest peer, in float64, and print a Markdown table.

    env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE python -m experiments.benchmark --data_dir=DATA

Without --data_dir it uses synthetic matrices of the same sizes. Run nothing else meanwhile.
"""

import json
import re
from pathlib import Path
from typing import Any

import jax
from absl import app, flags

from experiments import measure
from experiments.benchmarks.cases import GROUPS, Case

DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder of real data sets.")
GROUP = flags.DEFINE_multi_enum("group", list(GROUPS), list(GROUPS), "The groups of cases to run.")
MATCH = flags.DEFINE_string("match", "", "Run only the cases whose 'operation n=N' matches this.")
OUTPUT = flags.DEFINE_string("output", None, "Also write the rows to this JSON-lines file.")
PLOT = flags.DEFINE_string("plot", None, "Draw the ratio against n into this image.")

HEAD = (
    "Operation",
    "n",
    "N",
    "spdjax",
    "Peer",
    "Ratio",
    "Target",
    "Other interfaces",
    "First call",
    "Memory",
    "Agreement",
)


def run_case(case: Case) -> dict[str, Any]:
    jax.clear_caches()
    with measure.peak_memory() as memory:
        first, ours = measure.timed(case.ours)
    peer_once, peer = measure.timed(case.peer)
    for other in case.others.values():
        measure.timed(other)
    times = measure.alternate(
        [case.ours, case.peer, *case.others.values()], 3 if peer_once < 3 else 1, 0.12
    )
    return {
        "operation": case.operation,
        "n": case.n,
        "count": case.count,
        "seconds": times[0],
        "peer_seconds": times[1],
        "target": case.target,
        "others": dict(zip(case.others, times[2:], strict=True)),
        "first_seconds": first,
        "added_bytes": memory[1] - memory[0],
        "agreement": case.compare(ours, peer),
    }


def format_row(row: dict[str, Any]) -> str:
    ratio = row["peer_seconds"] / row["seconds"]
    others = (f"{name} {row['peer_seconds'] / t:.1f}" for name, t in row["others"].items())
    return measure.table_row(
        [
            row["operation"],
            row["n"] or "",
            row["count"] or "",
            measure.duration(row["seconds"]),
            measure.duration(row["peer_seconds"]),
            f"{ratio:.1f}" if ratio >= row["target"] else f"**{ratio:.2f}**",
            row["target"],
            ", ".join(others),
            f"{row['first_seconds']:.1f} s",
            f"{row['added_bytes'] / 1e6:.0f} MB",
            row["agreement"],
        ]
    )


def plot_ratios(rows: list[dict[str, Any]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for operation in ("pairwise stein", "pairwise aim", "mean aim", "pairwise lem"):
        chosen = [row for row in rows if row["operation"] == operation]
        sizes = [row["n"] for row in chosen]
        ratios = [row["peer_seconds"] / row["seconds"] for row in chosen]
        (line,) = axes.loglog(sizes, ratios, "o-", label=operation)
        axes.step(
            sizes, [row["target"] for row in chosen], ":", where="mid", color=line.get_color()
        )
    sizes, ratios = [3, 5, 10, 22, 63, 128, 401], [1, 2, 3, 5, 10, 20, 50]
    axes.set_xticks(sizes, map(str, sizes))
    axes.set_yticks(ratios, map(str, ratios))
    axes.minorticks_off()
    axes.set(xlabel="matrix size n", ylabel="times faster than pyRiemann (dotted: target)")
    axes.legend()
    figure.savefig(path, dpi=110)


def main(_: list[str]) -> None:
    folder = Path(DATA_DIR.value) if DATA_DIR.value else None
    print(measure.hardware(), measure.table_head(*HEAD), sep="\n\n", flush=True)
    rows = []
    for group in GROUP.value:
        for case in GROUPS[group](folder):
            if re.search(MATCH.value, f"{case.operation} n={case.n}"):
                rows.append(run_case(case))
                print(format_row(rows[-1]), flush=True)
                if OUTPUT.value:
                    Path(OUTPUT.value).write_text("".join(json.dumps(row) + "\n" for row in rows))
    if PLOT.value:
        plot_ratios(rows, PLOT.value)


if __name__ == "__main__":
    app.run(main)
