import tracemalloc

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from spdjax.io import check_writable, read, read_labels, write, write_chunks


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".NPY"])
def test_stacks_round_trip(tmp_path, stack, suffix):
    stack, path = stack.astype(np.float32), tmp_path / f"x{suffix}"
    write(path, stack)
    assert_array_equal(read(path).matrices, stack, strict=True)
    write_chunks(path, (stack[i : i + 4, ::-1, ::-1] for i in (0, 4)), 6)
    assert_array_equal(read(path).matrices, stack[:, ::-1, ::-1], strict=True)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".csv", ".txt"])
def test_codes_and_labels_round_trip(tmp_path, stack, names, suffix):
    path = tmp_path / f"x{suffix}"
    write(path, stack[:, 0])
    assert_array_equal(read(path, kind="histograms").matrices, stack[:, 0])
    for labels in (names, names.astype(object), [-1, 1, 1], ["=1+1", "=1+1", "a;b", '"c', "'@d"]):
        write(path, labels)
        assert read_labels(path, count=len(labels)).tolist() == list(labels)
    write_chunks(path, [["a", "a"], ["longer"]], 3)
    assert read_labels(path).tolist() == ["a", "a", "longer"]


def test_matlab_gets_its_own_conventions(tmp_path, stack, names):
    write(tmp_path / "x.mat", stack, "reduced")
    assert_array_equal(scipy.io.loadmat(tmp_path / "x.mat")["reduced"][:, :, 1], stack[1])
    write(tmp_path / "y.mat", names)
    assert scipy.io.whosmat(tmp_path / "y.mat") == [("labels", (6, 1), "cell")]


def test_formulas_stay_text(tmp_path):
    write(tmp_path / "y.csv", ["=1+1", "@a", "-b", "-1", "c"])
    assert (tmp_path / "y.csv").read_text() == "'=1+1\n'@a\n'-b\n-1\nc\n"


def test_refusals(tmp_path, stack):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        check_writable(tmp_path / "no" / "x.npy")
    with pytest.raises(ValueError, match="must end in"):
        check_writable(tmp_path / "x.pkl")
    with pytest.raises(ValueError, match="stack of matrices"):
        write(tmp_path / "x.csv", stack)
    with pytest.raises(ValueError, match="no variable name"):
        write(tmp_path / "x.mat", stack, "_hidden")


def test_bad_chunks_leave_the_old_file(tmp_path, stack):
    path = tmp_path / "x.npy"
    write(path, stack)
    for chunks in ([], [stack], [stack] * 3, [stack, stack[:, :2]], [stack, stack * 1j]):
        with pytest.raises(ValueError, match="promised|cannot follow"):
            write_chunks(path, chunks, 12)
    assert_array_equal(np.load(path), stack)
    assert list(tmp_path.iterdir()) == [path]


def test_streaming_holds_only_a_few_blocks(tmp_path):
    tracemalloc.start()
    write_chunks(tmp_path / "x.npy", (np.full((100, 125), float(i)) for i in range(50)), 5000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000  # Of 5 MB written.
    assert_array_equal(np.load(tmp_path / "x.npy")[::100, 0], np.arange(50))
