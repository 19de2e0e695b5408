import numpy as np
import pytest


@pytest.fixture
def stack(rng):
    signals = rng.standard_normal((6, 4, 30))
    return signals @ signals.transpose(0, 2, 1) / 30


@pytest.fixture
def names():
    return np.array(["left hand", "füße", "left hand", "füße", "rest", "rest"])
