"""The compiled program against plain Brian2, on circuits whose parts are drawn at random.

Every spike must be the same, and every traced variable's change right to six digits. A
few seeds always run, and `-m slow` runs the rest of 300.
"""

import pickle
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pytest

from flycircuit import Circuit, Model, PnSpikes, Protocol, simulate
from flycircuit.parts import Neuron, Population, Projection, Rule
from flycircuit.spiking import engine, runner

QUICK = (0, 1, 2, 3, 92, 133)  # the last two read lastspike within the stages of rk4
SEEDS = [pytest.param(seed, marks=[pytest.mark.slow] * (seed not in QUICK)) for seed in range(300)]
TRIALS, N_PN, DAY = 3, 24, 86400
# How a part writes the time in a test, the time in a smooth function, and the stimulus's onset.
CLOCK = {"now": "t", "smooth": "t", "onset": "0 * ms"}
WRITTEN = {"1": "", "second": " s", "volt": " V", "mmolar": " mM", "siemens": " S"}


@dataclass
class Text:
    """A population or a projection, as lines that both simulators take."""

    size: int = 0
    ends: tuple = ()
    wiring: object = None
    method: str = "euler"
    refractory: str = ""
    delay: float = 0
    equations: list = field(default_factory=list)
    threshold: list = field(default_factory=list)
    reset: list = field(default_factory=list)
    on_pre: list = field(default_factory=list)
    on_post: list = field(default_factory=list)
    start: list = field(default_factory=list)
    each_step: list = field(default_factory=list)
    events: dict = field(default_factory=dict)
    learned: list = field(default_factory=list)
    # Each is an SI value, or one for each cell, and a unit.
    parameters: dict = field(default_factory=dict)
    traced: list = field(default_factory=list)


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def chance(self, probability=0.4):
        return self.random.random() < probability

    def one_of(self, *options):
        return options[self.random.integers(len(options))]

    def between(self, least, most, cells=0):
        """Evenly in the logarithm. Given `cells`, it may differ in all of them, or in one."""
        value = float(f"{np.exp(self.random.uniform(np.log(least), np.log(most))):.12g}")
        if not cells or self.chance(0.6):
            return value
        factors = 1 + 0.2 * self.random.random(cells)
        if self.chance():
            factors = np.where(np.arange(cells) == self.random.integers(cells), factors, 1)
        return [float(f"{value * factor:.12g}") for factor in factors]


def neuron(draw, size, drive):
    """A cell that `drive`, which has no unit, makes fire. Its variables have any size and unit."""
    unit, scale = draw.one_of("1", "volt", "mmolar", "siemens"), draw.between(1e-12, 1e6)
    cell = Text(size, threshold=["v > v_th"], reset=["v = 0.1 * scale"], traced=["v"])
    cell.method = draw.one_of("euler", "euler", "euler", "rk2", "rk4", "exponential_euler")
    cell.parameters = {
        "scale": (scale, unit),
        "v_th": (draw.between(0.7 * scale, scale, size), unit),
        "tau_m": (draw.between(0.002, 0.012, size), "second"),
        "slow": (draw.between(0.002, DAY, size), "second"),
    }
    for feature in (adaptation, learning, signals, stored_times, other_statements):
        drive += feature(draw, cell, unit)
    flag = ""
    if draw.chance(0.5):
        cell.parameters["pause"] = 0.001 * draw.random.integers(1, 6, size), "second"
        growing = "(2 + 4 * int(v > 0.5 * scale)) * ms"  # which can make a cell refractory again
        cell.refractory = draw.one_of("3 * ms", "pause", "t - lastspike < 2.25 * ms", growing)
        flag = draw.one_of("", " (unless refractory)")
        if draw.chance():
            drive += " - 0.3 * exp((lastspike - t) / (8 * ms))"
    cell.equations.append(f"dv/dt = (scale * ({drive}) - v) / tau_m : {unit}{flag}")
    return cell


def adaptation(draw, cell, unit):
    if not draw.chance(0.7):
        return ""
    cell.equations.append(f"da/dt = (0.05 * scale - a) / slow : {unit}")
    cell.reset.append("a += 0.02 * scale")
    cell.start.append(draw.one_of("a = 0.1 * scale", "a = 0.1 * scale * i / N"))
    cell.traced.append("a")
    hill = " - 0.4 * a**6 / (a**6 + (0.15 * scale)**6)"
    return draw.one_of(" - a / scale", hill, " - 0.1 * exp(clip(a / scale, 0, 1))")


def learning(draw, cell, unit):
    if not draw.chance(0.6):
        return ""
    cell.learned.append("v_th")
    cell.traced.append("v_th")
    way = draw.one_of("spike", "trial", "fade")
    if way == "spike":
        cell.reset.append(f"v_th += {draw.between(1e-9, 0.02)} * scale")
    elif way == "trial":
        cell.equations.append("n : integer")
        cell.learned.append("n")
        cell.reset.append("n += 1")
        cell.start += ["v_th = v_th + 0.01 * scale * (n - 1) / N", "n = 0"]
    else:
        cell.equations.append(f"dv_th/dt = (0.8 * scale - v_th) / slow : {unit}")
    return ""


def signals(draw, cell, unit):
    drive = ""
    if draw.chance():
        drive += f" + 0.5 * int({{now}} {draw.one_of('>', '<')} 20.25 * ms)"
        cell.method = draw.one_of("euler", "exponential_euler")  # which look at t once in a step
    if draw.chance():
        drive += " + 0.3 * sin(2 * pi * 37 * Hz * {smooth})"
    if draw.chance():
        cell.threshold.append(f"or {{now}} == {draw.one_of(0, 7, 20, 33)} * ms")
    return drive


def stored_times(draw, cell, unit):
    if not draw.chance():
        return ""
    cell.equations += ["last : second", "interval : second"]
    cell.start.append("last = {onset} - 0.5 * second")
    cell.reset += ["interval = t - last", draw.one_of("last = t", "last = t + 2 * ms")]
    cell.threshold[0] = "(v > v_th and t - last > 4.25 * ms)"
    cell.traced.append("interval")
    return ""


def other_statements(draw, cell, unit):
    drive = ""
    if draw.chance():
        cell.start.append("v = 0.5 * scale")
    if draw.chance(0.3):
        cell.equations.append("held = 0.2 * v / scale : 1 (constant over dt)")
        drive += " + held"
    if draw.chance(0.3):
        cell.equations.append("crossings : integer")
        cell.events["half"] = "v > 0.6 * v_th and crossings % 5 != 4", "crossings += 1"
        cell.traced.append("crossings")
        drive += " + 0.01 * crossings"
    if draw.chance(0.3):
        cell.equations.append(f"usual : {unit}")
        cell.each_step.append("usual += (v - usual) * dt / slow")
        cell.traced.append("usual")
    return drive


def synapse(draw, ends, target, fan_in):
    """A rule that adds to the `target` variable, of no unit, or that sums into it."""
    weight = draw.between(1e-12, 1e6)
    rule = Text(ends=ends, learned=["w"], traced=["w"], method=draw.one_of("euler", "rk2"))
    rule.parameters = {
        "w": (weight, "1"),
        "usual_w": (weight, "1"),
        "fade": (draw.between(0.002, DAY), "second"),
    }
    effect = f"w / usual_w / {fan_in}"
    if draw.chance():
        rule.equations.append("dw/dt = (0.5 * usual_w - w) / fade : 1 (clock-driven)")
    if draw.chance():
        rule.equations += [
            "dbefore/dt = -before / fade : 1 (event-driven)",
            "dafter/dt = -after / (20 * ms) : 1 (event-driven)",
        ]
        rate = draw.between(1e-9, 0.01)
        rule.on_pre += ["before += 1", f"w = clip(w - {rate} * usual_w * after, 0, 2 * usual_w)"]
        rule.on_post += ["after += 1", f"w = clip(w + {rate} * usual_w * before, 0, 2 * usual_w)"]
    if draw.chance():
        rule.equations += ["pool : 1", "previous : second"]
        rule.start += ["pool = 1", "previous = {onset} - 1 * second"]
        recovery = "pool = 1 - (1 - pool) * exp((previous - t) / (80 * ms))"
        rule.on_pre += [recovery, "pool *= 0.8", "previous = t"]
        rule.traced.append("pool")
        effect += " * pool"
    if draw.chance(0.2):
        rule.start.append("w = w * (1 + 0.01 * (i - j) / (N_pre + N_post))")
    if target == "total":
        rule.equations.append(f"total_post = 0.3 * {effect} : 1 (summed)")
    else:
        rule.on_pre.append(f"{target}_post += {effect}")
    return rule


def steady_sum(draw):
    """From the lone APL: the case in which the program may work out one sum for all cells."""
    rule = Text(ends=("APL", "OUT"), learned=["w"], parameters={"w": (draw.between(0.1, 1), "1")})
    effect = draw.one_of("w", "gain", "gain * level_pre", "gain * j / N_post", "gain * g_post")
    rule.parameters["gain"] = draw.between(0.1, 0.5), "1"
    rule.equations.append(f"total_post = {effect} : 1 (summed)")
    return rule


def as_part(text):
    def lines(own):
        return "\n".join(own).format(**CLOCK) or None

    def written(value, unit):
        values = [f"{own!r}{WRITTEN[unit]}" for own in np.atleast_1d(value).tolist()]
        return values if np.ndim(value) else values[0]

    shared = {"start": lines(text.start), "method": text.method}
    shared["parameters"] = {n: written(*own) for n, own in text.parameters.items() if n != "w"}
    if text.ends:
        pathways = {"on_pre": lines(text.on_pre), "on_post": lines(text.on_post)}
        delay = f"{text.delay} s" if text.delay else None
        return Rule(lines(text.equations) or "", **pathways, **shared, delay=delay)
    return Neuron(
        lines(text.equations),
        threshold=lines(text.threshold),
        reset=lines(text.reset),
        refractory=text.refractory or None,
        each_step=lines(text.each_step),
        events=text.events,
        learned=text.learned,
        **shared,
    )


def rest_of_the_loop(model, kc):
    """The built-in APL and the synapses that every circuit has, written out."""
    kc.equations += ["du/dt = -u / (50 * ms) : 1", "inhibition : 1"]
    weights, everyone = model.weights.T[model.synapses.T], np.ones((kc.size, 1), bool)
    inhibition = "inhibition_post = level_pre : 1 (summed)"
    return {
        "APL": Text(1, equations=["dlevel/dt = -level / (100 * ms) : 1"]),
        "PN_KC": Text(
            ends=("PN", "KC"),
            wiring=model.synapses,
            on_pre=["u_post += w / (165 * 0.05)"],
            parameters={"w": (weights, "1")},
        ),
        "KC_APL": Text(ends=("KC", "APL"), wiring=everyone.T, on_pre=["level_post += 0.004"]),
        "APL_KC": Text(ends=("APL", "KC"), wiring=everyone, equations=[inhibition]),
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_the_program_gives_brian2s_answer(seed, tmp_path, monkeypatch):
    draw = Draw(seed)
    dt, carry = draw.one_of(0.001, 0.001, 0.0005), draw.chance(0.5)
    onset = round(draw.one_of(0, 0.01) / dt)
    steps = onset + round(0.05 / dt)
    kc = neuron(draw, draw.one_of(5, 64, 70), "1 + u - inhibition")
    out = neuron(draw, draw.one_of(1, 3, 130), "1.2 + g + total")
    out.equations += ["dg/dt = -g / (10 * ms) : 1", "total : 1"]
    out.traced.append("total")
    sizes, sources = {"PN": N_PN, "KC": kc.size, "OUT": out.size}, ("PN", "KC", "OUT")
    first, second = draw.one_of(*sources), draw.one_of(*sources)
    rules = {"A": synapse(draw, (first, "OUT"), "g", sizes[first])}
    summed = synapse(draw, (second, "OUT"), "total", sizes[second])
    rules["B"] = steady_sum(draw) if draw.chance() else summed

    rules["A"].delay = Draw([1, seed]).one_of(0, 0.001, 0.004, 0.031)

    parts = {"kc": as_part(kc), "OUT": Population(as_part(out), out.size)}
    for name, rule in rules.items():
        chance = draw.one_of(1.0, 0.7) if out.size > 1 else 1.0
        weight = rule.parameters["w"][0]
        parts[name] = Projection(*rule.ends, as_part(rule), probability=chance, weight=weight)
    settings = {"kc.count": kc.size, "code.k": 1, "pn.per_feature": 1, "simulation.dt": f"{dt} s"}
    circuit = Circuit.load("fly").replace(settings).with_parts(**parts)
    model = Model.from_circuit(circuit, ["ethyl acetate"])

    raster = draw.random.random((TRIALS, steps, N_PN)) < 100 * dt
    trains = [[(np.flatnonzero(pn) - onset) * dt for pn in trial.T] for trial in raster]
    timing = {"baseline": onset * dt, "duration": (steps - onset) * dt, "carry": carry}
    protocol = Protocol(dict(enumerate(map(PnSpikes, trains))), **timing)
    traces = {}
    for name, text in ({"KC": kc, "OUT": out} | rules).items():
        text.wiring = model.projections.get(name)
        last = (text.wiring.sum() if text.ends else text.size) - 1
        traces |= {f"{name}.{variable}": sorted({0, int(last)}) for variable in text.traced}
    monkeypatch.setattr(runner, "MOST_TRIALS", draw.one_of(1, 2, 512))
    monkeypatch.setattr(engine.Crowding, "check", lambda _: None)  # a KC may fire in each step
    ours = simulate(model, protocol, traces=traces)

    loop = rest_of_the_loop(model, kc)
    texts = {"KC": kc, "OUT": out, "APL": loop.pop("APL"), **loop, **rules}
    case = {"dt": dt, "steps": steps, "onset": onset, "carry": carry, "traces": traces}
    case |= {"parts": {n: asdict(t) for n, t in texts.items()}, "raster": np.vstack(raster)}
    (tmp_path / "case.pickle").write_bytes(pickle.dumps(case))
    subprocess.run(
        [sys.executable, Path(__file__).with_name("plain_brian2.py"), tmp_path], check=True
    )
    with np.load(tmp_path / "found.npz") as theirs:
        for name in ("KC", "OUT"):
            spikes = ours.spikes[name]
            assert theirs[name].size
            np.testing.assert_array_equal(
                [spikes.trial * steps + spikes.step, spikes.cell], theirs[name]
            )
        for name in traces:
            expected = theirs[name].astype(float)
            margin = 1e-6 * np.ptp(expected, axis=0).max() + 1e-13 * np.abs(expected).max()
            found = ours.traces[name].values.reshape(expected.shape)
            np.testing.assert_allclose(found, expected, rtol=0, atol=margin, err_msg=name)
