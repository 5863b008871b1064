"""The task on which the stream's rule is scored: learn from some rows, and search among others."""

import functools
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from experiments.common.harness import Run
from experiments.common.image_sets import centre, sift
from flycircuit import Circuit, HammingIndex, SoftHash, load_dataset
from flycircuit.retrieval.scores import average_precision, true_neighbours

TITLES = {
    "fashion-mnist": "Fashion-MNIST",
    "cifar-10": "CIFAR-10",
    "glove": "GloVe",
    "sift": "SIFT",
}


class Task:
    """20,000 rows to learn from, and 5,000 others of which 1,000 seek their nearest 2%.

    The rule was tuned on the last 23,000 rows in this order, and on SIFT's first 7,000. So SIFT
    learns from those, and is scored on its last 3,000.
    """

    def __init__(self, run: Run, name: str) -> None:
        data = None if name == "sift" and not run.quick else load_dataset(run.size(name, "digits"))
        rows = sift() if data is None else data.values
        order = np.random.default_rng(0).permutation(len(rows))[: run.size(25_000, 160)]
        rows, learned = normalize(rows[order].astype(np.float32)), run.size(20_000, 60)
        self.lesson, self.items = np.split(rows, [7000 if data is None else learned])
        labels = getattr(data, "labels", None)
        self.labels = None if labels is None else labels[order][: len(self.lesson)]
        self.n_kc, self._top = run.size(2000, 600), len(self.items) // 50
        self._queries = slice(run.size(1000, 20))
        self._truth = self._others(
            true_neighbours(self.items, self.items[self._queries], self._top + 1, "unit")
        )

    def score(self, codes: Any, query_codes: Any = None) -> float:
        """Return the AP of the items' codes. The queries may have been encoded at another time."""
        queries = (codes if query_codes is None else query_codes)[self._queries]
        found = HammingIndex(codes).search(queries, self._top + 1)[0]
        return average_precision(self._others(found), self._truth)

    def score_hasher(self, hasher: Any) -> float:
        return self.score(hasher.transform(self.items))

    def stream(self, k: int, seed: int, changes: dict | None = None, kind: type = SoftHash) -> Any:
        """Return an unfitted hasher with the circuit `streaming`."""
        circuit = Circuit.load("streaming").replace(changes or {})
        return kind(self.n_kc, k, circuit=circuit, random_state=seed)

    def gaussian(self, seed: int, share: float) -> SoftHash:
        """Return dense Gaussian weights, on inputs less this share of their mean."""
        sample = self.lesson[:100]
        dense = SoftHash(self.n_kc, epochs=0, random_state=seed).fit(sample)
        return centre(dense, share * self.lesson.mean(axis=0), sample)

    def null(self, k: int, seed: int) -> float:
        """Return the better score of fully and of 60% centred Gaussian weights."""
        hashers = (self.gaussian(seed, share).set_params(k=k) for share in (1, 0.6))
        return max(map(self.score_hasher, hashers))

    def _others(self, ids: np.ndarray) -> np.ndarray:
        """Drop each query from its own neighbours, or else the last of them."""
        is_query = ids == np.arange(len(ids))[:, None]
        return np.take_along_axis(ids, np.argsort(is_query, kind="stable"), axis=1)[:, :-1]


@functools.lru_cache(maxsize=1)
def task(run: Run, name: str) -> Task:
    return Task(run, name)
