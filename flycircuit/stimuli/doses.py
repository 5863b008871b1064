"""Receptors' dose curves, and the odours of a mixture as they compete for a receptor.

An odour at the dilution c binds a receptor by a = c / EC50, and the response is
highest * a^n / (1 + a^n). In a mixture, a is the sum over the odours, and each has its share of it
(Rospars et al. 2008, J Neurosci 28:2659). experiments/imaging/README.md tests the curves.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flycircuit.circuit.circuit import Circuit
from flycircuit.data.headings import places_of
from flycircuit.data.vectors import listed
from flycircuit.support.errors import FlycircuitError
from flycircuit.support.validators import Number

REFERENCE = 1e-2  # the dilution of Hallem & Carlson's table, for which any odour's row stands
HILL, HIGHEST = 0.47, 240.0  # n, and Hz. experiments/imaging/doses.py fits them.
_FULLEST = 0.98  # share of its highest response that a receptor has at the reference


@dataclass(frozen=True)
class Dose:
    """An odour's dilution, with any EC50s that the user knows, by receptor or glomerulus."""

    dilution: float
    ec50: dict[str, float]
    hill: float

    @classmethod
    def checked(cls, dilution: Any, ec50: Any, hill: Any) -> "Dose":
        if dilution is None:
            raise FlycircuitError("ec50 and hill describe a dose curve, so they need a dilution")
        if not (ec50 is None or (hasattr(ec50, "items") and getattr(ec50, "ndim", 1) == 1)):
            raise FlycircuitError('ec50 needs a value for some receptors, as in {"Or22a": 1e-6}')
        share = "a share such as 1e-4, and not its logarithm,"
        known: Mapping[Any, Any] = {} if ec50 is None else ec50
        return cls(
            Number(most=1).read(f"dilution, which is {share}", dilution),
            {
                str(name): Number(above=0).read(f"an EC50, which is {share}", value)
                for name, value in known.items()
                if str(value) not in ("None", "nan", "<NA>")  # a gap leaves the odour's own curve
            },
            HILL if hill is None else Number(least=0.1, most=10).read("hill", hill),
        )

    def ec50s(self, circuit: Circuit) -> np.ndarray:
        """Return the given EC50 of each of the circuit's receptors, or NaN."""
        settings, names = circuit.input, list(self.ec50)
        if settings.transform not in ("receptors", "olsen") or not settings.features:
            raise FlycircuitError(
                "a dilution acts on receptors' responses in Hz, which this circuit does not take; "
                "give a row for each dilution instead"
            )
        places = places_of(names, settings.columns, settings.glomeruli)
        pairs = zip(names, places, strict=True)
        if faulty := [name for name, at in pairs if at is None or places.count(at) > 1]:
            raise FlycircuitError(f"ec50 has the unknown or repeated receptor {listed(faulty)}")
        values = np.full(settings.features, np.nan)
        values[np.array(places, int)] = list(self.ec50.values())
        return values


def binding(
    row: np.ndarray,
    dilution: float,
    ec50s: Any = np.nan,
    hill: float = HILL,
    highest: float = HIGHEST,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a at each receptor, and the response that the odour would give if it filled it.

    `row` has the responses at the reference dilution, and so sets each EC50 that is not given.
    """
    size, is_given = np.abs(row, dtype=float), ~np.isnan(ec50s)
    tops = np.maximum(highest, size / _FULLEST)
    bound = (size / (tops - size)) ** (1 / hill) * dilution / REFERENCE
    # A receptor cannot fall below silence, so inhibition grows no further above the reference.
    falls = np.maximum(-tops, row / _filled(bound, hill).clip(1e-30))
    efficacy = np.where(is_given, highest, np.where(row < 0, falls, tops))
    return np.where(is_given, dilution / ec50s, bound), efficacy


def competing(odours: Sequence[tuple[np.ndarray, np.ndarray]], hill: float = HILL) -> np.ndarray:
    """Return the receptors' responses in Hz to a mixture, given each odour's `binding`."""
    total = np.sum([bound for bound, _ in odours], axis=0)
    weighted = np.sum([bound * efficacy for bound, efficacy in odours], axis=0)
    return weighted / np.where(total > 0, total, 1) * _filled(total, hill)


def _filled(bound: np.ndarray, hill: float) -> np.ndarray:
    return bound**hill / (1 + bound**hill)
