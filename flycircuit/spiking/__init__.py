"""The spiking engine. Brian2 is imported by `build_network` and by worker processes alone."""

from flycircuit.spiking.engine import simulate
from flycircuit.spiking.recording import Recording
from flycircuit.spiking.runtime import add_output_neuron, build_network

__all__ = ["Recording", "add_output_neuron", "build_network", "simulate"]
