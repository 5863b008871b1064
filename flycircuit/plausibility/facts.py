"""What has been measured in flies, with a row for each independent measurement.

A "computed" value comes from the authors' recordings. A "quoted" one is second-hand, and was not
checked against its paper.
"""

from typing import NamedTuple

TURNER = "Turner, Bazhenov & Laurent 2008"
HONEGGER = "Honegger, Campbell & Turner 2011"
LI, LIN, HIGE = "Li et al. 2020", "Lin et al. 2014", "Hige et al. 2015"
AMIN, SHIMIZU = "Amin et al. 2020", "Shimizu & Stopfer 2017"
HATTORI, HONG = "Hattori et al. 2017", "Hong lab, with Yang et al. 2023"
IMPOSED, FITTED, PREDICTED = "imposed", "fitted", "predicted"


class Fact(NamedTuple):
    """A model matches from `low` to `high`. `basis` is that of `fly`, which runs freely."""

    quantity: str
    unit: str
    fly: str
    low: float
    high: float
    source: str
    basis: str
    scripted: bool = False  # whether a scripted readout imposes it

    @property
    def origin(self) -> str:
        return "computed" if self.source in (SHIMIZU, HATTORI, HONG) else "quoted"


def _spread(mean: float, deviation: float) -> tuple[str, float, float]:
    return f"{mean:g} ± {deviation:g}", max(0, mean - deviation), mean + deviation


def _about(value: float) -> tuple[str, float, float]:
    """Where the source gives no spread, we allow a factor of 1.5."""
    return f"about {value:g}", value / 1.5, value * 1.5


def _near_all(value: float, whole: float) -> tuple[str, float, float]:
    """The same factor, on what a value near its limit lacks."""
    return f"about {value:g}", whole - (whole - value) * 1.5, whole - (whole - value) / 1.5


FACTS = {
    "kc_responding": Fact("KCs that respond", "%", *_spread(6, 5), TURNER, FITTED, True),
    "kc_in_a_trial": Fact("KCs active in one trial", "%", *_about(20), HONEGGER, PREDICTED, True),
    "kc_repeats": Fact(
        "KC correlation between trials", "", *_spread(0.69, 0.09), HONG, PREDICTED, True
    ),
    "ab_spikes": Fact("Spikes in a response, αβ", "", *_spread(2.2, 1.2), TURNER, FITTED, True),
    "apbp_spikes": Fact("Spikes in a response, α′β′", "", *_spread(4.9, 3), TURNER, FITTED, True),
    "kc_spontaneous": Fact("KC rate in clean air", "Hz", *_spread(0.1, 0.4), TURNER, FITTED, True),
    "pn_responding": Fact("PNs that respond", "%", *_spread(59, 14), TURNER, PREDICTED),
    "pn_spontaneous": Fact("PN rate in clean air", "Hz", *_spread(4.6, 4.2), TURNER, IMPOSED),
    "pn_onset": Fact(
        "PN rate at onset", "Hz", "100 to 200", 100, 200, "Bhandawat et al. 2007", IMPOSED
    ),
    "pn_decay": Fact("PN rate at 0.5 s, of its peak", "%", *_near_all(70, 100), SHIMIZU, IMPOSED),
    "pn_fano": Fact("PN Fano factor in a response", "", *_about(0.18), SHIMIZU, IMPOSED),
    "pn_fano_at_rest": Fact("PN Fano factor in clean air", "", *_about(2.3), SHIMIZU, IMPOSED),
    "epsp": Fact("Decay of a KC's EPSP", "ms", *_spread(11.5, 5.3), TURNER, IMPOSED),
    "soma": Fact("KC membrane time constant", "ms", "over 200", 200, float("inf"), TURNER, IMPOSED),
    "inputs": Fact("Inputs of a KC", "", *_about(6), LI, IMPOSED),
    "coactive": Fact(
        "Active inputs of a responding KC", "", *_about(4), "Gruntman & Turner 2013", FITTED
    ),
    "pns": Fact("PNs", "", *_about(150), LI, IMPOSED),
    "glomeruli": Fact("Glomeruli", "", *_about(51), LI, IMPOSED),
    "kcs": Fact("KCs", "", *_about(2000), LI, IMPOSED),
    "apl_graded": Fact("APL is graded (1 = yes)", "", "yes", 1, 1, AMIN, IMPOSED),
    "apl_local": Fact("APL inhibits locally (1 = yes)", "", "yes", 1, 1, AMIN, IMPOSED),
    "sparseness": Fact("Sparseness, APL intact", "", *_near_all(0.97, 1), LIN, FITTED, True),
    "sparseness_blocked": Fact(
        "Sparseness, APL blocked", "", "0.86 to 0.89", 0.86, 0.89, LIN, PREDICTED
    ),
    "correlation": Fact("Odour correlation, APL intact", "", *_about(0.1), LIN, PREDICTED),
    "correlation_blocked": Fact(
        "Odour correlation, APL blocked", "", *_about(0.22), LIN, PREDICTED
    ),
    "concentration": Fact(
        "Responders at 2× over 0.5× input", "×", *_about(1), HONEGGER, PREDICTED, True
    ),
    "mixture": Fact(
        "Responders to a mixture over its parts", "×", *_about(1.22), HONEGGER, PREDICTED, True
    ),
    "paired": Fact("MBON's fall, paired odour", "%", *_near_all(80, 100), HIGE, FITTED),
    "other": Fact("MBON's fall, other odour", "%", *_about(25), HIGE, PREDICTED),
    "novelty": Fact("Novelty left at a second meeting", "%", *_about(41), HATTORI, IMPOSED),
    # The papers give these two in words, and the bounds are ours.
    "backward": Fact("MBON's fall, backward pairing", "%", "none", -10, 10, HIGE, IMPOSED),
    "similar": Fact(
        "Contrast left without APL, similar over dissimilar", "%", "lost", -50, 50, LIN, PREDICTED
    ),
}
# The further rows that `adult` was fitted to, or to something close.
FITTED_IN_ADULT = {
    *("pn_onset", "pn_decay", "pn_fano", "pn_fano_at_rest"),
    *("sparseness_blocked", "correlation", "novelty"),
}
