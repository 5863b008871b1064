"""The parts of the circuits `fly`, `flywire` and `softhash`, which the others build on."""
