"""The paper's Fig. 3: t-SNE of the Hamming distances between 2,000 Fashion-MNIST codes."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.sparse import csr_matrix
from sklearn.manifold import TSNE
from sklearn.metrics import pairwise_distances, silhouette_score

from experiments.common.harness import Rows, Run, main
from experiments.common.image_sets import task
from flycircuit import LSH
from flycircuit.plotting.style import COLOURS

CLASSES = ("T-shirt", "trouser", "pullover", "dress", "coat")
CLASSES += ("sandal", "shirt", "sneaker", "bag", "ankle boot")


def measure(run: Run) -> Rows:
    images, n = task(run, "fashion-mnist"), run.size(2000, 100)
    database, labels = images.vectors("unit")[0], images.labels[:n]
    codes = {"LSH, 32 bits": LSH(32, random_state=0).fit(database).transform(database[:n])}
    for name, centred in {"Untrained": False, "Untrained, centred": True}.items():
        hasher = images.untrained(centred=centred).set_params(k=32)
        codes[f"{name}, k = 32"] = hasher.transform(database[:n])
    for k in (32, 128, 512):
        codes[f"SoftHash-2, k = {k}"] = images.softhash().set_params(k=k).transform(database[:n])
    # On a few points, the threads of Barnes-Hut spend their time waiting for one another.
    solver = run.size("barnes_hut", "exact")
    tsne = TSNE(metric="precomputed", init="random", method=solver, random_state=0)
    for method, own in codes.items():
        distances = pairwise_distances(csr_matrix(own, dtype=np.float32), metric="manhattan")
        points = tsne.fit_transform(distances)
        # A t-SNE plot distorts distances, so how well the classes part is measured on the codes.
        silhouette = silhouette_score(distances, labels, metric="precomputed")
        nearest = np.argsort(distances + np.diag(np.full(n, np.inf)), kind="stable")[:, :10]
        purity = np.mean(labels[nearest] == labels[:, None])
        for label, (x, y) in zip(labels, points.round(1), strict=True):
            facts = {"method": method, "silhouette": silhouette, "purity": purity}
            yield facts | {"label": label, "x": x, "y": y}


def draw(table: pd.DataFrame) -> Figure:
    figure, methods = Figure(figsize=(11.5, 7.2)), table.groupby("method", sort=False)
    for ax, (method, rows) in zip(figure.subplots(2, 3).flat, methods, strict=True):
        for label, own in rows.groupby("label"):
            # Ten classes are more than the colour-blind can tell by colour, so shapes help.
            look = {"color": COLOURS[label % 7], "ms": 2.6, "mew": 0, "label": CLASSES[label]}
            look |= {"mfc": "none", "mew": 0.5, "ms": 3.2} if label >= 7 else {}
            ax.plot(own["x"], own["y"], "o" if label < 7 else "^", **look)
        silhouette, purity = rows[["silhouette", "purity"]].iloc[0]
        scores = f"{purity:.0%} of 10 nearest in class; silhouette {silhouette:.2f}"
        ax.set_title(f"{method}\n{scores}", size=9)
        ax.set(xticks=[], yticks=[], xlabel="t-SNE 1 (no unit)", ylabel="t-SNE 2 (no unit)")
        ax.set_aspect("equal", "datalim")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", markerscale=2.5)
    return figure


if __name__ == "__main__":
    main(measure, draw)
