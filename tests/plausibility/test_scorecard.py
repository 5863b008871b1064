import dataclasses

import numpy as np
import pandas as pd
import pytest

from flycircuit import Circuit, FlycircuitError, Protocol, simulate
from flycircuit.analysis import responded, responders
from flycircuit.cli import main
from flycircuit.plausibility.assays import kc_responses, present
from flycircuit.plausibility.card import nearest_named
from flycircuit.recording.spikes import Spikes


def test_the_criterion_on_spikes_whose_answer_is_known(fly, odours):
    recording = simulate(fly, Protocol(odours[:1], repeats=4, baseline=0.7))
    # KC 0 is silent at rest. KCs 1 and 2 have 0, 2, 0, 2 spikes there: a bar of 1 + 3.5 × 1.155.
    rest, odour = [[0] * 4, [0, 2, 0, 2], [0, 2, 0, 2]], [[1, 1, 0, 0], [5] * 4, [6, 0, 0, 0]]
    entries = [
        (trial, start + n, cell)
        for start, counts in ((300, rest), (800, odour))
        for (cell, trial), count in np.ndenumerate(counts)
        for n in range(count)
    ]
    recording = dataclasses.replace(recording, spikes={"KC": Spikes(*np.array(sorted(entries)).T)})
    assert responded(recording).sum(axis=0)[:3].tolist() == [2, 0, 1]
    assert np.flatnonzero(responders(recording)).tolist() == [0]
    with pytest.raises(FlycircuitError, match=r"baseline of at least 0\.7 s"):
        responded(simulate(fly, odours[:3]))


def test_blocking_apl_makes_the_code_denser_and_more_correlated(fly, odours):
    intact, blocked = (
        kc_responses(present(fly.replace({"apl.gain": gain}), odours[1::8], 0)) for gain in (1, 0)
    )
    assert 3 < intact["responding"] < 10 < blocked["responding"]
    assert 1 < intact["spikes"] < 5 and intact["spontaneous"] < 0.5
    assert blocked["correlation"] > intact["correlation"]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("adult", {"input.transform": "pn_rates"}),
        ("adult", {"wiring.edges": "flywire"}),
        ("fly", {"input.transform": "pn_rates"}),
    ],
)
def test_which_rows_were_fitted_does_not_go_by_the_inputs_transform(name, changes):
    assert nearest_named(Circuit.load(name).replace(changes)) == name


def test_the_command_keeps_failures_and_says_what_was_fitted(tmp_path):
    out = str(tmp_path / "card")
    assert (
        main(["scorecard", "fly", "--limit", "4", "--seeds", "2", "--jobs", "2", "--out", out]) == 0
    )
    card = pd.read_csv(tmp_path / "card" / "scorecard.csv", index_col="quantity")
    rest = card.loc["PN rate in clean air"]
    assert rest["model"] == pytest.approx(4.6, rel=0.05) and rest["basis"] == "imposed"
    assert rest["model_low"] < rest["model"] < rest["model_high"]
    assert not card.loc["Decay of a KC's EPSP", "matches"]
    assert card.loc["KCs that respond", "basis"] == "fitted"
    orco = card.loc["Claws moved to working glomeruli without Orco"]
    assert orco["model"] > orco["fly_high"] and orco["basis"] == "predicted"
    assert main(["plot", out, "--out", str(tmp_path / "card.svg")]) == 0
