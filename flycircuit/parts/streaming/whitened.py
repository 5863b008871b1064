"""A local rule in which few KCs learn each input, and an anti-Hebbian term keeps them apart.

A weight is its random start plus a `plastic` part, and each synapse also keeps a `prototype`.

- A KC bursts when its drive passes a second, higher threshold, which APL holds where `learners`
  KCs burst. At its third burst in a row the input has settled, and its prototypes move toward it.
- Every so often, by a clock that knows nothing of the inputs, each synapse samples its PN. Its
  plastic part moves toward the prototype, and is depressed by the product of the PN's activity and
  the KC's plastic drive. The KC's bias takes back part of the drive that its own prototype gives.

With x less its mean and over its SD, and with C the covariance of that, the rule comes to rest at

    prototype = <x> at the inputs that the KC wins
    plastic   = pull (I + whitening C)^-1 prototype
"""

import numpy as np
from scipy.linalg import solve_triangular

from flycircuit.parts.part import Neuron, Parameter, Rule
from flycircuit.parts.twin import Twin
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.resources import compiled

_PERIOD = 1.618  # inputs between samples. The golden ratio lets them fall evenly within inputs.
_SLOWER = 0.1  # the plastic part's rate for each input, over the prototype's for each win
_FIRST_WINS = 25  # until its KC has won about this often, a prototype moves faster
_LEAST_VARIANCE = 1e-12
_BLOCK = 64  # rows that the twin learns at a time

_CLOCK = "elapsed : 1\nsamples : 1\nperiod : 1 (shared, constant)"
_TICKS = {"period": f"round({_PERIOD} * regime.steps)"}
# A running mean is a plain one until its memory is full.
_FORGETTING = {"forgetting": f"{_PERIOD} * regime.steps * simulation.dt / plasticity.memory"}
# A short code wants strong, plain prototypes, and a long one weak, whitened ones. Both formulas
# were fitted on rows that no reported score uses.
_GAIN = {"gain": "plasticity.pull * 110 * code.k**-0.56"}
_BETA = {"beta": "plasticity.whitening * 25 * min(max((code.k - 4) / 16, 0), 1)"}

_PN = Neuron(
    f"""
    {_CLOCK}
    mean       : 1
    sampled    : 1  # the newest sample of its trace, less the mean
    held       : 1  # and the one before
    forgetting : 1 (shared, constant)
    """,
    each_step="elapsed += 1",
    events={
        "sample": (
            "elapsed >= period",
            """
            elapsed = 0; samples += 1; held = sampled; sampled = trace - mean
            mean += sampled * clip(1 / samples, forgetting, 1)
            """,
        )
    },
    learned=["elapsed", "samples", "mean", "sampled"],
    constants=_TICKS | _FORGETTING,
)
_KC = Neuron(
    f"""
    {_CLOCK}
    dsmooth/dt = (u - smooth) / smoothing : 1
    gate                                  : 1  # APL's threshold for bursts
    spread                                : 1  # APL's measure of the input's SD
    quiet                                 : 1  # steps since the last burst
    streak                                : 1  # bursts in a row
    wins                                  : 1
    plastic_drive                         : 1  # the synapses sum these three at each sample
    random_drive                          : 1
    usual_drive                           : 1
    last_drive                            : 1  # and these are what the last sample left
    surprise                              : 1
    taken_back                            : 1
    smoothing                             : second (shared, constant)
    burst_steps                           : 1 (shared, constant)
    """,
    each_step="elapsed += 1; quiet = clip(quiet + 1, 0, 2 * burst_steps)",
    events={
        "burst": (
            "alive > 0 and spread > 1e-5 and smooth + b > gate and quiet > 0.85 * burst_steps",
            "streak = streak * int(quiet < 1.7 * burst_steps) + 1; quiet = 0",
        ),
        "win": ("streak == 3 and samples > 2", "streak += 1; wins += 1"),
        "sample": (
            "elapsed >= period",
            """
            last_drive = plastic_drive; surprise = random_drive**2
            b += taken_back - usual_drive; taken_back = usual_drive
            elapsed = 0; samples += 1; plastic_drive = 0; random_drive = 0; usual_drive = 0
            """,
        ),
        "report": ("elapsed == 1 and samples > 0", ""),
    },
    learned=["elapsed", "samples", "wins", "last_drive", "surprise", "taken_back", "spread"],
    constants={**_TICKS, "smoothing": "regime.tau", "burst_steps": "regime.steps / 8"},
)
# APL holds the threshold for bursts as it holds that for spikes, by integral feedback. It also
# holds the variance of the KCs' random drives, which sets the scale of all that is learned.
_APL = Neuron(
    """
    burst_level  : 1
    burst_charge : 1  # what each burst adds to it
    variance     : 1
    deviation    : 1
    gain         : 1 (shared, constant)
    """,
    each_step=f"""
    deviation = sqrt(variance + {_LEAST_VARIANCE})
    burst_charge = (2 + gain) * deviation / 8
    burst_level -= burst_charge * learners * 8.0 / trial_steps
    """,
    learned=["burst_level", "variance", "deviation"],
    constants=_GAIN,
)
_KC_APL = Rule(
    "share : 1 (constant)\nforgetting : 1 (shared, constant)\nbeta : 1 (shared, constant)",
    on_pre={
        "burst": "burst_level_post += share * burst_charge_post",
        # The variance rises fast enough that no one input can overturn a weight.
        "report": f"""
        pace = clip(1 / samples_pre, forgetting + {_SLOWER * _PERIOD:g} * eta_pre * beta, 1)
        variance_post += (surprise_pre - variance_post) * pace / N_pre
        """,
    },
    on_event={"burst": "burst", "report": "report"},
    constants={"share": "apl.input_gain * kc.output_scale", **_FORGETTING, **_BETA},
)
_APL_KC = Rule(  # the threshold begins 3 SDs up, so that the KCs do not all burst at first
    each_step="""
    gate_post = strength * (burst_level_pre + 3 * deviation_pre)
    spread_post = deviation_pre
    """
)


class WhitenedTwin(Twin):
    """The rule in rates. It learns a block of rows at a time, with three matrix products."""

    def start(self) -> None:
        values = self.values
        if np.any(values["APL_KC.strength"] != 1) or np.any(values["KC_APL.share"] != 1):
            raise FlycircuitError(
                "this rule's twin takes an intact, even APL for granted; use the spiking engine"
            )
        n_kc, n_pn = self.w.shape
        shapes = {
            **dict.fromkeys(("PN_KC.w", "PN_KC.plastic", "PN_KC.prototype"), self.w.shape),
            **dict.fromkeys(("KC.b", "KC.wins", "KC.taken_back", "KC.samples"), (n_kc,)),
            **dict.fromkeys(("PN.mean", "PN.samples"), (n_pn,)),
            "APL.variance": (1,),
        }
        self.learned = {n: np.full(s, values.get(n, 0), np.float32) for n, s in shapes.items()}
        self._relaxing = min(_SLOWER * values["etas"], 1 / (1 + self.beta) / _PERIOD)  # in a row
        self._plastic = self.synapses & values["KC.alive"][:, None]
        self._connected = np.count_nonzero(self.synapses) / self.synapses.size

    def learn(self, x: np.ndarray) -> dict[str, np.ndarray]:
        # `_depression` takes each KC to see an average share of the input. With few claws some see
        # far more, and they stay stable only in short blocks.
        claws = self._connected * x.shape[1]
        block = _BLOCK if self._connected == 1 else int(np.clip(claws / 2, 4, _BLOCK))
        for first in range(0, len(x), block):
            self._learn_block(x[first : first + block])
        return self.learned

    def _learn_block(self, x: np.ndarray) -> None:
        state = self.learned
        w, plastic, prototypes = (state[f"PN_KC.{n}"] for n in ("w", "plastic", "prototype"))
        samples = state["PN.samples"][0] + np.arange(1, len(x) + 1) / _PERIOD
        state["PN.samples"][:] = state["KC.samples"][:] = samples[-1]

        drives = x @ w.T
        usual_drives = self._running_means(drives, w @ state["PN.mean"], samples)
        means = self._running_means(x, state["PN.mean"], samples)
        plastic_drives = (x - means) @ plastic.T
        spreads = self._running_spreads(drives - usual_drives - plastic_drives, samples)
        scaled = (x - means) / spreads

        alive, settled = self.values["KC.alive"], samples > 3
        drives += np.where(alive, state["KC.b"], -np.inf)
        learners = min(self.values["APL.learners"], np.count_nonzero(alive))
        winners = np.argpartition(drives, -learners, axis=1)[settled, -learners:]
        _move_prototypes(
            prototypes, state["KC.wins"], winners, scaled[settled], self.values["etas"]
        )

        depression = self._depression(scaled, plastic_drives / spreads)
        relaxed, fatigue = 1 - (1 - self._relaxing) ** len(x), self.fatigue * spreads[-1, 0]
        constants = relaxed, self.gain, self.centring, fatigue, self.values["KC.least_w"]
        arrays = w, plastic, prototypes, self._plastic, depression, state["PN.mean"]
        usual = _move_weights(*arrays, *map(np.float32, constants))
        state["KC.b"] += state["KC.taken_back"] - usual
        state["KC.taken_back"][:] = usual

    def _paces(self, samples: np.ndarray, faster: float = 0) -> np.ndarray:
        """Return how far a running mean moves at each row."""
        forgetting = self.values["PN.forgetting"] / _PERIOD + faster
        return np.maximum(1 / (_PERIOD * samples), forgetting).clip(max=1)

    def _running_means(self, x: np.ndarray, mean: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Return the mean of x as each row arrives, and move `mean` on in place."""
        means = np.empty_like(x)
        for row, pace in enumerate(self._paces(samples)):
            means[row] = mean
            mean += np.float32(pace) * (x[row] - mean)
        return means

    def _running_spreads(self, random_drives: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Return APL's measure of the input's SD after each row, as a column."""
        surprises = np.square(random_drives).mean(axis=1)
        variance, spreads = self.learned["APL.variance"], np.empty((len(samples), 1), np.float32)
        for row, pace in enumerate(self._paces(samples, self._relaxing * self.beta)):
            variance += pace * (surprises[row] - variance)
            spreads[row] = np.sqrt(variance + _LEAST_VARIANCE)
        return spreads

    def _depression(self, x: np.ndarray, plastic_drives: np.ndarray) -> np.ndarray:
        """Return what the anti-Hebbian term takes from each weight over a block.

        Each row depresses the plastic drive of the rows after it. Solving for that keeps the block
        as stable as one row at a time.
        """
        rate = self._relaxing * self.beta
        effects = np.eye(len(x), dtype=np.float32) + rate * self._connected * np.tril(x @ x.T, -1)
        drives = solve_triangular(effects, plastic_drives, lower=True)
        return (np.float32(rate) * drives.T) @ x


@compiled(fastmath=True)
def _move_prototypes(
    prototypes: np.ndarray, wins: np.ndarray, winners: np.ndarray, x: np.ndarray, eta: float
) -> None:
    for row in range(len(x)):
        for j in winners[row]:
            pace = np.float32(min(eta * max(_FIRST_WINS / (wins[j] + 2), 1), 1))
            wins[j] += 1
            for i in range(x.shape[1]):
                prototypes[j, i] += pace * (x[row, i] - prototypes[j, i])


@compiled(fastmath=True)
def _move_weights(
    w: np.ndarray,
    plastic: np.ndarray,
    prototypes: np.ndarray,
    synapses: np.ndarray,
    depression: np.ndarray,
    mean: np.ndarray,
    relaxed: float,
    gain: float,
    centring: float,
    fatigue: float,
    least: float,
) -> np.ndarray:
    """Apply a block's change to each synapse, and return each KC's `usual_drive`."""
    usual = np.empty(len(w), np.float32)
    for j in range(len(w)):
        total = np.float32(0)
        for i in range(w.shape[1]):
            change = relaxed * (gain * prototypes[j, i] - plastic[j, i]) - depression[j, i]
            change = max(change, least - w[j, i]) * np.float32(synapses[j, i])
            plastic[j, i] += change
            w[j, i] += change
            total += (centring * (w[j, i] - plastic[j, i]) + plastic[j, i]) * mean[i]
            total += fatigue * w[j, i] * prototypes[j, i]
        usual[j] = total
    return usual


WHITENED = Rule(
    """
    prototype : 1
    plastic   : 1
    gain      : 1 (shared, constant)
    beta      : 1 (shared, constant)
    """,
    on_pre={
        "sample": f"""
        depression = beta * last_drive_post * held_pre / (spread_post**2 + {_LEAST_VARIANCE})
        rate = clip({_SLOWER * _PERIOD:g} * eta_post, 0, 1 / (1 + beta))  # or it would overshoot
        wanted = alive_post * rate * (gain * prototype - plastic - depression)
        change = clip(wanted, least_w_post - w, inf)
        plastic += change
        w += change
        plastic_drive_post += plastic * sampled_pre
        random_drive_post += (w - plastic) * sampled_pre
        usual_drive_post += (centring * (w - plastic) + plastic) * mean_pre
        usual_drive_post += fatigue * w * prototype * spread_post
        """
    },
    on_post={
        "win": f"""
        pace = clip(eta_post * clip({_FIRST_WINS} / (wins_post + 2), 1, inf), 0, 1)
        prototype += pace * ((trace_pre - mean_pre) / spread_post - prototype)
        """
    },
    on_event={"sample": "sample", "win": "win"},
    learned=["prototype", "plastic"],
    adds={"PN": _PN, "KC": _KC, "APL": _APL, "KC_APL": _KC_APL, "APL_KC": _APL_KC},
    parameters={
        "learners": Parameter(4, unit="integer", least=1),
        "pull": Parameter(1.0, least=0),
        "whitening": Parameter(1.0, least=0),
        "fatigue": Parameter(0.52, least=0, most=1),
        "centring": Parameter(0.66, least=0, most=1),
        "memory": Parameter("60 s", above=0),
    },
    constants=_GAIN | _BETA,
    needs_carry=True,  # after a reset, all KCs would burst at once
    twin=WhitenedTwin,
    precision="single",
    name="whitened prototypes",
    citation="Online k-means, with an anti-Hebbian term that partly whitens the prototypes",
)
