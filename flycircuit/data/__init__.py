"""Stimuli: the named data sets, and users' own files."""

from flycircuit.data.datasets import DATASETS, load_dataset, load_word_pairs
from flycircuit.data.read import read_vectors
from flycircuit.data.vectors import Vectors

__all__ = ["DATASETS", "Vectors", "load_dataset", "load_word_pairs", "read_vectors"]
