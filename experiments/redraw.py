"""Draw every figure again from its CSV."""

import argparse
from importlib import import_module
from pathlib import Path

from experiments.common.harness import FIGURES, FORMATS, redraw
from flycircuit import FlycircuitError

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, help="the folder; by default figures/")
parser.add_argument("--format", choices=FORMATS, default="png")
options = parser.parse_args()

try:
    for table in sorted(FIGURES.glob("*/*.csv")):
        question = table.parent.name
        file = (options.out or FIGURES) / question / f"{table.stem}.{options.format}"
        redraw(import_module(f"experiments.{question}.{table.stem}").draw, table, file)
except (FlycircuitError, OSError) as error:
    parser.exit(1, f"error: {error}\n")
