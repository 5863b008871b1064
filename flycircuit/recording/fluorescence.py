"""What a microscope would see: spikes as the dF/F of a calcium indicator, in noisy frames."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from flycircuit.recording.export import labelled, time_labels
from flycircuit.stimuli.protocol import trial_time
from flycircuit.support.errors import FlycircuitError, unknown, whole_number
from flycircuit.support.resources import require_counts
from flycircuit.support.units import RATE
from flycircuit.support.validators import Number, is_bare

if TYPE_CHECKING:
    from xarray import DataArray


class Indicator(NamedTuple):
    """One spike adds a difference of two exponentials, whose peak is `per_spike` in dF/F."""

    per_spike: float
    rise_tau: float  # s
    decay_tau: float
    highest: float = 10.0  # dF/F of the saturated indicator. This value is our choice.

    @property
    def peak(self) -> float:
        """The peak of exp(-t / decay_tau) - exp(-t / rise_tau)."""
        ratio = self.rise_tau / self.decay_tau
        return ratio ** (ratio / (1 - ratio)) * (1 - ratio)


# The time constants give the published time to the peak, and from there to half of it. Those are of
# mouse neurons (Chen et al. 2013, Nature 499:295; Zhang et al. 2023, Nature 615:884).
INDICATORS = {
    "GCaMP6f": Indicator(0.19, 0.0175, 0.178),
    "GCaMP6m": Indicator(0.13, 0.0299, 0.344),
    "GCaMP6s": Indicator(0.23, 0.0706, 0.686),
    "jGCaMP7f": Indicator(0.21, 0.0665, 0.159),
    "jGCaMP8f": Indicator(0.41, 0.0106, 0.081),
    "jGCaMP8m": Indicator(0.76, 0.0098, 0.156),
    "jGCaMP8s": Indicator(1.11, 0.0171, 0.417),
}


def fluorescence(
    recording: Any,
    indicator: str | Mapping[str, Any] = "GCaMP6f",
    frame_rate: float | str = 10,
    noise: float = 0,
    group: str = "KC",
    seed: int | None = None,
) -> "DataArray":
    """Return each cell's dF/F, as a microscope would record it. F is its mean in the baselines.

    Parameters
    ----------
    indicator : GCaMP6f, 6m or 6s, or jGCaMP7f, 8f, 8m or 8s. Or your own, as in {"per_spike": 0.2,
        "rise_tau": "20 ms", "decay_tau": "400 ms"}, perhaps with the "highest" dF/F.
    frame_rate : in Hz, or with a unit. A frame is the mean over its time, and one begins at the
        onset. The trial's ends have no partial frames.
    noise : the SD of normal noise in each frame, in dF/F.
    group : a key of `spikes`.
    seed : of that noise. By default it is the recording's.

    Returns
    -------
    A labelled array, trial × time × cell. Its times are the frames' middles, in seconds.
    """
    kind, dynamics, cells = _indicator(indicator), recording.dynamics, recording.cells(group)
    hertz = f"{frame_rate} Hz" if is_bare(frame_rate) else frame_rate
    length = 1 / Number(RATE, above=0, most=1 / dynamics.dt).read("frame_rate", hertz)
    noise = Number().read("noise", noise)
    seed = whole_number("seed", recording.seed if seed is None else seed, least=0)

    of_step = np.floor((recording.times + dynamics.dt / 2) / length).astype(int)
    before, end = dynamics.onset * dynamics.dt, (dynamics.steps - dynamics.onset) * dynamics.dt
    frames = np.arange(-int(before / length + 1e-6), int(end / length + 1e-6))
    if frames.max(initial=-1) < 0:
        raise FlycircuitError(f"a frame of {length:g} s outlasts the trial; raise frame_rate")
    require_counts(2 * len(recording.names) * len(frames), len(cells))  # floats take 2 counts
    steps = np.flatnonzero(np.isin(of_step, frames))
    rows = of_step[steps] - frames[0]
    means = csr_matrix((1 / np.bincount(rows)[rows], (rows, steps)), (len(frames), dynamics.steps))

    light = np.ones((len(recording.names), len(frames), len(cells)))
    resting = np.ones((len(recording.names), len(cells)))
    for trial, (active, signal) in enumerate(_signals(recording, group, kind, len(cells))):
        light[trial][:, active] += means @ signal
        resting[trial, active] += signal[: dynamics.onset].sum(axis=0) / max(dynamics.onset, 1)
    light /= resting.mean(axis=0)
    generator = np.random.default_rng(seed)
    for frames_of_trial in light:
        frames_of_trial += noise * generator.standard_normal(frames_of_trial.shape) - 1
    axes = [recording.trials, time_labels((frames + 0.5) * length), cells]
    timing = {"baseline_s": before, "duration_s": (dynamics.offset - dynamics.onset) * dynamics.dt}
    return labelled(light, axes, "dF/F").assign_attrs(timing)


def _signals(
    recording: Any, group: str, kind: Indicator, n_cells: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each trial's cells that hold any calcium, and their added light as steps × cells."""
    from scipy.signal import lfilter  # slow to import

    dynamics, spikes = recording.dynamics, recording.spikes[group]
    kept = np.exp(-dynamics.dt / np.array([[kind.decay_tau], [kind.rise_tau]]))  # in a step
    # A cell that fires at rest has been doing so since long before the trial.
    at_rest = np.bincount(spikes.cell[spikes.step < dynamics.onset], minlength=n_cells)
    steady = at_rest / max(dynamics.onset * len(recording.names), 1) * kept / (1 - kept)
    states = steady.copy()
    for trial in range(len(recording.names)):
        own, states = spikes.of_trial(trial), states if dynamics.carry else steady.copy()
        active = np.union1d(own.cell, np.flatnonzero(states[0] > 1e-9))
        raster = np.zeros((dynamics.steps, len(active)))
        raster[own.step, np.searchsorted(active, own.cell)] = 1
        terms = []
        for (factor,), state in zip(kept, states, strict=True):
            term, (state[active],) = lfilter([1], [1, -factor], raster, 0, state[None, active])
            terms.append(term)
        linear = kind.per_spike * (terms[0] - terms[1]) / kind.peak
        yield active, -kind.highest * np.expm1(-linear / kind.highest)


def _indicator(indicator: Any) -> Indicator:
    if not isinstance(indicator, Mapping):
        spellings = {name.casefold().removeprefix("j"): name for name in INDICATORS}
        if (name := spellings.get(str(indicator).strip().casefold().removeprefix("j"))) is None:
            raise unknown("indicator", indicator, INDICATORS)
        return INDICATORS[name]
    if not set(Indicator._fields[:3]) <= set(indicator) <= set(Indicator._fields):
        raise FlycircuitError("an indicator has per_spike, rise_tau, decay_tau and perhaps highest")
    kind = Indicator(
        **{
            name: trial_time(name, value, above=0)
            if name.endswith("tau")
            else Number(above=0).read(name, value)
            for name, value in indicator.items()
        }
    )
    if kind.rise_tau >= kind.decay_tau:
        raise FlycircuitError("an indicator's rise_tau must be shorter than its decay_tau")
    return kind
