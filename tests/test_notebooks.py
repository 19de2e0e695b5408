"""The notebooks run in this process, where they share compilations with the other tests."""

from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest

from spdjax import Status

FOLDER = Path(__file__).parents[1] / "experiments/notebooks"
#: What each notebook's text promises, given its variables.
CLAIMS = {
    "spdsl": lambda v: v["after"] > v["before"] + 0.02,
    "idlsc": lambda v: v["accuracy"] > 0.9 and v["error"].mean() < v["single"].mean(),
    "batch_solving": lambda v: (
        v["cosines"].min() > 0.95
        and (v["swept"].status == Status.FAILED).tolist() == [0, 0, 0, 1, 0, 0]
    ),
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_clean_and_runs(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    variables = {}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            assert not cell.outputs
            exec(compile(cell.source, f"{path.name}:{cell.id}", "exec"), variables)
    plt.close("all")
    assert CLAIMS[path.stem](variables)
