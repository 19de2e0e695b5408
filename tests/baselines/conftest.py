import numpy as np
import pytest
from scipy.linalg import expm


@pytest.fixture(scope="session")
def data():
    """Training matrices (30, 4, 4), test matrices, and the text labels that both share."""
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 3
    logs = 0.6 * rng.normal(size=(3, 4, 4))[labels] + 0.25 * rng.normal(size=(2, 30, 4, 4))
    x = expm((logs + logs.mT) / 2)
    return *((x + x.mT) / 2), np.array(["left", "rest", "right"])[labels]
