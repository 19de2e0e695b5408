"""The data sets: how each is read, turned into SPD matrices and split."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from spdjax import datasets, descriptors

Arrays = Mapping[str, np.ndarray]
Indices = tuple[np.ndarray, np.ndarray]


def _shuffled_classes(labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    return [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]


def _halves(data: Arrays, rng: np.random.Generator, classes: int | None = None) -> Indices:
    """Half of each class, or of some random classes. Odd samples go to each side in turn."""
    members = _shuffled_classes(data["labels"], rng)
    order = np.concatenate([members[i] for i in rng.permutation(len(members))[:classes]])
    return order[::2], order[1::2]


def _gallery_and_probe(data: Arrays, rng: np.random.Generator) -> Indices:
    members = _shuffled_classes(data["labels"], rng)
    return np.concatenate([m[:3] for m in members]), np.concatenate([m[3:9] for m in members])


def _fixed(data: Arrays, rng: np.random.Generator) -> Indices:
    return np.flatnonzero(data["is_train"]), np.flatnonzero(~data["is_train"])


@dataclasses.dataclass(frozen=True)
class DataSet:
    """Attributes:
    file: The name of its .npz file, or None if it comes only as a folder.
    read: Reads the original folder, or is None if it comes only as a file.
    describe: From the arrays of either to `x`, `labels` and whatever `split` needs.
    size: The paper's reduced size or number of atoms.
    learn: From `x` and the training indices to matrices, for a descriptor that is itself fitted.
    """

    title: str
    file: str | None
    read: Callable[[Path], Arrays] | None
    describe: Callable[[Arrays], Arrays]
    size: int
    split: Callable[[Arrays, np.random.Generator], Indices] = _halves
    learn: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None


def _some_of_each(labels: np.ndarray, count: int | None) -> np.ndarray:
    members = _shuffled_classes(labels, np.random.default_rng(0))
    return np.sort(np.concatenate([m[:count] for m in members]))


def _each_image(descriptor: Callable, per_class: int | None = None) -> Callable[[Arrays], Arrays]:
    def describe(raw: Arrays) -> Arrays:
        kept = _some_of_each(raw["labels"], per_class)
        return {"x": descriptor(raw["images"][kept]), "labels": raw["labels"][kept]}

    return describe


def _material(images: np.ndarray) -> np.ndarray:
    resized = [Image.fromarray(i).resize((400, 400), Image.Resampling.BICUBIC) for i in images]
    return descriptors.sift_covariance(np.stack(resized))


def _image_sets(raw: Arrays, key: str = "images") -> Arrays:
    _, first, lengths = np.unique(raw["groups"], return_index=True, return_counts=True)
    x = descriptors.image_set_covariance(raw[key], lengths)
    return {"x": x, "labels": raw["labels"][first]}


def _skeletons(raw: Arrays) -> Arrays:
    x = descriptors.joint_covariance(raw["joints"].astype(np.float64), raw["lengths"])
    return {"x": x, "labels": raw["labels"]}


def _msr(raw: Arrays) -> Arrays:
    data = {**_skeletons(raw), "is_train": raw["subjects"] % 2 == 0}
    return {name: array[raw["standard"]] for name, array in data.items()}


def _fpha(raw: Arrays) -> Arrays:
    if "joints" in raw:
        return _skeletons(raw)
    return {"x": raw["covariances"], "labels": raw["labels"], "is_train": raw["is_train"]}


def _bci(raw: Arrays) -> Arrays:
    return {"x": raw["covariances"], "labels": raw["labels"], "is_train": raw["sessions"] == 0}


def _brodatz(raw: Arrays) -> Arrays:
    x = descriptors.brodatz_covariance(raw["images"])
    return {"x": np.concatenate(x), "labels": np.repeat(raw["labels"], x.shape[1])}


def _eth80(raw: Arrays) -> Arrays:
    return {"x": descriptors.eth80_covariance(raw["images"], raw["masks"]), "labels": raw["labels"]}


def _yale(raw: Arrays) -> Arrays:
    """Nine random lightings of each subject of the extension: the paper's 252 images."""
    extension = raw["class_names"][raw["labels"]] >= "yaleB11"
    chosen = {name: raw[name][extension] for name in ("images", "labels")}
    return _each_image(descriptors.sift_subspace, 9)(chosen)


def _clips(raw: Arrays) -> Arrays:
    ends = np.cumsum(raw["lengths"])
    rows = np.linspace(ends - raw["lengths"], ends - 1, 25, axis=1).round().astype(int)
    return {"x": raw["images"][rows], "labels": raw["labels"][ends - 1]}


def _actions(clips: np.ndarray, train: np.ndarray) -> np.ndarray:
    return descriptors.hog_subspace(clips, basis=descriptors.fit_hog_basis(clips[train]))


_half_size_eth80 = functools.partial(datasets.load_eth80, shrink=2)
_materials = functools.partial(datasets.load_images, size=400)

SPDSL_SETS = {
    "ytc": DataSet(
        "YouTube Celebrities",
        None,
        functools.partial(datasets.load_image_sets, size=20),
        _image_sets,
        40,
        _gallery_and_probe,
    ),
    "eth80_sets": DataSet(
        "ETH-80 sets",
        "eth80",
        functools.partial(_half_size_eth80, masks=False),
        functools.partial(_image_sets, key="images20"),
        40,
        _gallery_and_probe,
    ),
    "uiuc": DataSet("UIUC", None, _materials, _each_image(_material), 40),
    # 24 images of each of nine classes are as many as UIUC has.
    "kth_tips": DataSet("KTH-TIPS", "kth_tips_9class", _materials, _each_image(_material, 24), 40),
    "hdm05": DataSet("HDM05", None, datasets.load_skeletons, _skeletons, 30),
    "hdm05_11": DataSet("HDM05-11", "hdm05_11class", datasets.load_skeletons, _skeletons, 30),
    "msr": DataSet("MSR", "msr_action3d", datasets.load_msr_action3d, _msr, 30),
    "fpha": DataSet("FPHA", "fpha_cov", datasets.load_fpha, _fpha, 30),
}

FIXED_SETS = {
    "bci": DataSet("BCI", "bci_iv_2a_s09", None, _bci, 8, _fixed),
    # The original FPHA folder does not say which sequences are for training.
    "fpha": dataclasses.replace(SPDSL_SETS["fpha"], read=None, split=_fixed),
    "msr": dataclasses.replace(SPDSL_SETS["msr"], split=_fixed),
}

IDLSC_SETS = {
    "brodatz16": DataSet(
        "Brodatz 16",
        "brodatz",
        datasets.load_brodatz,
        _brodatz,
        80,
        functools.partial(_halves, classes=16),
    ),
    "brodatz111": DataSet("Brodatz 111", "brodatz", datasets.load_brodatz, _brodatz, 555),
    "yale": DataSet(
        "Yale",
        "yaleb_cropped",
        functools.partial(datasets.load_yale, size=(96, 84), poses=[0]),
        _yale,
        84,
    ),
    "kth_actions": DataSet(
        "KTH actions",
        None,
        functools.partial(datasets.load_image_sets, size=(60, 80)),
        _clips,
        30,
        learn=_actions,
    ),
    "eth80": DataSet("ETH-80", "eth80", _half_size_eth80, _eth80, 40),
    "ethz": DataSet(
        "ETHZ",
        None,
        functools.partial(datasets.load_images, size=(64, 32), color=True),
        _each_image(descriptors.ethz_covariance, 10),
        80,
    ),
    "att": DataSet(
        "AT&T", "att_faces", datasets.load_att_faces, _each_image(descriptors.gabor_covariance), 80
    ),
}
