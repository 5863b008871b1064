"""The spiking engine. Brian2 is imported by `build_network` and by worker processes alone."""
