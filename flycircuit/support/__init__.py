"""Plumbing that knows nothing of flies: errors, units, validators, storage and resources."""
