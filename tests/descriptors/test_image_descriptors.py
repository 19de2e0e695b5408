import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from experiments import descriptor_peers as peers
from spdjax import descriptors

SMALL_BANK = {"scales": 2, "orientations": 4}
SPD = {
    "brodatz_covariance": {"block": 8},
    "eth80_covariance": {},
    "ethz_covariance": {},
    "region_covariance": {},
    "gabor_covariance": SMALL_BANK,
    "sift_covariance": {},
    "sift_subspace": {},
}
ALL = SPD | {"dense_sift": {"patch": 12, "stride": 2}, "hog": {}, "lbp_histograms": {"block": 8}}


def arguments(name, rng):
    """Three noisy images with a flat corner, then a constant one."""
    images = rng.integers(0, 256, (4, 26, 33, 3), np.uint8)
    images[:, :6, :6] = images[3] = 200
    masks = rng.random((4, 26, 33)) < 0.6
    return {
        "ethz_covariance": (images,),
        "region_covariance": (images, masks),
        "eth80_covariance": (images[..., 0], masks),
    }.get(name, (images[..., 0],))


@pytest.mark.parametrize("name", ALL)
def test_matches_an_independent_implementation(name, rng):
    stacks = arguments(name, rng)
    result = getattr(descriptors, name)(*stacks, **ALL[name])
    assert type(result) is np.ndarray and result.dtype == np.float64
    expected = peers.each(getattr(peers, name), *(x[:3] for x in stacks), **ALL[name])
    # scikit-image adds up HOG cells in float32.
    tolerance = 1e-6 if name == "hog" else 1e-11
    assert_allclose(result[:3], expected, rtol=0, atol=tolerance * expected.max())
    if name in SPD:
        assert np.linalg.eigvalsh(result).min() > 0
        assert np.array_equal(result, result.mT)


@pytest.mark.parametrize("name", ALL)
def test_float32_under_jit_and_vmap_on_any_platform(name, rng):
    images, *masks = arguments(name, rng)
    expected = getattr(descriptors, name)(images, *masks, **ALL[name])
    single = (images if name == "region_covariance" else images / 255).astype(np.float32)
    traced = jax.jit(jax.vmap(lambda *x: getattr(descriptors, name)(*x, **ALL[name])))
    result = np.asarray(traced(single, *masks))
    assert_allclose(result, expected, rtol=0, atol=2e-4 * expected.max())
    if name in SPD:
        assert np.isfinite(np.linalg.cholesky(result)).all()
    single[1, 9, 9] = np.nan
    poisoned = np.isnan(traced(single, *(np.ones_like(m) for m in masks))).reshape(4, -1).any(1)
    assert poisoned.tolist() == [False, True, False, False]
    with jax.enable_x64(True):
        module = jax.export.export(traced, platforms=["cuda", "tpu"])(single, *masks).mlir_module()
    assert "xf64>" not in module


def test_pixel_types_and_leading_axes(rng):
    (images,) = arguments("brodatz_covariance", rng)
    expected = descriptors.brodatz_covariance(images, block=8)
    for same in images / 255, (images.astype(np.uint16) * 257).astype(">u2"), images.astype(int):
        result = descriptors.brodatz_covariance(same.reshape(2, 2, 26, 33), block=8)
        assert_allclose(result, expected.reshape(2, 2, 12, 5, 5), atol=1e-12)
    assert descriptors.brodatz_covariance(images.astype(np.float32), block=8).dtype == np.float32


def test_pixels_outside_a_shared_mask_do_not_count(rng):
    features, mask = rng.normal(size=(2, 6, 7, 3)) + 1e6, rng.random((6, 7)) < 0.5
    features[:, ~mask] = np.nan
    expected = [np.cov(x[mask].T) for x in features]
    assert_allclose(descriptors.region_covariance(features, 255 * mask, ridge=0), expected, 1e-8)


def test_sift_of_a_ramp_has_one_orientation():
    ramp = np.tile(np.arange(26, dtype=np.uint8)[:, None], (4, 1, 33))
    cells = descriptors.dense_sift(ramp, patch=12, stride=2)[0].reshape(8, 11, 16, 8)
    assert_allclose(cells[3, 5], np.tile(np.eye(8)[2] / 4, (16, 1)), atol=1e-14)


def test_every_binary_pattern_can_have_its_own_bin(rng):
    (images,) = arguments("lbp_histograms", rng)
    result = descriptors.lbp_histograms(images, block=13, uniform=False)
    assert_allclose(result, peers.each(peers.lbp_histograms, images, block=13, uniform=False))
    assert_allclose(result.sum(-1), 1)
    assert_allclose(result[3, :, 255], 1)


def test_a_subspace_does_not_depend_on_its_basis(rng):
    basis = np.linalg.qr(rng.normal(size=(7, 3)))[0]
    weights = rng.normal(size=(4, 20, 3))
    weights[3, :, 2] = 0
    result = descriptors.subspace_embedding(weights @ basis.T, rank=3) - 1e-3 * np.eye(7)
    assert_allclose(result, [basis @ basis.T] * 3 + [basis[:, :2] @ basis[:, :2].T], atol=1e-12)


def test_large_subspaces_are_exact_however_slowly_the_spectrum_decays(rng):
    basis = np.linalg.qr(rng.normal(size=(100, 100)))[0]
    singular_values = np.array([0.1, 0.7, 0.95, 0.999])[:, None, None] ** np.arange(100)[:, None]
    result = descriptors.subspace_embedding(singular_values * basis.T) - 1e-3 * np.eye(100)
    assert_allclose(result, [basis[:, :4] @ basis[:, :4].T] * 4, atol=1e-9)


GREY = np.zeros((2, 20, 20))


@pytest.mark.parametrize(
    ("name", "stacks", "settings", "message"),
    [
        ("hog", [np.zeros((2, 20, 20, 3))], {}, "colour channels"),
        ("hog", [GREY[:0]], {}, "not empty"),
        ("hog", [GREY * 1j], {}, "complex"),
        ("hog", [GREY + [[[0]], [[np.inf]]]], {}, "infinite values in image 1"),
        ("hog", [[GREY[0], GREY[0, 1:]]], {}, "one shape"),
        ("ethz_covariance", [GREY], {}, "RGB"),
        ("brodatz_covariance", [GREY], {}, "at least 32 x 32"),
        ("eth80_covariance", [GREY, GREY[:, 1:]], {}, "masks must have shape"),
        ("eth80_covariance", [GREY, GREY + [[[1]], [[0]]]], {}, "index 1 is empty"),
        ("region_covariance", [GREY], {"ridge": -1}, "ridge must be"),
        ("gabor_covariance", [GREY], {"support": 8}, "odd"),
        ("dense_sift", [GREY], {"patch": 10}, "multiple of 4"),
        ("subspace_embedding", [GREY], {"rank": 20}, "rank must be below"),
    ],
)
def test_bad_input_names_its_cause(name, stacks, settings, message):
    with pytest.raises(ValueError, match=message):
        getattr(descriptors, name)(*stacks, **settings)
