"""SPDSL's Tables I to III: image sets, materials and actions, by every method of the paper.

python -m experiments.spdsl_tables --data_dir=DATA
"""

import argparse
import statistics
from collections.abc import Sequence

from experiments.papers import runner, tables
from experiments.papers.data import SPDSL_SETS
from experiments.papers.spdsl_methods import METHODS
from experiments.papers.storage import Result

EXPERIMENT = runner.Experiment("spdsl", SPDSL_SETS, METHODS)
#: The paper's own data, and then what stands in for it.
TABLES = {
    "I": ("ytc", "eth80_sets"),
    "II": ("uiuc", "kth_tips"),
    "III": ("hdm05", "hdm05_11", "msr", "fpha"),
}
_RIVALS = ("spdml_aim", "spdml_stein", "leml")

PARSER = runner.make_parser(__doc__, EXPERIMENT)
PARSER.add_argument("--table", choices=TABLES, help="Only this table.")


def paper_table(results: list[Result], names: Sequence[str], dtype: str) -> str:
    head, columns = ["Method"], [[method.title for method in METHODS.values()]]
    for name in names:
        cells = [tables.cell(results, name, method, dtype) for method in METHODS]
        if any(cells):
            head += [SPDSL_SETS[name].title + " (stand-in)" * (name != names[0]), "First", "s"]
            columns += [
                list(map(f, cells)) for f in (tables.accuracy, tables.first, tables.seconds)
            ]
    return tables.table(head, zip(*columns, strict=True)) if columns[1:] else "No results."


def rivals_table(results: list[Result], dtype: str) -> str:
    """The default's lead over each other reduction, on the splits that the two share."""
    rows = []
    for rival in _RIVALS:
        row, leads = [METHODS[rival].title], []
        for name in SPDSL_SETS:
            cells = [tables.cell(results, name, method, dtype) for method in ("default_lem", rival)]
            ours, theirs = tables.on_common_splits(cells)
            if ours:
                leads.append(tables.mean(ours) - tables.mean(theirs))
            if cells[0]:
                row.append(f"{leads[-1]:+.1f} ({len(ours)})" if ours else tables.NOT_RUN)
        rows.append([*row, f"{statistics.fmean(leads):+.1f}" if leads else ""])
    sets = [s.title for n, s in SPDSL_SETS.items() if tables.cell(results, n, "default_lem", dtype)]
    return tables.table(["Lead over", *sets, "Mean"], rows)


def main(flags: argparse.Namespace) -> None:
    chosen = {flags.table: TABLES[flags.table]} if flags.table else TABLES
    sets = {name: SPDSL_SETS[name] for names in chosen.values() for name in names}
    runner.run(EXPERIMENT._replace(sets=sets), flags)
    results = EXPERIMENT.results(flags)
    texts = {f"SPDSL {t}": paper_table(results, names, flags.dtype) for t, names in chosen.items()}
    tables.publish(texts | {"Reductions": rivals_table(results, flags.dtype)}, flags.page)


if __name__ == "__main__":
    runner.launch(main, PARSER)
