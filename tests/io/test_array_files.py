import zipfile
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from spdjax.io import read, read_labels

Y = np.array([1, 1, 2, 2, 5, 5])


def cells(items):
    array = np.empty((len(items), 1), object)
    for i, item in enumerate(items):
        array[i, 0] = item
    return array


@pytest.fixture(params=["5", "7.3"])
def mat(request, tmp_path):
    def save(**variables):
        path = tmp_path / "data.mat"
        path.unlink(missing_ok=True)
        if request.param == "5":
            scipy.io.savemat(path, variables, do_compression=True)
        else:
            hdf5storage.savemat(str(path), variables, format="7.3", store_python_metadata=False)
        return path

    return save


@pytest.fixture
def npz(tmp_path):
    def save(**variables):
        np.savez(tmp_path / "data.npz", **variables)
        return tmp_path / "data.npz"

    return save


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "complex128"])
@pytest.mark.parametrize("axis", [0, 2])
def test_matlab_stacks_keep_values_and_dtype(mat, stack, dtype, axis):
    # Asymmetric, so that a transposed reading would show.
    stack = (100 * np.triu(stack) * (1 + 2j if "complex" in dtype else 1)).astype(dtype)
    data = read(mat(C=np.moveaxis(stack, 0, axis), y=Y[:, None] * 1.0, fs=250.0, mean=stack[0]))
    assert_array_equal(data.matrices, stack, strict=True)
    assert_array_equal(data.labels, Y, strict=True)
    assert data.groups is None


def test_matlab_cells_and_structs(mat, stack, names):
    data = read(mat(study={"covs": cells(stack), "who": cells(names.tolist()), "groups": Y}))
    assert_array_equal(data.matrices, stack)
    assert_array_equal(data.labels, names)
    assert_array_equal(data.groups, Y)
    assert_array_equal(read(mat(c=cells([np.eye(3)] * 3))).matrices, [np.eye(3)] * 3)
    assert_array_equal(read(mat(c=cells(stack[:1]))).matrices, stack[:1])


def test_matlab_struct_array(mat, stack):
    trials = np.empty((1, 6), [("cov", object), ("kind", object)])
    for i in range(6):
        trials[0, i] = stack[i], float(Y[i])
    data = read(mat(trials=trials))
    assert_array_equal(data.matrices, stack)
    assert_array_equal(data.labels, Y)


def test_matlab_char_labels(tmp_path, mat, stack, names):
    assert read(mat(x=stack, y="aabbcc"), labels_key="y").labels.tolist() == list("aabbcc")
    padded = np.array([[ord(letter) for letter in name.ljust(9)] for name in names], np.uint16)
    with h5py.File(tmp_path / "y.mat", "w") as file:
        file.create_dataset("y", data=padded.T).attrs["MATLAB_class"] = np.bytes_("char")
    assert_array_equal(read_labels(tmp_path / "y.mat"), names)
    scipy.io.savemat(tmp_path / "y.mat", {"y": names})
    assert_array_equal(read_labels(tmp_path / "y.mat"), names)


def test_ragged_cells_name_the_cell(mat, stack):
    with pytest.raises(ValueError, match=r"cell 2 has shape \(3, 3\)"):
        read(mat(c=cells([stack[0], np.eye(3)]), mean=stack[0]))


def test_matlab_object_is_not_taken_for_labels(tmp_path, stack):
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file["x"] = stack.T
        file.create_dataset("y", data=np.ones((1, 6), "u4")).attrs["MATLAB_object_decode"] = 3
    with pytest.raises(ValueError, match="cellstr"):
        read(tmp_path / "a.mat", need_labels=True)


def test_files_that_matlab_itself_wrote():
    folder = Path(scipy.io.matlab.__file__).parent / "tests" / "data"
    if not folder.is_dir():
        pytest.skip("this SciPy has no test data")
    assert read_labels(folder / "teststringarray_7.4_GLNX86.mat").tolist() == [
        "one",
        "two",
        "three",
    ]
    angles = read_labels(folder / "testhdf5_7.4_GLNX86.mat")
    np.testing.assert_allclose(angles, np.arange(9) * np.pi / 4)


def test_candidates_are_listed_and_options_choose(npz, stack):
    path = npz(a=stack, b=2 * stack, y=Y, subject=Y + 1, age=Y / 3)
    with pytest.raises(ValueError, match=r"'a' \(6, 4, 4\), 'b' .*--matrices_key"):
        read(path)
    with pytest.raises(ValueError, match=r"'y' \(6,\), 'subject' \(6,\)\. .*--labels_key"):
        read(path, matrices_key="b")
    with pytest.raises(ValueError, match="no variable 'z'.*--groups_key"):
        read(path, matrices_key="b", labels_key="y", groups_key="z")
    assert read(path, matrices_key="b", need_labels=False).labels is None
    data = read(path, matrices_key="b", groups_key="subject")
    assert_array_equal(data.matrices, 2 * stack)
    assert_array_equal([data.labels, data.groups], [Y, Y + 1])
    assert_array_equal(read(npz(x=stack, labels=Y, other=-Y)).labels, Y)


def test_bad_labels(npz, stack):
    for labels, cause in [
        (Y[:5], "5 labels for 6 samples"),
        (np.where(Y == 2, np.nan, Y), r"indices \[2, 3\]"),
        (np.eye(6, 3), "one vector"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read(npz(x=stack, labels=labels))
    with pytest.raises(ValueError, match=r"no vector of 6 labels.*'y' \(5,\).*--labels"):
        read(npz(x=stack, y=Y[:5]), need_labels=True)


def test_cube_is_read_by_symmetry_even_in_mixed_units(npz, stack):
    units = np.array([1, 1e-5, 1e-11, 1e-13])
    cube = stack[:4] * np.outer(units, units)
    for axis in (0, 2):
        assert_array_equal(read(npz(x=np.moveaxis(cube, 0, axis))).matrices, cube)
    path = npz(x=np.moveaxis(np.triu(cube), 0, 2))
    with pytest.raises(ValueError, match="--sample_axis"):
        read(path)
    assert_array_equal(read(path, sample_axis=-1).matrices, np.triu(cube))
    with pytest.raises(ValueError, match="cannot be 3"):
        read(path, sample_axis=3)


def test_other_shapes(npz, stack):
    assert_array_equal(read(npz(x=stack[0])).matrices, stack[:1])
    assert_array_equal(read(npz(x=stack[:, None])).matrices, stack)
    assert_array_equal(read(npz(x=stack.astype(">f8"))).matrices, stack, strict=True)
    assert read(npz(x=np.ones((5, 1, 1)))).matrices.shape == (5, 1, 1)
    assert_array_equal(read(npz(p=stack[:, 0], y=Y), kind="histograms").matrices, stack[:, 0])
    for array, cause in [(np.ones((5, 3, 9)), "raw signals"), (stack[:0], "empty")]:
        with pytest.raises(ValueError, match=cause):
            read(npz(x=array))


def test_memory_map(tmp_path, stack):
    np.save(tmp_path / "x.npy", np.moveaxis(stack, 0, 2))
    np.save(tmp_path / "y.npy", Y)
    data = read(tmp_path / "x.npy", mmap=True, labels=tmp_path / "y.npy")
    assert isinstance(data.matrices, np.memmap)
    assert_array_equal(data.matrices, stack)
    assert_array_equal(data.labels, Y)


def test_pickles_are_refused_unless_unneeded(tmp_path, npz, stack):
    np.save(tmp_path / "x.npy", cells(stack))
    with pytest.raises(ValueError, match="pickled"):
        read(tmp_path / "x.npy")
    with pytest.raises(ValueError, match="pickled"):
        read(npz(x=stack, y=Y.astype(object)))
    assert_array_equal(read(npz(x=stack, y=Y, settings={"a": 1})).labels, Y)


def test_truncated_foreign_and_empty_files(tmp_path, mat, npz, stack):
    np.save(tmp_path / "x.npy", stack)
    for path in (tmp_path / "x.npy", npz(x=stack), mat(x=stack)):
        whole = path.read_bytes()
        for content in (whole[:-40], whole[: len(whole) // 2], whole[:20], b"<html>" * 99, b""):
            path.write_bytes(content)
            with pytest.raises(ValueError, match=f"{path.name} is (truncated|empty)"):
                read(path)
    (tmp_path / "x.xlsx").write_bytes(b"PK")
    with pytest.raises(ValueError, match="xlsx files are not read"):
        read(tmp_path / "x.xlsx")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        read(tmp_path / "absent.npz")


def test_declared_size_is_refused_before_loading(tmp_path):
    shape = (10**7, 500, 500)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file.create_dataset("x", shape, "f8", compression="gzip")
    for name in ("a.npz", "a.mat"):
        with pytest.raises(ValueError, match="needs 20,000.0 GB"):
            read(tmp_path / name)


@pytest.mark.parametrize("name", ["bci_iv_2a_s09", "ssvep_exo_cov", "fpha_cov"])
def test_real_stacks_need_no_option(data_dir, name):
    data = read(data_dir / f"{name}.npz")
    with np.load(data_dir / f"{name}.npz") as stored:
        assert_array_equal(data.matrices, stored["covariances"], strict=True)
        assert_array_equal(data.labels, stored["labels"])
        assert_array_equal(data.groups, stored.get("groups"))
