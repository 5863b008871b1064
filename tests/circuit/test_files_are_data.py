"""No text of a circuit or a model reaches Python, Brian2 or the compiler as code."""

import json

import numpy as np
import pytest

from flycircuit import Circuit, FlycircuitError, Model
from flycircuit.circuit.circuit import settings_of
from flycircuit.model.network import describe
from flycircuit.model.trials import trials_of


@pytest.mark.parametrize("code", ["2*ms", "__import__('os').getpid()", "1; exit(0)", "exp(1) ms"])
def test_code_as_any_value_is_refused_or_never_reaches_the_network(code, fly, odours):
    for name in settings_of(fly.circuit):
        try:
            model = Model.from_circuit(fly.circuit.replace({name: code}), odours[:2])
        except FlycircuitError:
            continue
        assert code not in repr(describe(model, trials_of(model, odours[:2], "readout")))
    with pytest.raises(FlycircuitError, match="must be a number"):
        Circuit.load("fly").replace({"readout.tau": code})


def test_a_model_file_with_code_or_a_pickle_is_refused(fly, tmp_path):
    fly.save(tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].item())
    header["circuit"]["pn"]["firing"] = "poisson\nv = 1"
    np.savez(tmp_path / "code.npz", **arrays | {"header": json.dumps(header)})
    np.savez(tmp_path / "pickle.npz", **arrays | {"biases": arrays["biases"].astype(object)})
    for name, cause in (("code", "unknown pn.firing"), ("pickle", "damaged")):
        with pytest.raises(FlycircuitError, match=cause):
            Model.load(tmp_path / f"{name}.npz")
