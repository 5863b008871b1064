"""The commands' names, options and help. This imports no scientific library, so help is quick."""

from functools import partial
from pathlib import Path
from typing import Any

import click
from click import Argument, IntRange, Option

from flycircuit import __version__

Choice = partial(click.Choice, case_sensitive=False)
Flag = partial(Option, is_flag=True)
Name = partial(Option, metavar="NAME")
Names = partial(Name, multiple=True)
Number = partial(Option, metavar="N")
Input = partial(Option, ["--input", "source"], metavar="FILE|NAME")
Engine = partial(Option, ["--engine"], type=Choice(["spiking", "rate"]))

MODEL_HELP = (
    "MODEL is a circuit (such as adult, fly or softhash, or a TOML file), a model file, or the "
    "folder of an earlier run. Without one, odours and tables of their 24 receptors go to fly, "
    "door to adult, and input that has no receptors to softhash."
)
MODEL = Argument(["model"], required=False)
INPUT = Input(
    help="A table, an array or word vectors, with one stimulus in each row. Or odours (the "
    "default), door (the default for adult), door-all, digits, fashion-mnist, cifar-10, cifar-100 "
    "or glove."
)
READING = [
    Number(["--limit"], type=IntRange(min=1), help="Use the first N rows."),
    Name(["--key"], help="The sheet or array, if a file has several."),
    Name(["--id-column"], help="The column that names the rows."),
    Names(["--columns"], help="Use only these columns."),
    Option(
        ["--missing"],
        type=Choice(["zero", "mean", "drop-rows", "drop-columns"]),
        help="Fill gaps in the input, or drop them.",
    ),
    Names(["--skip"], help="Leave a column or row out."),
    Names(["--keep"], help="This column is a feature."),
    Flag(["--by-place"], default=None, help="Take the columns in order, not by name."),
    Option(["--header/--no-header"], default=None, help="Whether a table has one, if unclear."),
    Option(["--decimal"], metavar="MARK", help="A table's decimal mark, if that is unclear."),
]
OVERWRITE = Flag(["--overwrite"], help="Replace an earlier result.")
RUNNING = [
    Number(
        ["--seed"],
        type=IntRange(min=0),
        default=0,
        help="Of the trials' order and noise. The wiring's own is wiring.seed.",
    ),
    Names(
        ["--set"],
        metavar="NAME=VALUE",
        help="Change a parameter, as in --set apl.gain=0 or --set readout.tau=80ms.",
    ),
    Option(
        ["--parts"],
        type=Path,
        metavar="FILE.py",
        help="Run this Python file, and use the parts that it defines, such as kc = Neuron(...).",
    ),
    Number(["--jobs"], default=1, help="Processes for frozen trials or points; -1 for all."),
    OVERWRITE,
    Flag(["--quiet"], help="Draw no progress bars."),
]
OUT = Option(["--out"], type=Path, required=True, metavar="DIR", help="For the results.")
ENGINE = Engine(default="spiking", help="Brian2, or its rate twin.")
SCHEDULER = Option(["--scheduler"], metavar="ADDRESS", help="Of a Dask cluster to run the points.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def flycircuit() -> None:
    """The fruit fly's PN-KC-APL circuit, in Brian2 spikes and in rates."""


def _command(name: str, summary: str, *parameters: click.Parameter, **settings: Any) -> None:
    """Add a command, which the function run_<name> of commands.py carries out."""

    def run(**options: Any) -> None:
        from flycircuit.cli import commands

        commands.run(name, options)

    flycircuit.command(name, help=summary, params=list(parameters), **settings)(run)


_command(
    "demo",
    "Teach the fly circuit 110 real odours, in spikes.",
    *(OUT, *RUNNING),
    context_settings={"default_map": {"jobs": 2}},
)
_command(
    "simulate",
    "Record one trial for each row of the input, or each trial of a table of PN spike times.",
    *(MODEL, ENGINE, INPUT, *READING, OUT, *RUNNING),
    Names(["--odour", "odours"], help="Or its CAS number or InChIKey, or a row of --input."),
    Option(["--time-unit"], metavar="UNIT", help="Of a table of PN spike times that gives none."),
    Flag(["--pn-spikes"], help="Record the PNs' spikes too."),
    epilog=MODEL_HELP,
)
_command(
    "train",
    "Learn weights and biases from the input.",
    *(MODEL, ENGINE, INPUT, *READING, OUT, *RUNNING),
    epilog=MODEL_HELP,
)
_command(
    "encode",
    "Turn each row of the input into code.k active KCs.",
    *(MODEL, ENGINE, INPUT, *READING, OUT, *RUNNING),
    Flag(["--noise"], help="Give rate codes the noise of Poisson PNs."),
    epilog=MODEL_HELP,
)
_command(
    "search",
    "Print the items of the input whose codes are nearest to each query's.",
    Names(["--query", "names"], help="An item of the input."),
    Option(["--queries"], metavar="FILE", help="New vectors, one in each row."),
    Option(["-n", "--neighbours"], type=IntRange(min=1), default=10, help="For each query."),
    Option(
        ["--weighting"],
        type=Choice(["decoder", "whrank", "qrank", "sbwhd", "none"]),
        help="Of each query's bits: decoder for KC codes. An earlier search keeps its own.",
    ),
    Option(
        ["--ranking"],
        type=Choice(["full", "ties"]),
        help="By the weighted distance (the default), or with weights only to order Hamming ties.",
    ),
    Engine(help="Brian2, or its rate twin (the default)."),
    Option(["--out"], type=Path, metavar="DIR", help="Keep the index and the results here."),
    *(MODEL, INPUT, *READING, *RUNNING),
    epilog=f"{MODEL_HELP} A circuit first learns from the input. MODEL can also be any hasher's "
    "file, or an earlier search, whose codes are then searched again.",
)
_command(
    "scorecard",
    "Run a physiologist's experiments in spikes, and set the results beside the fly's.",
    Input(help="Odours as receptors' rates. By default, the 55 that no circuit was fitted on."),
    Number(["--seeds"], type=IntRange(min=2), default=5, help="To average."),
    *(MODEL, *READING, OUT, *RUNNING),
    epilog=MODEL_HELP,
)
_command(
    "fit",
    "Tune parameters on the rate twin or in spikes, and score them on held-out odours.",
    Names(
        ["--parameter", "parameters"],
        required=True,
        metavar="NAME[=LOW:HIGH]",
        help="To fit, as in kc.threshold or pn.half=10Hz:200Hz.",
    ),
    Option(["--coding-level"], type=float, metavar="SHARE", help="Of KCs that fire in a trial."),
    Option(
        ["--responses"],
        metavar="FILE",
        help="A row for each odour, and a column for each glomerulus's PNs or for each KC.",
    ),
    Flag(["--in-hertz"], help="The responses are in Hz, so keep their scale."),
    Engine(help="To search with. By default the twin, if every part has one."),
    SCHEDULER,
    Names(["--held-out"], metavar="ODOUR", help="To score on. By default, every second one."),
    Input(help="The odours' receptor responses. By default they are looked up by name."),
    *(Argument(["model"]), *READING, OUT, *RUNNING),
    epilog="MODEL is a circuit, a model file, or the folder of an earlier run.",
)
_command(
    "sweep",
    "Measure the code at each point of a TOML file's grid of parameters and seeds.",
    Engine(help="Brian2, or its rate twin."),
    SCHEDULER,
    *(Argument(["file"], type=Path), INPUT, OUT, *RUNNING),
    epilog="Options override the file. Run it again to finish or extend a sweep.",
)
_command(
    "plot",
    "Redraw the figure of a run from its tables.",
    Argument(["folder"], type=Path),
    Option(
        ["--out"], type=Path, metavar="FILE", help="A .png, .pdf or .svg, or FOLDER/figure.png."
    ),
    OVERWRITE,
)
