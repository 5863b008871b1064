import numpy as np
import pandas as pd
import pytest

from flycircuit import FlycircuitError, PnSpikes, Protocol, Stimulus, load_dataset
from flycircuit.model.trials import trials_of

HALLEM = load_dataset("odours")
TABLE = pd.DataFrame(HALLEM.values, HALLEM.names, HALLEM.columns).iloc[50:53, ::-1]


@pytest.mark.parametrize(
    "stimuli",
    [
        ["ethyl acetate", "hexanal"],
        TABLE,
        HALLEM.values[:2],
        [("=a", 0.5 * Stimulus("hexanal") + TABLE.iloc[0]), ("=a", Stimulus.background("ethanol"))],
        {"pulses": Stimulus.pulses(TABLE.iloc[1], "20 ms", 0.125), "air": np.zeros(24)},
        {"plume": 2 * Stimulus.plume("hexanal", 0.05, "0.1 s", seed=np.int64(3))},
        {"ramp": Stimulus.sampled(TABLE, "100 ms")},
        {"some": PnSpikes({3: ["12 ms", 0.3], "PN7": []}), "all": PnSpikes([[0.123]] * 120)},
    ],
)
def test_a_protocol_that_was_saved_presents_the_same(stimuli, fly, tmp_path):
    protocol = Protocol(stimuli, repeats=2, duration="0.4 s", after="30 s", carry=True)
    protocol.save(tmp_path / "protocol.npz")
    saved, loaded = (
        trials_of(fly, own, "readout")
        for own in (protocol, Protocol.load(tmp_path / "protocol.npz"))
    )
    assert (saved.names, saved.dynamics) == (loaded.names, loaded.dynamics)
    assert saved.frames(slice(2)).std() > 0
    assert np.array_equal(saved.frames(slice(2)), loaded.frames(slice(2)))


def test_another_kind_of_file_is_named(fly, tmp_path):
    fly.save(tmp_path / "model.npz")
    with pytest.raises(FlycircuitError, match="is a flycircuit model file"):
        Protocol.load(tmp_path / "model.npz")
