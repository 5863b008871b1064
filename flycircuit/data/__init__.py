"""Named data sets, and readers for users' stimuli, spike times and connectomes."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from flycircuit.data.datasets import DATASETS, load_dataset, load_word_pairs
    from flycircuit.data.read import read_vectors
    from flycircuit.data.responses import read_responses
    from flycircuit.data.vectors import Vectors

__all__ = [
    "DATASETS",
    "Vectors",
    "load_dataset",
    "load_word_pairs",
    "read_responses",
    "read_vectors",
]

# The readers load on first use, so a run on the bundled odours waits for none of their libraries.
_NAMES = {
    "datasets": ["DATASETS", "load_dataset", "load_word_pairs"],
    "read": ["read_vectors"],
    "responses": ["read_responses"],
    "vectors": ["Vectors"],
}
__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs=_NAMES)
