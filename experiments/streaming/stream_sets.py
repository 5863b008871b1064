"""What the experiments on `streaming` share: shuffled rows, circuits that learned, and a score."""

import functools
import re
import warnings
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.preprocessing import normalize

from experiments.common.harness import Run
from experiments.common.image_sets import Task
from flycircuit import Circuit, FlycircuitWarning, Model, SoftHash, SpikingSoftHash, load_dataset
from flycircuit.analysis import overlap, retrieval_score
from flycircuit.data.datasets import data_folder, glove
from flycircuit.parts.streaming import PROTOTYPES

LESSON = 1000  # inputs that a circuit learns from, unless an experiment says otherwise
# The circuit's values were tuned on the last 20,500 images of each database. These are the first.
_USED, _HELD_OUT = 14_000, 2000


def sparse_stream() -> Circuit:
    """Return the setting for chips: 64 claws, and a rule that runs only at the KCs' spikes."""
    circuit = Circuit.load("streaming").with_parts(plasticity=PROTOTYPES)
    return circuit.replace({"wiring.claws": 64, "online.learning_rate": 0.01})


def shuffled_digits() -> tuple[np.ndarray, np.ndarray]:
    digits = load_dataset("digits")
    order = np.random.default_rng(0).permutation(len(digits.labels))
    return digits.values[order], digits.labels[order]


class Stream:
    """Rows at unit norm in a random order: `unseen` ones to score, and a `lesson` to learn from."""

    def __init__(self, run: Run, name: str) -> None:
        self.run, self.name = run, name
        labels, held_out = np.zeros(_USED, int), _HELD_OUT
        if name == "digits" or run.quick:
            (rows, labels), held_out = shuffled_digits(), run.size(1000, 80)
        elif name == "glove":
            rows = np.random.default_rng(0).permutation(glove(data_folder()).values)
        else:
            images = Task(run, name)
            rows, labels = images.database, images.labels
        rows = normalize(rows[:_USED].astype(np.float32))
        self.unseen, self.lesson = np.split(rows, [held_out])
        self.unseen_labels, self.lesson_labels = np.split(labels[:_USED], [held_out])

    def hasher(self, seed: int = 0, changes: dict | None = None, **given: Any) -> SpikingSoftHash:
        circuit = sparse_stream().replace(changes or {})
        n_kc = self.run.size(2000, 600)
        return SpikingSoftHash(n_kc, 32, circuit=circuit, random_state=seed, **given)

    def learned(self, seed: int = 0, inputs: int = LESSON, changes: dict | None = None) -> Model:
        """One run in Brian2 from random weights, at k = 32."""
        key = "-".join(map(str, [self.name, "streaming", seed, inputs, *(changes or {}).items()]))
        key, rows = re.sub(r"[^\w.-]", "", key), self.lesson[: self.run.size(inputs, inputs // 20)]
        return self.run.fitted(key, self.hasher(seed, changes), rows).model_


@functools.lru_cache(maxsize=2)
def stream(run: Run, name: str) -> Stream:
    return Stream(run, name)


def score(codes: csr_matrix, rows: np.ndarray) -> float:
    """AP when each row searches the others for its nearest 1.5%, the share in the paper's task."""
    return retrieval_score(codes, rows, max(1, round(0.015 * len(rows))))


def spike_codes(model: Model, rows: np.ndarray) -> csr_matrix:
    """Some settings are meant to fail, and the tables say how badly."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FlycircuitWarning)
        return SpikingSoftHash.from_fitted(model).transform(rows)


def judge(codes: csr_matrix, model: Model, rows: np.ndarray) -> dict[str, float]:
    """Spike codes against the model's rate code, which is the top k of its drives."""
    top, k = SoftHash.from_fitted(model).transform(rows), model.circuit.code.k
    active = codes.getnnz(axis=1)
    scores = {"score": score(codes, rows), "rate_score": score(top, rows)}
    return scores | {
        "kept": scores["score"] / scores["rate_score"],
        "overlap": overlap(codes, top).mean(),
        "active_mean": active.mean(),
        "active_sd": active.std(),
        "within_15": np.mean(np.abs(active - k) <= 0.15 * k),
    }
