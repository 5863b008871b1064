"""The hashers that the image experiments compare, each scored once for all of them."""

import dataclasses
import functools

from experiments.common.harness import Rows, Run
from experiments.common.image_sets import task
from flycircuit import ITQ, LSH, SGH, DenseFly, FlyHash, SpectralHash
from flycircuit.plotting.style import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY

DENSE = {"LSH": LSH, "SH": SpectralHash, "ITQ": ITQ, "SGH": SGH, "DenseFly": DenseFly}
DENSE["LSH, uncentred"] = functools.partial(LSH, center=False)
DENSE["SGH, uncentred"] = functools.partial(SGH, center=False)
# The paper's nine, in its order, each with a colour and a Matplotlib format.
STYLES = {
    "LSH": (GREY, "v-"),
    "SH": (SKY, "^-"),
    "ITQ": (GREEN, "D-"),
    "SGH": (PINK, "x-"),
    "FlyHash": (ORANGE, "P-"),
    "BioHash-1": (BLUE, "s:"),
    "BioHash-2": (BLUE, "s-"),
    "SoftHash-1": (RED, "o:"),
    "SoftHash-2": (RED, "o-"),
}
# What learning must beat: SoftHash-2's own random weights, on plain and on centred inputs.
UNTRAINED = ("Untrained", "Untrained, centred")
AUTHORS = "BioHash, p = 2"  # with no anti-Hebbian term, on centred inputs
LENGTHS = (2, 4, 8, 16, 32, 64, 128, 256, 512)


def scores(run: Run, data: str, method: str, k: int, seed: int = 0, inputs: str = "unit") -> Rows:
    """k is the active KCs or the bits. Only dense codes can tell "raw" `inputs` from "unit"."""
    shared = dataclasses.replace(run, name="methods")
    key = f"{data}-{method}-{k}-{seed}-{inputs}"
    return shared.step(key, _scores, run, data, method, k, seed, inputs)


def centred_scores(run: Run, data: str, k: int, seed: int = 0) -> dict[str, float]:
    """Those of untrained weights on centred inputs, to stand beside any that have learned."""
    (row,) = scores(run, data, "Untrained, centred", k, seed)
    return {name: row[name] for name in row if name.endswith((" unit", " raw"))}


def _scores(run: Run, data: str, method: str, k: int, seed: int, inputs: str) -> Rows:
    images, vectors = task(run, data), None
    if method in DENSE:
        vectors = (
            images.vectors(inputs, True) if method in ("ITQ", "SH") else images.vectors(inputs)
        )
        hasher = DENSE[method](k, random_state=seed).fit(vectors[0])
    elif method.startswith("FlyHash"):
        wiring = "fixed" if method == "FlyHash" else "bernoulli"
        hasher = FlyHash(run.size(2000, 600), k, wiring=wiring, random_state=seed)
        hasher.fit(images.database)
    elif method in UNTRAINED:
        hasher = images.untrained(seed, centred=method.endswith("centred")).set_params(k=k)
    elif method == AUTHORS:
        hasher, vectors = images.biohash_centred(seed)
        hasher.set_params(k=k)
    else:
        fitted = images.softhash if method.startswith("SoftHash") else images.biohash
        hasher = fitted(seed, int(method[-1])).set_params(k=k)
    facts = {"data": data, "method": method, "k": k, "seed": seed, "inputs": inputs}
    if method.startswith("BioHash"):
        facts["never_won"] = (hasher.wins_ == 0).sum()
    yield facts | images.score(hasher, vectors)
