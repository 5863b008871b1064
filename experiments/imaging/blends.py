"""From imaged receptors to KCs, for two blends and their components, and what each step adds."""

from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.adult.recordings import read
from experiments.common.harness import Rows, Run, main
from experiments.imaging import imaged
from experiments.imaging.imaged import CALCIUM, REPEATS
from flycircuit import Circuit, Model, Recording, Stimulus, cohort, plotting, read_responses
from flycircuit.analysis import compare, stimulus_correlations
from flycircuit.analysis.comparison import Comparison
from flycircuit.stimuli import imaging

FLIES = 24
ODOURS = {  # the components' names in DoOR
    **{"ea": "ethyl acetate", "eb": "ethyl butyrate", "IaA": "isopentyl acetate"},
    **{"IAol": "3-methylbutanol", "EtOH": "ethanol", "1o3ol": "1-octen-3-ol"},
    **{"2h": "2-heptanone", "fur": "furfural", "ms": "methyl salicylate", "va": "pentanoic acid"},
}


def measure(run: Run) -> Rows:
    for variant in run.size(VARIANTS, ["imaged"]):
        yield from run.step(variant, scores, run, variant)
    for panel in run.size(["validation2", "valence-panel", "Badel's PNs"], []):
        yield from run.step(panel, other_panel, panel)


def flies_of(run: Run, circuit: Circuit = CALCIUM, stimuli: Any = None, **options: Any) -> Any:
    stimuli = imaged.receptors(run.quick) if stimuli is None else stimuli
    return cohort(circuit, stimuli, run.size(FLIES, 2), repeats=REPEATS, **options)


def without_diagnostics(run: Run) -> Any:
    table = imaged.receptors(run.quick)
    kept = table.index.isin([*imaged.PANELS[0], *imaged.PANELS[1], "pfo @ 0"], "stimulus")
    return flies_of(run, stimuli=table[kept])


def with_one_scale(run: Run) -> Any:
    scales = Model.from_circuit(CALCIUM, imaged.receptors(run.quick)).circuit.input.scale
    return flies_of(run, CALCIUM.replace({"input.scale": dict(scales.values)["other"]}))


def with_haze(run: Run, then: Any = flies_of) -> Any:
    with patch.object(imaging, "_without_haze", lambda _, rows: rows):
        return then(run)


def through_a_microscope(recording: Recording) -> Any:
    return recording.fluorescence("GCaMP6f", noise=0.1).sel(time=slice(0, None)).mean("time")


def by_name(run: Run, with_doses: bool) -> Any:
    """Without doses, a blend is its components' sum, and a tenfold dilution keeps 0.56 of it."""

    def component(stimulus: str, dilution: int = 0) -> Stimulus:
        short, power = stimulus.split(" @ ")
        if with_doses:
            return Stimulus(ODOURS[short], dilution=10 ** (float(power) + dilution))
        return 0.56**-dilution * Stimulus(ODOURS[short])

    stimuli = {part: component(part) for parts in imaged.BLENDS.values() for part in parts}
    for blend, parts in imaged.BLENDS.items():
        stimuli |= {f"{blend} @ {d}": sum(component(p, d) for p in parts) for d in (0, -1, -2)}
    return flies_of(run, Circuit.load("adult"), stimuli)


VARIANTS = {
    "imaged": flies_of,
    "without the other stimuli": without_diagnostics,
    "through a microscope": lambda run: flies_of(run, measure=through_a_microscope),
    "with the haze": with_haze,
    "with one scale": with_one_scale,
    "with the haze and one scale": lambda run: with_haze(run, with_one_scale),
    "the others at rest": lambda run: flies_of(
        run, CALCIUM.replace({"input.missing_glomeruli": "rest"})
    ),
    "with matching": lambda run: flies_of(run, CALCIUM.replace({"apl.matching": 0.7})),
    "by name, with doses": lambda run: by_name(run, True),
    "by name, without doses": lambda run: by_name(run, False),
}


def scores(run: Run, variant: str) -> Rows:
    flies = VARIANTS[variant](run)
    result = compare(flies, imaged.kc_correlations(run.quick), within=imaged.is_blend)
    rows = result.scores.reset_index(names="measure").to_dict("records")
    rows += result.pairs.assign(measure="pair").to_dict("records") if variant == "imaged" else []
    return [{"variant": variant} | row for row in rows]


def other_panel(panel: str) -> Rows:
    """No KCs were recorded for these, so only the level of the responses can be judged."""
    if panel == "Badel's PNs":
        circuit = CALCIUM.replace({"input.transform": "pn_calcium"})
        table = read("badel-2016-pn/trials.csv")
    else:
        circuit, table = CALCIUM, read(f"hong-orn/{panel}.csv")
    flies = cohort(circuit, read_responses(table), 5, repeats=REPEATS)
    # The diagnostic odours each excite one glomerulus, and are unlike a usual panel.
    others = table.query("panel != @panel")["stimulus"] if "panel" in table else ["pfo", "water"]
    flies = flies.sel(trial=~flies["stimulus"].isin(list(others)))
    matrices = [stimulus_correlations(fly) for fly in flies.groupby("stimulus").mean().values]
    pairs = [matrix[np.triu_indices(len(matrix), 1)] for matrix in matrices]
    values = {"mean correlation, model": np.nanmean(pairs), "coding level": (flies > 0).mean()}
    return [{"variant": panel, "measure": name, "value": float(v)} for name, v in values.items()]


def draw(table: pd.DataFrame) -> Figure:
    own = table[table["variant"] == "imaged"]
    result = Comparison(own.set_index("measure"), own[own["measure"] == "pair"])
    figure = Figure(figsize=(13, 4.4))
    left, middle, right = figure.subplots(1, 3, width_ratios=(1.2, 1, 0.8))
    plotting.plot_pairs(result, ax=left)
    plotting.plot_comparison(Comparison(result.scores.drop("pair"), result.pairs), ax=middle)
    rows = table[table["measure"] == "match"]
    right.hlines(rows["variant"], rows["low"], rows["high"])
    right.plot(rows["value"], rows["variant"], "o", label="adult")
    nulls = table[table["measure"] == "null model"]
    right.plot(nulls["value"], nulls["variant"], "kx", label="null model")
    right.set(xlabel="match within kinds (r)")
    right.invert_yaxis()
    right.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return figure


if __name__ == "__main__":
    main(measure, draw)
