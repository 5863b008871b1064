"""The parts of the circuit `adult`."""
