"""The `demur` command."""

import os
import sys
from importlib import import_module

import typer

from demur.core.errors import DemurError

# Each module has a Typer called `commands`. This is the order of --help.
_MODULES = ("serve", "train", "predict", "evaluate", "admin", "backup", "reproduce")

cli = typer.Typer(
    name="demur",
    help="A prediction service that knows when not to answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _module in _MODULES:
    cli.add_typer(import_module(f"demur.app.cli.{_module}").commands)


def main() -> None:
    """Bad input ends in one line on standard error, not in a traceback."""
    try:
        cli()
    except BrokenPipeError:  # as after `| head`; Python would complain again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}"
        )
    except DemurError as error:
        sys.exit(f"Error: {error}")
