"""Compilation dominates these tests, so they share one stack and a few fit configurations."""

import jax
import pytest
from support import base_stack

from spdjax import idlsc, spdsl


@pytest.fixture
def x():
    return base_stack()[0]


@pytest.fixture
def labels():
    return base_stack()[1]


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def reduction():
    return spdsl.fit(*base_stack(), dim=3)


@pytest.fixture(scope="session")
def dictionary():
    return idlsc.fit(0, base_stack()[0], n_atoms=6)


@pytest.fixture
def long_fit():
    """Arguments for iDLSC on mini-batches of 8 samples an atom. It never stops early."""
    x = base_stack(count=200)[0]
    return {"x": x, "n_atoms": 6, "max_iter": 60_000, "batch_size": 48, "max_nonzeros": 2}
