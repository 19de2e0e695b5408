import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from spdjax.io import read


def test_folder_per_class_in_natural_order(tmp_path, stack):
    for name in ("c2", "c10", ".git", "__MACOSX"):
        (tmp_path / name).mkdir()
    np.save(tmp_path / "c2/1.npy", stack[0])
    scipy.io.savemat(tmp_path / "c2/2.mat", {"temp": stack[1], "id": 7})
    np.savetxt(tmp_path / "c2/10.CSV", stack[2], delimiter=",")
    np.savetxt(tmp_path / "c10/a.txt", stack[3])
    np.savez(tmp_path / "c10/b.npz", x=stack[4:])
    for name in ("README.txt", "c2/._1.npy", "c2/Thumbs.db", "c10/~$a.csv"):
        (tmp_path / name).write_text("junk")
    data = read(tmp_path)
    assert_array_equal(data.matrices, stack)
    assert data.labels.tolist() == ["c2"] * 3 + ["c10"] * 3


def test_flat_folder_with_a_table_that_names_the_files(tmp_path, stack):
    for number, matrix in zip((1, 2, 10, 11), stack, strict=False):
        np.save(tmp_path / f"t{number}.npy", matrix)
    assert read(tmp_path).labels is None
    table = tmp_path / "labels.csv"
    table.write_text("file,label,who\nt1.npy,a,1\nt10.npy,b,1\nt11.npy,b,2\nt2.npy,a,2\n")
    with pytest.raises(ValueError, match="--labels"):
        read(tmp_path)
    data = read(tmp_path, labels=table, groups=table, groups_key="who")
    assert_array_equal(data.matrices, stack[:4])
    assert (data.labels.tolist(), data.groups.tolist()) == (list("aabb"), [1, 2, 1, 2])


def test_folder_refusals(tmp_path, stack):
    def refused(cause):
        with pytest.raises(ValueError, match=cause):
            read(tmp_path)

    refused("holds no file")
    (tmp_path / "a").mkdir()
    refused("Each subfolder is a class")
    np.save(tmp_path / "a/1.npy", stack[0])
    np.save(tmp_path / "a/2.npy", np.eye(3))
    refused(r"2.npy holds shape \(3, 3\)")
    np.save(tmp_path / "loose.npy", stack[0])
    refused("both subfolders and files")
