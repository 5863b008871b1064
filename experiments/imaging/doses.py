"""Fit the receptors' dose curve on some odours, and test it on others beside one common factor."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import least_squares

from experiments.adult.recordings import read
from experiments.common.harness import Rows, Run, main
from experiments.imaging import imaged
from flycircuit import Model, load_dataset
from flycircuit.plotting.style import BLUE, GREY
from flycircuit.stimuli.doses import HIGHEST, HILL, REFERENCE, binding, competing
from flycircuit.stimuli.imaging import in_hertz
from flycircuit.stimuli.rows import table_for


class Case(NamedTuple):
    """Responses in Hz at a known dilution, and at one that is so many decades from it."""

    source: str
    odour: str
    decades: int
    known: np.ndarray
    measured: np.ndarray


def measure(run: Run) -> Rows:
    rates = imaged_rates(run.quick)
    cases = [*hallem_cases(run.quick), *blend_cases(rates)]
    odours = list(dict.fromkeys(case.odour for case in cases))
    fitted, held = ([c for c in cases if c.odour in odours[side::2]] for side in (0, 1))

    def residuals(values: np.ndarray) -> np.ndarray:
        return np.concatenate([curve(case, *values) - case.measured for case in fitted])

    found = least_squares(residuals, [1, 200], bounds=([0.1, 50], [10, 1000])).x
    for name, value, shipped in zip(("hill", "highest"), found, (HILL, HIGHEST), strict=True):
        yield {"test": "fit", "model": name, "predicted": value, "measured": shipped}
    for case in held:
        # The rival has a factor of its own for each source and dilution.
        alike = [c for c in fitted if (c.source, c.decades) == (case.source, case.decades)]
        factor = sum(c.known @ c.measured for c in alike) / sum(c.known @ c.known for c in alike)
        predictions = {"dose curves": curve(case), "a common factor": factor * case.known}
        yield from rows(case.source, f"{case.odour} {case.decades:+}", predictions, case.measured)
    for mixture, names in imaged.MIXTURES.items():
        parts = rates.loc[names].to_numpy()
        predictions = {"competition": competing([binding(part, REFERENCE) for part in parts])}
        predictions |= {"the sum": parts.sum(axis=0), "the strongest": parts.max(axis=0)}
        yield from rows("imaged mixtures", mixture, predictions, rates.loc[mixture].to_numpy())


def curve(case: Case, hill: float = HILL, highest: float = HIGHEST) -> np.ndarray:
    dilution = REFERENCE * 10.0**case.decades
    return competing([binding(case.known, dilution, hill=hill, highest=highest)], hill)


def rows(test: str, stimulus: str, predictions: dict, measured: np.ndarray) -> Rows:
    for model, predicted in predictions.items():
        error = np.sqrt(np.mean((predicted - measured) ** 2))
        yield {"test": test, "stimulus": stimulus, "model": model, "rms_hz": error}


def hallem_cases(quick: bool) -> list[Case]:
    if quick:
        known = load_dataset("odours").values
        return [Case("Hallem's dilutions", str(n), -2, known[n], known[n] / 3) for n in range(3)]
    table = read("hallem-2006-extra/dilutions.csv").drop(columns="hallem_name")
    table = table.set_index(["odour", "log10_dilution"]).astype(float).sort_index()
    return [
        Case(
            "Hallem's dilutions", odour, power + 2, table.loc[odour, -2].to_numpy(), row.to_numpy()
        )
        for (odour, power), row in table.iterrows()
        if power != -2
    ]


def imaged_rates(quick: bool) -> pd.DataFrame:
    circuit = Model.from_circuit(imaged.CALCIUM, imaged.receptors(quick)).circuit
    table = table_for(circuit, imaged.receptors(quick))
    return pd.DataFrame(in_hertz(circuit, table.values), table.names)


def blend_cases(rates: pd.DataFrame) -> list[Case]:
    return [
        Case(
            "imaged dilutions", blend, d, *rates.loc[[f"{blend} @ 0", f"{blend} @ {d}"]].to_numpy()
        )
        for blend in imaged.BLENDS
        for d in (-1, -2)
    ]


def draw(table: pd.DataFrame) -> Figure:
    tests = table[table["test"] != "fit"].groupby("test", sort=False)
    figure = Figure(figsize=(10, 3.2))
    for ax, (test, own) in zip(figure.subplots(1, len(tests)), tests, strict=True):
        errors = own.pivot_table("rms_hz", "model", "stimulus", sort=False)
        ax.plot(errors, "o-", color=GREY, alpha=0.4, linewidth=0.6)
        ax.plot(np.sqrt(np.square(errors).mean(axis=1)), "D", color=BLUE, markersize=7)
        ax.set(title=test, ylabel="RMS error (Hz)", ylim=0, xlim=(-0.4, len(errors) - 0.6))
    return figure


if __name__ == "__main__":
    main(measure, draw)
