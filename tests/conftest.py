import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("SPDJAX_DATA")
    if not folder:
        pytest.skip("set SPDJAX_DATA to the folder of real data sets")
    return Path(folder)
