"""The commands' names, options and help."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from flycircuit import __version__

_MODEL_HELP = (
    "MODEL is a circuit (such as adult, fly or softhash, or a TOML file), a model file, or the "
    "folder of an earlier run. Without one, odours and tables of their 24 receptors go to fly, "
    "door to adult, and input that has no receptors to softhash."
)


def _options(*decorators: Callable) -> Callable:
    def apply(command: Callable) -> Callable:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


_overwrite = click.option("--overwrite", is_flag=True, help="Replace an earlier result.")
_out = click.option("--out", type=Path, required=True, metavar="DIR", help="For the results.")
_run = _options(
    click.option(
        "--seed",
        type=click.IntRange(min=0),
        default=0,
        metavar="N",
        help="Of the trials' order and noise. The wiring's own is wiring.seed.",
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="NAME=VALUE",
        help="Change a parameter, as in --set apl.gain=0 or --set readout.tau=80ms.",
    ),
    click.option(
        "--parts",
        type=Path,
        metavar="FILE.py",
        help="Run this Python file, and use the parts that it defines, such as kc = Neuron(...).",
    ),
    click.option(
        "--jobs", default=1, metavar="N", help="Processes for frozen trials or points; -1 for all."
    ),
    _overwrite,
    click.option("--quiet", is_flag=True, help="Draw no progress bars."),
)
_INPUT_HELP = (
    "A table, an array or word vectors, with one stimulus in each row. Or odours (the default), "
    "door (the default for adult), door-all, digits, fashion-mnist, cifar-10, cifar-100 or glove."
)
_reading = _options(
    click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Use the first N rows."),
    click.option("--key", metavar="NAME", help="The sheet or array, if a file has several."),
    click.option("--id-column", metavar="NAME", help="The column that names the rows."),
    click.option("--columns", multiple=True, metavar="NAME", help="Use only these columns."),
    click.option(
        "--missing",
        type=click.Choice(["zero", "mean", "drop-rows", "drop-columns"], case_sensitive=False),
        help="Fill gaps in the input, or drop them.",
    ),
    click.option("--skip", multiple=True, metavar="NAME", help="Leave a column or row out."),
    click.option("--keep", multiple=True, metavar="NAME", help="This column is a feature."),
    click.option(
        "--by-place", is_flag=True, default=None, help="Take the columns in order, not by name."
    ),
    click.option(
        "--header/--no-header", default=None, help="Whether a table has one, if that is unclear."
    ),
    click.option("--decimal", metavar="MARK", help="A table's decimal mark, if that is unclear."),
)
_ENGINES = click.Choice(["spiking", "rate"], case_sensitive=False)
_model_and_input = _options(
    click.argument("model", required=False),
    click.option("--engine", type=_ENGINES, default="spiking", help="Brian2, or its rate twin."),
    click.option("--input", "source", metavar="FILE|NAME", help=_INPUT_HELP),
    _reading,
)


def _call(command: str, options: dict[str, Any]) -> None:
    from flycircuit.cli import commands
    from flycircuit.cli.arguments import with_defaults
    from flycircuit.cli.folder import claimed
    from flycircuit.cli.job import Job
    from flycircuit.support.storage import checkpoints

    run = getattr(commands, f"run_{command}")
    shared = ("out", "seed", "settings", "parts", "jobs", "overwrite", "quiet")
    job = Job(command, *map(options.pop, shared))
    if command in ("simulate", "train", "encode"):
        options = with_defaults(options)
    with ExitStack() as held:
        if job.out:
            held.enter_context(claimed(job.out))
        if job.out and command != "sweep":
            held.enter_context(checkpoints(job.out / ".checkpoints"))
        run(job, **options)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def flycircuit() -> None:
    """The fruit fly's PN-KC-APL circuit, in Brian2 spikes and in rates."""


@flycircuit.command(context_settings={"default_map": {"jobs": 2}})
@_options(_out, _run)
def demo(**options: Any) -> None:
    """Teach the fly circuit 110 real odours, in spikes."""
    _call("demo", options)


@flycircuit.command(epilog=_MODEL_HELP)
@_options(_model_and_input, _out, _run)
@click.option(
    "--odour",
    "odours",
    multiple=True,
    metavar="NAME",
    help="Or its CAS number or InChIKey, or a row of --input.",
)
@click.option("--time-unit", metavar="UNIT", help="Of a table of PN spike times that gives none.")
@click.option("--pn-spikes", is_flag=True, help="Record the PNs' spikes too.")
def simulate(**options: Any) -> None:
    """Record one trial for each row of the input, or each trial of a table of PN spike times."""
    _call("simulate", options)


@flycircuit.command(epilog=_MODEL_HELP)
@_options(_model_and_input, _out, _run)
def train(**options: Any) -> None:
    """Learn weights and biases from the input."""
    _call("train", options)


@flycircuit.command(epilog=_MODEL_HELP)
@_options(_model_and_input, _out, _run)
@click.option("--noise", is_flag=True, help="Give rate codes the noise of Poisson PNs.")
def encode(**options: Any) -> None:
    """Turn each row of the input into code.k active KCs."""
    _call("encode", options)


@flycircuit.command(
    epilog=f"{_MODEL_HELP} A circuit first learns from the input. MODEL can also be any hasher's "
    "file, or an earlier search, whose codes are then searched again."
)
@click.argument("model", required=False)
@click.option("--query", "names", multiple=True, metavar="NAME", help="An item of the input.")
@click.option("--queries", metavar="FILE", help="New vectors, one in each row.")
@click.option("-n", "--neighbours", type=click.IntRange(min=1), default=10, help="For each query.")
@click.option(
    "--weighting",
    type=click.Choice(["decoder", "whrank", "qrank", "sbwhd", "none"], case_sensitive=False),
    help="Of each query's bits: decoder for KC codes. An earlier search keeps its own.",
)
@click.option(
    "--ranking",
    type=click.Choice(["full", "ties"], case_sensitive=False),
    help="By the weighted distance (the default), or with weights only to order Hamming ties.",
)
@click.option("--engine", type=_ENGINES, help="Brian2, or its rate twin (the default).")
@click.option("--input", "source", metavar="FILE|NAME", help=_INPUT_HELP)
@_reading
@click.option("--out", type=Path, metavar="DIR", help="Keep the index and the results here.")
@_run
def search(**options: Any) -> None:
    """Print the items of the input whose codes are nearest to each query's."""
    _call("search", options)


@flycircuit.command(epilog=_MODEL_HELP)
@click.argument("model", required=False)
@click.option(
    "--input",
    "source",
    metavar="FILE|NAME",
    help="Odours as receptors' rates. By default, the 55 that no circuit was fitted on.",
)
@_reading
@click.option("--seeds", type=click.IntRange(min=2), default=5, metavar="N", help="To average.")
@_options(_out, _run)
def scorecard(**options: Any) -> None:
    """Run a physiologist's experiments in spikes, and set the results beside the fly's."""
    _call("scorecard", options)


@flycircuit.command(epilog="MODEL is a circuit, a model file, or the folder of an earlier run.")
@click.argument("model")
@click.option(
    "--parameter",
    "parameters",
    multiple=True,
    required=True,
    metavar="NAME[=LOW:HIGH]",
    help="To fit, as in kc.threshold or pn.half=10Hz:200Hz.",
)
@click.option("--coding-level", type=float, metavar="SHARE", help="Of KCs that fire in a trial.")
@click.option(
    "--responses",
    metavar="FILE",
    help="A row for each odour, and a column for each glomerulus's PNs or for each KC.",
)
@click.option("--in-hertz", is_flag=True, help="The PNs' responses are in Hz, so keep their scale.")
@click.option(
    "--held-out", multiple=True, metavar="ODOUR", help="To score on. By default, every second one."
)
@click.option(
    "--input",
    "source",
    metavar="FILE|NAME",
    help="The odours' receptor responses. By default they are looked up by name.",
)
@_options(_reading, _out, _run)
def fit(**options: Any) -> None:
    """Tune parameters on the rate twin, confirm them in spikes, and score held-out odours."""
    _call("fit", options)


@flycircuit.command(epilog="Options override the file. Run it again to finish or extend a sweep.")
@click.argument("file", type=Path)
@click.option("--engine", type=_ENGINES, help="Brian2, or its rate twin.")
@click.option("--input", "source", metavar="FILE|NAME", help=_INPUT_HELP)
@click.option("--scheduler", metavar="ADDRESS", help="Of a Dask cluster that runs the points.")
@_options(_out, _run)
def sweep(**options: Any) -> None:
    """Measure the code at each point of a TOML file's grid of parameters and seeds."""
    _call("sweep", options)


@flycircuit.command()
@click.argument("folder", type=Path)
@click.option(
    "--out", type=Path, metavar="FILE", help="A .png, .pdf or .svg file, or FOLDER/figure.png."
)
@_overwrite
def plot(**options: Any) -> None:
    """Redraw the figure of a run from its tables."""
    from flycircuit.cli.commands import run_plot

    run_plot(**options)
