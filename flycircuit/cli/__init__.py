"""The `flycircuit` command. Scientific libraries load only once a command runs."""

import sys
import warnings
from collections.abc import Sequence

import click

from flycircuit.cli.options import flycircuit
from flycircuit.support.errors import FlycircuitError, one_line


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Each error and each warning is one line on standard error."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _say("warning", message)
        try:
            return flycircuit.main(arguments, "flycircuit", standalone_mode=False) or 0
        except click.exceptions.NoArgsIsHelpError as error:
            click.echo(error.format_message())
            return 0
        except click.ClickException as error:
            _say("error", error.format_message())
            return error.exit_code
        except click.Abort:
            _say("error", "interrupted")
            return 130
        except OSError as error:
            _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        except MemoryError as error:
            _say("error", f"there is not enough memory. {error}")
        except FlycircuitError as error:
            _say("error", error)
    return 1


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {one_line(message)}", file=sys.stderr)
