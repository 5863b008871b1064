"""The fruit fly's PN-KC-APL circuit, in Brian2 spikes and in rates."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flycircuit.version import __version__ as __version__

# Names load on first use, so that `flycircuit --help` waits for no scientific library.
_HOMES = {
    "Circuit": "circuit",
    "Model": "circuit",
    "quantise": "circuit.precision",
    "load_dataset": "data",
    "load_word_pairs": "data",
    "read_vectors": "data",
    "to_nir": "exporting",
    "FlycircuitError": "errors",
    "FlycircuitWarning": "errors",
    "BioHash": "hashing",
    "DenseFly": "hashing",
    "FlyHash": "hashing",
    "ITQ": "hashing",
    "LSH": "hashing",
    "SBWHD": "hashing",
    "SGH": "hashing",
    "SoftHash": "hashing",
    "SpectralHash": "hashing",
    "SpikingSoftHash": "hashing",
    "expected_counts": "rate",
    "expected_psth": "rate",
    "fit": "fitting",
    "choice": "behaviour",
    "forget": "behaviour",
    "reinforce": "behaviour",
    "HammingIndex": "retrieval",
    "HashSearch": "retrieval",
    "Recording": "spiking",
    "build_network": "spiking",
    "simulate": "spiking",
    "Protocol": "circuit.protocol",
    "Stimulus": "circuit.stimuli",
    "PnSpikes": "circuit.pn_spikes",
    "read_pn_spikes": "circuit.pn_spikes",
    "scorecard": "plausibility",
    "train": "training",
    "checkpoints": "resuming",
    "methods_section": "methods",
}
_SUBPACKAGES = ("analysis", "parts", "plotting", "retrieval")
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from flycircuit import analysis as analysis
    from flycircuit import parts as parts
    from flycircuit import plotting as plotting
    from flycircuit import retrieval as retrieval
    from flycircuit.behaviour import choice as choice
    from flycircuit.behaviour import forget as forget
    from flycircuit.behaviour import reinforce as reinforce
    from flycircuit.circuit import Circuit as Circuit
    from flycircuit.circuit import Model as Model
    from flycircuit.circuit.pn_spikes import PnSpikes as PnSpikes
    from flycircuit.circuit.pn_spikes import read_pn_spikes as read_pn_spikes
    from flycircuit.circuit.precision import quantise as quantise
    from flycircuit.circuit.protocol import Protocol as Protocol
    from flycircuit.circuit.stimuli import Stimulus as Stimulus
    from flycircuit.data import load_dataset as load_dataset
    from flycircuit.data import load_word_pairs as load_word_pairs
    from flycircuit.data import read_vectors as read_vectors
    from flycircuit.errors import FlycircuitError as FlycircuitError
    from flycircuit.errors import FlycircuitWarning as FlycircuitWarning
    from flycircuit.exporting import to_nir as to_nir
    from flycircuit.fitting import fit as fit
    from flycircuit.hashing import ITQ as ITQ
    from flycircuit.hashing import LSH as LSH
    from flycircuit.hashing import SBWHD as SBWHD
    from flycircuit.hashing import SGH as SGH
    from flycircuit.hashing import BioHash as BioHash
    from flycircuit.hashing import DenseFly as DenseFly
    from flycircuit.hashing import FlyHash as FlyHash
    from flycircuit.hashing import SoftHash as SoftHash
    from flycircuit.hashing import SpectralHash as SpectralHash
    from flycircuit.hashing import SpikingSoftHash as SpikingSoftHash
    from flycircuit.methods import methods_section as methods_section
    from flycircuit.plausibility import scorecard as scorecard
    from flycircuit.rate import expected_counts as expected_counts
    from flycircuit.rate import expected_psth as expected_psth
    from flycircuit.resuming import checkpoints as checkpoints
    from flycircuit.retrieval import HammingIndex as HammingIndex
    from flycircuit.retrieval import HashSearch as HashSearch
    from flycircuit.spiking import Recording as Recording
    from flycircuit.spiking import build_network as build_network
    from flycircuit.spiking import simulate as simulate
    from flycircuit.training import train as train


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"flycircuit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'flycircuit' has no attribute {name!r}")
    return getattr(import_module(f"flycircuit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
