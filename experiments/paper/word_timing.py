"""The paper's Fig. 5: the time that floats and codes take on one core, once words are encoded."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from experiments.common.harness import Rows, Run, main
from experiments.common.timing import interleaved
from experiments.common.word_sets import Words
from flycircuit import HammingIndex

CODES = [("LSH", 128), ("BioHash", 128), ("SoftHash", 128), ("SoftHash", 512)]
TASKS = {"pairs": "Score a set's pairs", "search": "Find the 10 nearest to its first words"}


def measure(run: Run) -> Rows:
    words = Words(run)
    forms = {"GloVe, float32": Floats(words)}
    forms |= {f"{method}, k = {k}": Codes(words, method, k) for method, k in CODES}
    for name, (first, second, _) in words.pairs.items():
        for task, rounds in (("pairs", 51), ("search", 3)):
            works = [partial(getattr(form, task), first, second) for form in forms.values()]
            with threadpool_limits(1):
                seconds = interleaved(works, rounds)
            for form, own in zip(forms, seconds, strict=True):
                facts = {"set": name, "task": task, "form": form}
                yield facts | {"seconds": own, "ratio": own / seconds[0]}


class Floats:
    def __init__(self, words: Words) -> None:
        self.vectors, self.vocabulary = words.vectors, words.vocabulary

    def pairs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.vecdot(self.vectors[first], self.vectors[second])

    def search(self, first: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.argpartition(-self.vectors[np.unique(first)] @ self.vocabulary.T, 10)[:, :10]


class Codes:
    def __init__(self, words: Words, method: str, k: int) -> None:
        self.codes = csr_matrix(words.hasher(method, k).transform(words.vectors), dtype=bool)
        self.index = HammingIndex(self.codes[: len(words.vocabulary)])
        packed = np.packbits(self.codes.toarray(), axis=1)
        self.packed = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).view(np.uint64)

    def pairs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.bitwise_count(self.packed[first] ^ self.packed[second]).sum(axis=1)

    def search(self, first: np.ndarray, _: np.ndarray) -> np.ndarray:
        return self.index.search(self.codes[np.unique(first)], 10)[0]


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3.4))
    for ax, (task, title) in zip(figure.subplots(1, 2, sharey=True), TASKS.items(), strict=True):
        sets = table[table["task"] == task].groupby("set", sort=False)
        for shift, (name, rows) in enumerate(sets):
            ax.barh(np.arange(len(rows)) + (shift - 1) / 4, rows["ratio"], 0.25, label=name)
        ax.set(yticks=range(len(rows)), yticklabels=rows["form"], ylim=(len(rows) - 0.5, -0.5))
        ax.set(xlabel="time ÷ that of the floats", title=title)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


if __name__ == "__main__":
    main(measure, draw)
