"""Each new shape of network costs a compilation, so the spiking tests share these few models."""

import os

import numpy as np
import pytest
from hypothesis import settings

from flycircuit import Circuit, Model, load_dataset

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def build_cache(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ.setdefault("FLYCIRCUIT_CACHE", str(shared / "cache à part"))


@pytest.fixture(scope="session")
def digits():
    return np.random.default_rng(0).permutation(load_dataset("digits").values)


@pytest.fixture(scope="session")
def signed_digits(digits):
    return digits - digits.mean(axis=0)


@pytest.fixture(scope="session")
def odours():
    return load_dataset("odours").values


@pytest.fixture(scope="session")
def dense(digits):
    return Model.from_circuit(Circuit.load("softhash").replace({"kc.count": 600}), digits)


@pytest.fixture(scope="session")
def fly(odours):
    return Model.from_circuit(Circuit.load("fly"), odours)


@pytest.fixture(scope="session")
def names():
    return load_dataset("odours").names[51::6]


@pytest.fixture(scope="session")
def adult(names):
    return Model.from_circuit(Circuit.load("adult"), names)
