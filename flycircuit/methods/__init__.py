"""A circuit written out for a paper: its equations, parameters, provenance and citations."""

from flycircuit.methods.report import Methods
from flycircuit.methods.section import methods_section

__all__ = ["Methods", "methods_section"]
