"""Output neurons (MBONs), dopamine neurons (DANs), and a rule whose sign depends on timing.

Dopamine that meets or follows a KC's spike weakens its synapse, and dopamine that came a second or
two before strengthens it. Dopamine also erases what the compartment had learned earlier. Changes
gather through a trial, and take effect as it ends.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flycircuit.parts.fly import mbon
from flycircuit.parts.part import Neuron, Parameter, Rule
from flycircuit.support.resources import compiled

_KC_FANO = 0.5  # of a KC's spikes over trials, in `adult`
# The twin runs each trial four times, with each class of KC firing one SD more or less than its
# mean. The last column is for KCs of no class.
_SIGNS = np.array([[1, 1, 1, 0], [1, -1, -1, 0], [-1, 1, -1, 0], [-1, -1, 1, 0]])
_CLASS_FANO = 1.5  # sets that SD. It is fitted, and stands for the noise in spikes' times too.
_STEPS = 4  # in a bin. A DAN's input is a small difference of large ones, so any lag shows in it.


class OutputTwin:
    """The rate twin of the three parts together. Nothing feeds back from them to the KCs.

    `values` has each parameter for each cell, by names such as "mbon.tau", and the wiring by names
    such as "KC_MBON.strength". Time goes in bins.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values
        self.longest_bin = min(values[f"{n}tau"].min() for n in ("mbon.", "dan.", "dan.relay_")) / 4

        def of_both(of_mbons: np.ndarray, name: str) -> np.ndarray:
            return np.concatenate([of_mbons, values[name]])

        # MBONs and then DANs are the cells of one small network.
        self._cells = (
            np.vstack([values["MBON_MBON.strength"], values["MBON_DAN.strength"]]),
            of_both(values["mbon.tau"], "dan.tau"),
            of_both(np.zeros_like(values["mbon.tau"]), "dan.relay_tau"),
            np.concatenate([values["mbon.spontaneous"], -values["dan.rheobase"]]),
            of_both(values["mbon.highest"], "dan.highest"),
        )
        self._resting = of_both(values["MBON.resting_input"], "DAN.resting_input")
        self._naive = np.float32(values["mbon.gain"][:, None] * values["KC_MBON.strength"])
        self._relay = np.float32(values["KC_DAN.strength"])
        classes = np.unique(values["KC.class"])
        self._members = [np.flatnonzero(values["KC.class"] == own) for own in classes]
        self._signs = np.unique(_SIGNS[:, classes], axis=0)

    def spikes(
        self, w: np.ndarray, kcs: np.ndarray, seconds: np.ndarray, given: np.ndarray, alive: Any
    ) -> np.ndarray:
        """Return the mean spikes of the MBONs and then the DANs in one trial, as bins × cells.

        `kcs` has the KCs' spikes in bins that last `seconds`, and `given` what reinforcers and
        activation add to each cell's `current`. The KCs' noise does not average out, since DANs
        have a threshold and MBONs a highest rate.
        """
        weights = np.vstack([self._naive * w, self._relay])
        heard = np.array([kcs.take(own, 1) @ weights.take(own, 1).T for own in self._members])
        counts = kcs.sum(axis=0)
        totals = np.array([counts[own].sum() for own in self._members])
        gains = 1 + self._signs * np.sqrt(_CLASS_FANO / totals.clip(_CLASS_FANO))
        direct = given - np.outer(seconds, self._resting)
        runs = np.tensordot(gains, heard, 1)
        return np.mean([_follow(direct, run, seconds, alive, *self._cells) for run in runs], axis=0)

    def extra_spikes(self, w: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return what these weights would add to linear MBONs' answers to the KCs' counts."""
        lateral = self.values["MBON_MBON.strength"]
        return np.linalg.solve(np.eye(len(lateral)) - lateral, (self._naive * (w - 1)) @ counts)

    def learn(
        self, w: np.ndarray, kcs: np.ndarray, seconds: np.ndarray, spikes: np.ndarray
    ) -> np.ndarray:
        """Return the mean weights after a trial.

        A spike multiplies a term of the rule by exp(-c). Over spikes whose count has the Fano
        factor F, the mean of that is near exp(sum(spikes * (exp(-F c) - 1) / F)).
        """
        names = "depression", "potentiation", "ceiling", "erasure"
        depression, potentiation, ceiling, erasure = (self.values[f"mbon.{n}"] for n in names)
        taus = [self.values[f"mbon.{n}_tau"] for n in ("eligibility", "dopamine", "priming")]
        released = spikes[:, len(w) :] @ self.values["DAN_MBON.strength"].T
        weakening, primed = _pairings(released, seconds, *taus)
        weakening *= depression
        primed *= depression * potentiation * (1 + taus[0] / taus[1]) / (ceiling - 1)
        lapse = seconds.sum() / self.values["mbon.recovery_tau"] + erasure * released.sum(axis=0)
        w = 1 + (w - 1) * np.exp(-lapse, dtype=np.float32)[:, None]
        left, gap = (
            np.exp(np.float32(np.expm1(-_KC_FANO * c) / _KC_FANO).T @ kcs)
            for c in (weakening, weakening + primed)
        )
        top = ceiling.astype(np.float32)[:, None]
        return top * (left - gap) + w * gap


@compiled(fastmath=True)
def _follow(
    direct: np.ndarray,
    heard: np.ndarray,
    seconds: np.ndarray,
    alive: np.ndarray,
    coupling: np.ndarray,
    tau: np.ndarray,
    relay_tau: np.ndarray,
    offset: np.ndarray,
    highest: np.ndarray,
) -> np.ndarray:
    """Step the cells through each bin. Here `current` and `relay` are rates, in Hz.

    What is `heard` from KCs goes through the relay, which takes no time in an MBON.
    """
    spikes, (cells, mbons) = np.zeros_like(direct), coupling.shape
    current, relay, rates = np.zeros(cells), np.zeros(cells), np.maximum(offset, 0) * alive
    for row, length in enumerate(seconds):
        if row == 0 or length != seconds[row - 1]:
            dt = length / _STEPS
            kept, relay_kept = np.exp(-dt / tau), np.exp(-dt / (relay_tau + 1e-9))
        for _ in range(_STEPS):
            before = rates.copy()
            for cell in range(cells):
                arriving = heard[row, cell] / length
                relay[cell] = arriving + (relay[cell] - arriving) * relay_kept[cell]
                drive = direct[row, cell] / length + relay[cell]
                for source in range(mbons):  # a DAN hears this step of the MBONs, as of its relay
                    drive += coupling[cell, source] * (before if cell < mbons else rates)[source]
                current[cell] = drive + (current[cell] - drive) * kept[cell]
                rates[cell] = min(max(current[cell] + offset[cell], 0), highest[cell]) * alive[cell]
                spikes[row, cell] += (before[cell] + rates[cell]) * dt / 2
    return spikes


@compiled(fastmath=True)
def _pairings(
    released: np.ndarray,
    seconds: np.ndarray,
    eligibility_tau: np.ndarray,
    dopamine_tau: np.ndarray,
    priming_tau: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the dopamine that a KC's spike in each bin meets or is followed by, and `primed`."""
    met, primed = released.copy(), np.zeros_like(released)
    gaps = (seconds[1:] + seconds[:-1]) / 2
    for cell in range(released.shape[1]):
        level = later = 0.0
        for row, gap in enumerate(gaps):
            level += released[row, cell]
            faded = level * np.exp(-gap / dopamine_tau[cell])
            mean, kept = (level + faded) / 2, np.exp(-gap / priming_tau[cell])
            primed[row + 1, cell] = mean + (primed[row, cell] - mean) * kept
            level = faded
            met[row + 1, cell] += level
        for row in range(len(gaps) - 1, -1, -1):
            later = (later + released[row + 1, cell]) * np.exp(-gaps[row] / eligibility_tau[cell])
            met[row, cell] += later
    return met, primed


# Each cell fires once for each unit of its filtered input, and begins at a random phase.
OUTPUT_NEURON = Neuron(
    """
    dcurrent/dt = -current / tau                               : 1
    dv/dt = clip(current / tau + spontaneous, 0 * Hz, highest) : 1
    """,
    threshold="v >= 1",
    reset="v -= 1",
    start="v = rand()",
    parameters={
        "tau": mbon.MBON.declared["tau"],
        "spontaneous": Parameter("10 Hz", least=0),
        "highest": Parameter("400 Hz", above=0),
        "activation": Parameter("20 Hz", above=0),
        "lateral": Parameter(0.0, least=0, most=0.99),  # from 1, a loop of MBONs could run away
    },
    twin=OutputTwin,
    name="output neuron",
    citation="Aso et al. 2014, eLife 3:e04580; Li et al. 2020, eLife 9:e62576",
)

DOPAMINE_NEURON = Neuron(
    """
    drelayed/dt = -relayed / relay_tau                      : 1
    dcurrent/dt = relayed / relay_tau - current / tau       : 1
    dv/dt = clip(current / tau - rheobase, 0 * Hz, highest) : 1
    """,
    threshold="v >= 1",
    reset="v -= 1",
    start="v = rand()",
    events={
        "pulse": ("", "current += punishment * int(punishing > 0) + reward * int(punishing < 0)")
    },
    parameters={
        "tau": Parameter("200 ms", above=0),
        "relay_tau": Parameter("35 ms", above=0),
        "rheobase": Parameter("3 Hz", least=0),
        "highest": Parameter("400 Hz", above=0),
        "activation": Parameter("50 Hz", above=0),
        "punishment": Parameter(0.0, least=0),
        "reward": Parameter(0.0, least=0),
        "feedback": Parameter(0.0, least=0),
    },
    twin=OutputTwin,
    name="dopamine neuron",
    citation="Li et al. 2020, eLife 9:e62576; Berg et al. 2026 (MaleCNS)",
)

# `lift` is such that, under steady dopamine, a naive synapse gains `potentiation` of what it loses.
TIMING_RULE = Rule(
    """
    deligibility/dt = -eligibility / eligibility_tau                           : 1 (event-driven)
    lift = potentiation * (1 + eligibility_tau / dopamine_tau) / (ceiling - 1) : 1
    weakening                                                                  : 1
    strengthening                                                              : 1
    """,
    on_pre="""
    current_post += gain * strength * w
    eligibility += 1
    weakening += depression * level_post
    strengthening += depression * lift * primed_post
    """,
    on_post={
        "post": "weakening += depression * eligibility * dose_post",
        "expression": """
        w = 1 + (w - 1) * exp(-lapse_post - erasure * received_post)
        w = (ceiling - (ceiling - w) * exp(-strengthening)) * exp(-weakening)
        weakening = 0
        strengthening = 0
        """,
    },
    on_event={"post": "pulse", "expression": "trial_end"},
    adds={
        "MBON": Neuron(
            """
            dlevel/dt = -level / dopamine_tau           : 1
            dprimed/dt = (level - primed) / priming_tau : 1
            received                                    : 1
            lapse                                       : 1 (constant)
            """,
            events={
                "pulse": ("", "level += dose; received += dose"),
                "trial_end": ("step == trial_steps - 1", "received = 0"),
            },
            constants={"lapse": mbon.LAPSE},
        )
    },
    parameters={
        **mbon.DEPRESSION.declared,
        "potentiation": Parameter(0.6, least=0),
        "ceiling": Parameter(4.0, above=1),
        "erasure": Parameter(0.0, least=0),
        "dopamine_tau": Parameter("200 ms", above=0),
        "priming_tau": Parameter("1.5 s", above=0),
    },
    twin=OutputTwin,
    name="timing rule",
    citation="Handler et al. 2019, Cell 178:60; Hige et al. 2015, Neuron 88:985; "
    "Aso & Rubin 2016, eLife 5:e16135",
)
