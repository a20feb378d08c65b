"""The `demur` command."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from demur.app.cli import backup, reproduce, sample, scan, score, serve, train
from demur.app.cli.admin import calibrate, ensembles, keys, log, monitoring, reviews, versions
from demur.app.cli.admin.service_options import PANEL
from demur.app.cli.repeats import StrictGroup
from demur.core.errors import DemurError

_BROKEN_PIPE_STATUS = 141  # what a shell reports for a process that SIGPIPE ended
# Allocations between two collections. The libraries make some 300,000 lasting objects as they
# load, and at Python's default the collector would go through them again and again.
_GC_THRESHOLD = 50_000

cli = typer.Typer(
    name="demur",
    cls=StrictGroup,
    help="A prediction service that knows when not to answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (
    sample,
    serve,
    train,
    score,
    scan,
    backup,
    reproduce,
    versions,
    calibrate,
    monitoring,
):
    cli.add_typer(module.commands)
for name, module in {"ensembles": ensembles, "reviews": reviews, "log": log, "keys": keys}.items():
    cli.add_typer(module.commands, name=name, cls=StrictGroup, rich_help_panel=PANEL)


def _print_version(requested: bool) -> None:
    """Print the installed release and exit, if --version was given."""
    if requested:
        from importlib.metadata import version

        typer.echo(f"demur {version('demur')}")
        raise typer.Exit


@cli.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the release and exit.")
    ] = False,
) -> None:
    """Typer takes the options of `demur` itself from here."""


def main() -> None:
    """Run the command line. Bad input ends in one line on standard error, not a traceback."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # or Python would search them all for garbage on its way out
    try:
        cli()
    except BrokenPipeError:  # as after `| head`; Python would complain again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_BROKEN_PIPE_STATUS)
    except OSError as error:
        if error.filename:
            sys.exit(f"Error: {error.filename}: {error.strerror}.")
        sys.exit(f"Error: {error}")
    except DemurError as error:
        sys.exit(f"Error: {error}")
