"""Hashers: scikit-learn transformers from vectors to binary codes.

Those with KCs and a k give a SciPy CSR matrix of ones. The others give an array of True and False.
"""

from flycircuit.hashing.base import Hasher
from flycircuit.hashing.baselines import ITQ, LSH, SGH, BioHash, DenseFly, FlyHash, SpectralHash
from flycircuit.hashing.sbwhd import SBWHD
from flycircuit.hashing.softhash import SoftHash, SpikingSoftHash

_SPARSE = (SoftHash, SpikingSoftHash, FlyHash, BioHash)
_DENSE = (DenseFly, LSH, ITQ, SpectralHash, SGH, SBWHD)
HASHERS: dict[str, type[Hasher]] = {hasher.__name__: hasher for hasher in _SPARSE + _DENSE}
