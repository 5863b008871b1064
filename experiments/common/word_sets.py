"""The paper's word task: GloVe's vectors, rated pairs, and hashers trained on the vocabulary."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from experiments.common.harness import Run
from experiments.common.image_sets import centre
from experiments.common.methods import AUTHORS
from flycircuit import LSH, BioHash, SoftHash, SpikingSoftHash, load_word_pairs
from flycircuit.data.datasets import VOCABULARY, data_folder, glove

SETS = ("WordSim353", "SimLex999", "MEN")


class Words:
    """`pairs` has each set's two rows of `vectors` for each pair, and its ratings."""

    def __init__(self, run: Run) -> None:
        self.run = run
        if run.quick:  # made-up words, rated by their cosine
            vectors = normalize(np.random.default_rng(0).normal(size=(500, 20)))
            self.names = ["apple", "women", *map(str, range(498))]
            first, second = np.arange(100), np.arange(100, 200)
            self.pairs = {SETS[0]: (first, second, np.sum(vectors[first] * vectors[second], 1))}
        else:
            tables = {name: load_word_pairs(name) for name in SETS}
            needed = pd.concat(tables.values())[["first", "second"]].to_numpy().ravel()
            words = glove(data_folder(), also=needed)
            vectors, self.names = normalize(words.values), words.names
            row = pd.Series(range(len(self.names)), self.names)
            self.pairs = {
                name: (row[t["first"]].to_numpy(), row[t["second"]].to_numpy(), t["rating"])
                for name, t in tables.items()
            }
        self.vectors = vectors.astype(np.float32)
        self.vocabulary = self.vectors[:VOCABULARY]

    def hasher(self, method: str, k: int, seed: int = 0) -> Any:
        if method == "LSH":
            return LSH(k, random_state=seed).fit(self.vocabulary)
        if method == "SoftHash, untrained, centred":
            plain, mean = self.hasher("SoftHash, untrained", k, seed), self.vocabulary.mean(axis=0)
            return centre(plain, mean, self.vocabulary)
        n_kc, size = self.run.size(2000, 600), self.run.size
        if method == AUTHORS:
            centring = StandardScaler(with_std=False).fit(self.vocabulary)
            schedule = {"epochs": size(25, 2), "learning_rate": 0.16}  # as for the images
            hasher = BioHash(n_kc, p=2, delta=0, random_state=seed, **schedule)
            rows = centring.transform(self.vocabulary)
            hasher = self.run.fitted(f"glove-BioHash-p2-{seed}", hasher, rows).set_params(k=k)
            return make_pipeline(centring, hasher)
        hasher = {
            "BioHash": BioHash(n_kc, epochs=size(100, 2), random_state=seed),
            "SoftHash": SoftHash(n_kc, epochs=size(None, 2), random_state=seed),
            "SpikingSoftHash": SpikingSoftHash(n_kc, random_state=seed),
            "SoftHash, untrained": SoftHash(n_kc, epochs=0, random_state=seed),
        }[method]
        return self.run.fitted(f"glove-{method}-{seed}", hasher, self.vocabulary).set_params(k=k)
