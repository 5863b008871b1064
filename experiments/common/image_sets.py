"""The paper's image retrieval task, on each of its data sets. Quick runs use the digits."""

import functools
from dataclasses import replace
from typing import Any

import h5py
import numpy as np
from sklearn.preprocessing import normalize

from experiments.common.harness import Run
from flycircuit import (
    BioHash,
    FlycircuitError,
    HammingIndex,
    SoftHash,
    SpikingSoftHash,
    load_dataset,
)
from flycircuit.data.datasets import data_folder
from flycircuit.hashing.baselines import principal_components
from flycircuit.retrieval.scores import SCORES, TRUTHS, split_queries, true_neighbours
from flycircuit.stimuli.rows import float_blocks

TITLES = {"fashion-mnist": "Fashion-MNIST", "cifar-10": "CIFAR-10", "cifar-100": "CIFAR-100"}


class Task:
    """1,000 queries, and the other images as training set and database, in a random order."""

    def __init__(self, run: Run, name: str) -> None:
        data = load_dataset(run.size(name, "digits"))
        queries, database = split_queries(data.labels, run.size(1000, 100))
        self.run, self.name, self.top = run, name, run.size(1000, 50)
        self.queries, self.database = data.values[queries], data.values[database]
        self.vectors = functools.cache(self._vectors)
        self.labels = data.labels[database]
        self.learning_rate = 0.02 if name.startswith("cifar") else 0.04

    @functools.cached_property
    def truths(self) -> dict[str, np.ndarray]:
        shared, given = replace(self.run, name="truths"), (self.database, self.queries, self.top)
        return {t: shared.array(f"{self.name}-{t}", true_neighbours, *given, t) for t in TRUTHS}

    def softhash(self, seed: int = 0, variant: int = 2) -> SoftHash:
        """Variant 0 is SoftHash-1 as it comes out if the paper's "uniform" means U(0, 1)."""
        hasher = SoftHash(
            self.run.size(None, 600),
            init=("positive", "uniform", "normal")[variant],
            learning_rate=self.learning_rate,
            epochs=self.run.size(None, 2),
            random_state=seed,
        )
        return self.run.fitted(f"{self.name}-SoftHash-{variant}-{seed}", hasher, self.database)

    def untrained(self, seed: int = 0, centred: bool = False) -> SoftHash:
        """SoftHash-2 before any learning. If `centred`, its biases take out the mean input."""
        hasher = SoftHash(self.run.size(None, 600), epochs=0, random_state=seed)
        hasher.fit(self.database[:100])
        return centre(hasher, self.mean, self.database[:100]) if centred else hasher

    @functools.cached_property
    def mean(self) -> np.ndarray:
        """Of the database's rows, each at unit norm."""
        blocks = float_blocks(self.database, unit=True)
        return sum(block.sum(axis=0, dtype=float) for block in blocks) / len(self.database)

    def biohash_centred(self, seed: int = 0) -> tuple[BioHash, tuple[np.ndarray, ...]]:
        """BioHash as its authors reportedly ran it, and the centred rows that it hashes."""
        vectors = tuple(x - self.mean.astype(np.float32) for x in self.vectors("unit"))
        size = self.run.size
        # A quarter of the epochs at four times the rate step as far as the paper's schedule.
        schedule = {"epochs": size(25, 2), "learning_rate": 4 * self.learning_rate}
        hasher = BioHash(size(2000, 600), p=2, delta=0, random_state=seed, **schedule)
        return self.run.fitted(f"{self.name}-BioHash-p2-{seed}", hasher, vectors[0]), vectors

    def spiking(self, seed: int = 0) -> SpikingSoftHash:
        """Weights that Brian2's synapses learn from 1,500 images of the database."""
        hasher = SpikingSoftHash(self.run.size(None, 600), 128, random_state=seed)
        return self.run.fitted(f"{self.name}-spikes-{seed}", hasher, self.database)

    def biohash(self, seed: int = 0, variant: int = 2) -> BioHash:
        hasher = BioHash(
            self.run.size(2000, 600),
            init="normal" if variant == 2 else "uniform",
            delta=0.3 if self.name.startswith("cifar") else 0.4,
            learning_rate=self.learning_rate,
            epochs=self.run.size(100, 2),
            random_state=seed,
        )
        return self.run.fitted(f"{self.name}-BioHash-{variant}-{seed}", hasher, self.database)

    def _vectors(self, inputs: str, principal: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The database and the queries as "unit" or "raw" rows, or along 512 principal directions.

        ITQ and spectral hashing begin by projecting so. Doing it once for all sizes saves time.
        """
        if principal:
            database, queries = self.vectors(inputs)
            mean, directions, z = principal_components(database, min(512, database.shape[1]))
            return z, (queries - mean) @ directions.T
        both = self.database, self.queries
        return tuple(normalize(x.astype(np.float32)) for x in both) if inputs == "unit" else both

    def score(self, hasher: Any, vectors: tuple | None = None) -> dict[str, float]:
        database, queries = map(hasher.transform, vectors or (self.database, self.queries))
        return self.score_ids(HammingIndex(database).search(queries, self.top)[0])

    def score_ids(self, ids: np.ndarray) -> dict[str, float]:
        """Each score under each truth, named as "AP unit" or "prefix raw"."""
        truths = self.truths.items()
        return {f"{s} {t}": score(ids, truth) for t, truth in truths for s, score in SCORES.items()}


def sift() -> np.ndarray:
    """Read FLANN's 10,000 SIFT descriptors from the data folder."""
    file = data_folder(None) / "sift10K_byte.h5"
    if not file.is_file():
        raise FlycircuitError(f"there is no {file}; see experiments/weighted_search/README.md")
    with h5py.File(file) as arrays:
        return np.vstack([arrays["dataset"][:], arrays["query"][:]], dtype=np.float32)


def centre(hasher: SoftHash, mean: np.ndarray, rows: np.ndarray) -> SoftHash:
    """The same weights on inputs less `mean`, since W (x - mean) is W x with a bias."""
    weights = hasher.weights_
    return SoftHash.from_fitted(hasher.model_.with_weights(weights, -weights @ mean, rows))


@functools.lru_cache(maxsize=1)
def task(run: Run, name: str) -> Task:
    return Task(run, name)
