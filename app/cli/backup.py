"""`demur backup` and `demur restore`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.app.cli.shared_options import DataDir

commands = typer.Typer()

_KEYS = "Replace the keys too, though that brings back any revoked since the backup."


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The file to write.")], data_dir: DataDir = None
) -> None:
    """Copy the whole registry to one file. Safe while serving."""
    from demur.app.registry.backup import back_up
    from demur.app.settings import read_settings

    versions = back_up(read_settings(data_dir=data_dir), file)
    typer.echo(f"Backed up {_count(versions)} to {file}.")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `demur backup` wrote.")],
    data_dir: DataDir = None,
    keys: Annotated[bool, typer.Option("--keys", help=_KEYS)] = False,
) -> None:
    """Put the registry back as a backup has it. Safe while serving."""
    from demur.app.registry import backup
    from demur.app.settings import read_settings

    done = backup.restore(read_settings(data_dir=data_dir), file, keys)
    typer.echo(f"Restored {_count(done.versions)}{' and the keys' * done.keys} from {file}.")
    if not done.keys:
        typer.echo("The keys are as they were; --keys restores them too.")
    if done.previous:
        typer.echo(f"What was there before is in {done.previous}.")


def _count(versions: int) -> str:
    return f"{versions} version{'s' * (versions != 1)}"
