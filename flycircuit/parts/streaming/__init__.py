"""The parts of the circuit `streaming`."""
