import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from skimage.exposure import equalize_hist

from experiments import descriptor_peers as peers
from spdjax import descriptors

LENGTHS = np.array([40, 5, 64, 2])


@pytest.fixture
def skeletons(rng):
    return [rng.normal(size=(length, 4, 3)) + 100 for length in LENGTHS]


@pytest.fixture
def sets(rng):
    return [rng.integers(0, 256, (length, 6, 7), np.uint8) for length in (9, 30, 4, 2)]


def test_joints_as_a_list_joined_or_stacked(skeletons):
    expected = peers.each(peers.joint_covariance, skeletons)
    assert_allclose(descriptors.joint_covariance(skeletons), expected, atol=1e-13)
    joined = descriptors.joint_covariance(np.concatenate(skeletons), LENGTHS)
    assert_allclose(joined, expected, atol=1e-13)
    stacked = descriptors.joint_covariance(np.array([[skeletons[0], 2 * skeletons[0]]]))
    assert_allclose(stacked, [[expected[0], 4 * expected[0]]], atol=1e-12)


def test_new_lengths_need_no_compilation(skeletons):
    descriptors.joint_covariance(skeletons)
    shorter = [skeletons[0][:33], skeletons[1][:3], skeletons[2][:50], skeletons[3]]
    with jax.no_tracing():
        result = descriptors.joint_covariance(shorter)
    assert_allclose(result, peers.each(peers.joint_covariance, shorter), atol=1e-13)


def test_image_sets(sets):
    expected = peers.each(peers.image_set_covariance, sets)
    assert_allclose(descriptors.image_set_covariance(sets), expected, atol=1e-13)
    assert_allclose(descriptors.image_set_covariance([x / 255 for x in sets]), expected, atol=1e-13)
    stacked = descriptors.image_set_covariance(np.stack([sets[0], sets[0][::-1]]))
    assert_allclose(stacked, expected[[0, 0]], atol=1e-13)
    assert_allclose(expected[0, -1, :-1], peers.each(equalize_hist, sets[0]).mean(0).ravel())


@pytest.mark.parametrize("width", [7, 2], ids=["few frames", "few pixels"])
def test_unit_determinant(sets, width):
    sets = [x[..., :width] for x in sets]
    settings = {"equalize": False, "unit_determinant": True}
    result = descriptors.image_set_covariance(sets, **settings)
    assert_allclose(result, peers.each(peers.image_set_covariance, sets, **settings), 1e-10)
    assert_allclose(np.linalg.det(result), 1, 1e-9)


@pytest.mark.parametrize(
    "describe", [descriptors.joint_covariance, descriptors.image_set_covariance]
)
def test_float32_traced_with_constant_and_single_frames(rng, describe):
    frames, lengths = rng.random((30, 4, 3), np.float32), np.array([20, 9, 1])
    frames[20:] = 0.7
    traced = jax.jit(lambda x: describe(x, lengths))
    result, exact = np.asarray(traced(frames)), describe(frames.astype(float), lengths)
    assert_allclose(result[0], exact[0], atol=1e-5)
    assert np.linalg.eigvalsh(result.astype(float)).min() > 0 < np.linalg.eigvalsh(exact).min()
    with jax.enable_x64(True):
        exported = jax.export.export(jax.jit(jax.vmap(describe)), platforms=["cuda", "tpu"])
        assert "xf64>" not in exported(frames[None]).mlir_module()


def test_hog_subspace_uses_the_training_sets_principal_axes(rng):
    videos = [rng.integers(0, 256, (length, 16, 24), np.uint8) for length in (25, 25, 40, 12)]
    basis = descriptors.fit_hog_basis(videos[:2])
    features = peers.each(peers.hog, np.concatenate(videos[:2]))
    axes = np.linalg.svd(features - features.mean(0))[2][:10]
    assert_allclose(abs(basis.components @ axes.T), np.eye(10), atol=1e-4)
    expected = peers.each(peers.hog_subspace, videos, basis=basis)
    assert_allclose(descriptors.hog_subspace(videos, basis=basis), expected, atol=1e-5)
    traced = jax.jit(lambda video, basis: descriptors.hog_subspace(video, basis=basis))
    assert_allclose(traced(videos[2], basis), expected[2], atol=1e-4)
    with pytest.raises(ValueError, match="size of the training frames"):
        descriptors.hog_subspace(videos, basis=basis._replace(mean=basis.mean[1:]))
    with pytest.raises(ValueError, match="differing frames"):
        descriptors.fit_hog_basis([0 * video for video in videos[:2]])


def test_bad_sequences(skeletons):
    joined = np.concatenate(skeletons)
    for arguments, message in [
        ((joined, LENGTHS[:3]), "add up to 109, but there are 111"),
        ((joined, [111, 0]), "Sequence 1 has no frames"),
        ((joined, LENGTHS / 1), "vector of integers"),
        (([skeletons[0], skeletons[1][:, :2]],), "sequence 1 is"),
        ((np.zeros((2, 30, 12)),), "Reshape each frame"),
        (([],), "list of"),
    ]:
        with pytest.raises(ValueError, match=message):
            descriptors.joint_covariance(*arguments)
    skeletons[2][63, 1, 1] = np.nan
    with pytest.raises(ValueError, match="NaN or infinite values in sequence 2"):
        descriptors.joint_covariance(skeletons)


@pytest.mark.parametrize(("file", "accuracy"), [("hdm05_11class", 93.9), ("msr_action3d", 78.4)])
def test_reference_accuracy_of_log_euclidean_neighbours(data_dir, file, accuracy):
    with np.load(data_dir / f"{file}.npz") as arrays:
        data = dict(arrays)
    values, vectors = np.linalg.eigh(descriptors.joint_covariance(data["joints"], data["lengths"]))
    logs = (vectors * np.log(values)[:, None] @ vectors.mT).reshape(len(values), -1)
    used = data.get("standard", True)
    is_train = data["subjects"] < 3 if file == "hdm05_11class" else data["subjects"] % 2 == 0
    train, test = used & is_train, used & ~is_train
    predicted = data["labels"][train][cdist(logs[test], logs[train]).argmin(1)]
    assert 100 * np.mean(predicted == data["labels"][test]) == pytest.approx(accuracy, abs=0.05)
