"""The shortcuts that the compiled program takes must not change what it computes."""

import subprocess
from importlib.resources import files

import numpy as np
import pytest

from flycircuit import simulate
from flycircuit.spiking import builds

LAST = 1999


def but_the_last(value, usual):
    return [usual] * LAST + [value]


def test_cells_that_are_alike_run_as_they_would_one_by_one(fly, odours):
    alike = simulate(fly, odours[::10])
    unlike = fly.replace({"kc.adaptation_scale": but_the_last(1.000001, 1.0)})
    counts = simulate(unlike, odours[::10]).counts()
    assert counts.sum() > 1000
    assert np.abs(counts - alike.counts()).sum() < 0.01 * counts.sum()


@pytest.mark.parametrize(
    ("name", "usual", "own"), [("threshold", 1.15, 0.2), ("inhibition_scale", 1.0, 0.0)]
)
def test_one_cell_that_differs_keeps_its_own_value(fly, odours, name, usual, own):
    before = simulate(fly, odours).counts().sum(axis=0)
    changed = fly.replace({f"kc.{name}": but_the_last(own, usual)})
    after = simulate(changed, odours).counts().sum(axis=0)
    assert after[LAST] > 2 * before[LAST] + 10
    assert after[:LAST].sum() == pytest.approx(before[:LAST].sum(), rel=0.1)


def test_every_cell_records_the_inhibition_that_they_share(fly, odours):
    recording = simulate(fly, odours[50:51], traces={"KC.inhibition": [0, 7, LAST]})
    inhibition = recording.traces["KC.inhibition"].values[0]
    assert inhibition.max() > 0.05
    assert np.array_equal(inhibition, np.tile(inhibition[:, :1], 3))


def test_the_programs_exponential_is_as_exact_as_it_says(tmp_path):
    main = """int main() {
        for (float x = -80; x < 80; x += 0.01f)
            printf("%.9g %.9g %.9g\\n", x, _own_exp(x), _own_exp(_bounded(x, -60, 20)));
    }"""
    prelude = (files("flycircuit.spiking") / "templates" / "prelude.cpp").read_text()
    (tmp_path / "main.cpp").write_text(prelude + main)
    subprocess.run(["g++", *builds._FAST.split(), "main.cpp"], cwd=tmp_path, check=True)
    x, plain, clipped = np.loadtxt(subprocess.check_output(tmp_path / "a.out").splitlines()).T
    allowed = 3e-7 + 1e-7 * np.abs(x)
    assert np.all(np.abs(plain / np.exp(x) - 1) < allowed)
    assert np.all(np.abs(clipped / np.exp(x.clip(-60, 20)) - 1) < allowed)
