import pytest

from flycircuit import Circuit, Model, load_dataset


@pytest.fixture(scope="session")
def names():
    return load_dataset("odours").names[51::6]


@pytest.fixture(scope="session")
def adult(names):
    return Model.from_circuit(Circuit.load("adult"), names)
