"""A frozen streaming circuit as a graph in the Neuromorphic Intermediate Representation (NIR).

The graph keeps to the nodes that simulators and chips commonly take: Affine, Linear and CubaLIF.
These have no refractory period and no graded cell, so two things are rebuilt from what there is.
A KC rests far above its reset, and the climb back takes the place of its refractory period. APL
becomes a sum of the KCs' spikes, which returns through each KC's own synaptic filter.
"""

import math
from typing import Any

import numpy as np

from flycircuit.circuit.cells import alive, per_kc
from flycircuit.model import Model
from flycircuit.model.calibration import common_threshold, offsets
from flycircuit.model.model import integer_weights
from flycircuit.model.regime import resolve
from flycircuit.parts import streaming
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.storage import StrPath, atomic

# In bands, the gap in drive around rank k: how far the reset lies below the threshold, the least
# margin at which a KC fires in every window, and the geometric mean of the active KCs' margins.
_DEPTH, _LEAST_MARGIN, _USUAL_MARGIN = 100, 0.1, 1.1
_LOOP_GAIN = 5  # the whole range of the k-th drive moves the number of active KCs by a fifth
_SLOWER = 1.5  # one filter this much slower settles as fast as the KC's two
_STEP = 1e-4  # s. snnTorch imports every graph at this step.


def to_nir(model: Model, path: StrPath | None = None, *, bits: int = 8) -> Any:
    """Return a nir.NIRGraph with integer weights. experiments/streaming/ says what differs.

    Its input is the PNs in each step of simulation.dt: 1 for a spike, -1 for an OFF event, else 0.
    Its output is the KCs' spikes, and a code is the KCs that fired in an input's last window.
    `graph.metadata` has "dt" and "window" in seconds of the graph's clock, on which a step takes
    0.1 ms. It also has "model_dt", the simulation.dt that a step stands for, and "weight_scale",
    the model's weight that an integer 1 stands for.

    Parameters
    ----------
    model : a Model of the circuit `streaming`, such as a fitted hasher's `model_`.
    path : a file to write the graph to, if any.
    bits : of each PN→KC weight, with its sign: from 2, which gives -1, 0 and 1, to 16.

    Examples
    --------
    >>> from flycircuit import Circuit, load_dataset
    >>> model = Model.from_circuit(Circuit.load("streaming"), load_dataset("digits").values)
    >>> to_nir(model, bits=4).nodes["pn_kc"].weight.max()  # doctest: +SKIP
    np.int32(7)
    """
    _require_plain_stream(model)
    try:
        import nir
    except ImportError as error:
        raise FlycircuitError('the export needs the package nir: pip install "nir"') from error
    circuit, dynamics, k = model.circuit, resolve(model, "readout"), model.circuit.code.k
    dt, n_kc, living = dynamics.dt, circuit.kc.count, alive(circuit)
    weights, scale = integer_weights(model.weights * living[:, None], bits)

    # From here on, a drive is in the graph's units: integer weight for each step.
    unit = circuit.pn.gain * dt / scale
    lowest, median, highest, band = (
        unit * model.calibration.at(k, name) for name in ("lowest", "median", "highest", "band")
    )
    band = max(band, 1e-4 * max(abs(lowest), abs(highest), 1e-6))
    climb = dynamics.window / math.log(_DEPTH / _LEAST_MARGIN)  # a time constant, in steps
    spikes_a_step = k / (climb * math.log(_DEPTH / _USUAL_MARGIN))
    inhibition = max(1, round(_LOOP_GAIN * max(highest - lowest, 5 * band) / spikes_a_step))
    threshold = _DEPTH * band
    tonic = threshold - median + inhibition * spikes_a_step
    biases = np.where(living, unit * offsets(circuit, model.biases) + tonic, 0)

    # The time constants in steps, for Euler's method. snnTorch adds a step's input whole to the
    # current, and the current to the voltage, so r and w_in must be these same numbers.
    synapse, membrane = _SLOWER * dynamics.tau / dt, 1 / -math.expm1(-1 / climb)

    def each(value: float) -> np.ndarray:
        return np.full(n_kc, value, np.float32)

    nodes = {
        "input": nir.Input(np.array([weights.shape[1]])),
        "pn_kc": nir.Affine(weights, biases.astype(np.float32)),
        "kc": nir.CubaLIF(
            tau_syn=each(synapse * _STEP),
            tau_mem=each(membrane * _STEP),
            r=each(membrane),
            v_leak=each(0),
            v_threshold=each(threshold * synapse * membrane),
            w_in=each(synapse),
        ),
        "kc_apl": nir.Linear(np.ones((1, n_kc), np.int32)),
        "apl_kc": nir.Linear(np.full((n_kc, 1), -inhibition, np.int32)),
        "output": nir.Output(np.array([n_kc])),
    }
    edges = [("input", "pn_kc"), ("pn_kc", "kc")]
    edges += [("kc", "kc_apl"), ("kc_apl", "apl_kc"), ("apl_kc", "kc")]
    edges += [("kc", "output")]  # last, since NIRTorch gives back whichever node it reaches last
    about = {"dt": _STEP, "window": dynamics.window * _STEP, "model_dt": dt, "weight_scale": scale}
    graph = nir.NIRGraph(nodes, edges, metadata=about)
    if path is not None:
        with atomic(path) as partial:
            nir.write(partial, graph)
    return graph


def _require_plain_stream(model: Model) -> None:
    if not isinstance(model, Model):
        raise FlycircuitError("to_nir takes a Model, such as a fitted hasher's model_")
    circuit = model.circuit
    cells = {slot: part for slot, part in circuit.parts.items() if slot not in ("pn", "plasticity")}
    if cells != {"kc": streaming.KC, "apl": streaming.APL}:
        raise FlycircuitError(
            "only the cells of `streaming` can be exported; for other weights, use "
            'SpikingSoftHash.from_fitted(hasher, circuit="streaming").model_'
        )
    changed = {
        "apl.gain": circuit.apl.gain != 1,
        "apl.input_gain": circuit.apl.input_gain != 1,
        "apl.matching": bool(circuit.apl.matching),
        "kc.inhibition_scale": np.any(per_kc(circuit, "inhibition_scale") != 1),
        "kc.output_scale": np.any(per_kc(circuit, "output_scale") != 1),
        "kc.threshold": common_threshold(circuit) != 0,
        "readout.apl_step": circuit.readout.apl_step is not None,
        "readout.apl_rest": bool(circuit.readout.apl_rest),
        "readout.settle": bool(circuit.readout.settle),
    }
    if names := [name for name, differs in changed.items() if differs]:
        raise FlycircuitError(f"the export fits its own feedback, and cannot honour {names[0]}")
