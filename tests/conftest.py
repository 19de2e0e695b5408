import os
import tempfile
from pathlib import Path

import numpy as np
import pytest


def pytest_configure(config):
    """Compilation is most of the suite's time, so its processes share what they compile."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="spdjax-tests-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.3"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("SPDJAX_DATA")
    if not folder:
        pytest.skip("set SPDJAX_DATA to the folder of real data sets")
    return Path(folder)
