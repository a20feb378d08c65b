"""`demur backup` and `demur restore`, which copy the registry to a file and back."""

from pathlib import Path
from typing import Annotated

import typer

from demur.app.cli.shared_options import DataDir

commands = typer.Typer()

_KEYS_HELP = "Replace the keys too, though that brings back any revoked since the backup."


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The file to write.")], data_dir: DataDir = None
) -> None:
    """Copy the whole registry to one file. Safe while serving."""
    from demur.app.registry.backup import back_up
    from demur.app.settings import read_settings

    versions = back_up(read_settings(data_dir=data_dir), file)
    typer.echo(f"Backed up {_versions_text(versions)} to {file}.")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `demur backup` wrote.")],
    data_dir: DataDir = None,
    keys: Annotated[bool, typer.Option("--keys", help=_KEYS_HELP)] = False,
) -> None:
    """Put the registry back as a backup has it. Safe while serving."""
    from demur.app.registry import backup
    from demur.app.settings import read_settings

    restored = backup.restore(read_settings(data_dir=data_dir), file, keys)
    if restored.keys:
        typer.echo(f"Restored {_versions_text(restored.versions)} and the keys from {file}.")
    else:
        typer.echo(f"Restored {_versions_text(restored.versions)} from {file}.")
        typer.echo("The keys are as they were; --keys restores them too.")
    for notice in restored.notices:
        typer.echo(notice)
    if restored.previous:
        typer.echo(f"What was there before is in {restored.previous}.")


def _versions_text(versions: int) -> str:
    """Write a number of versions, as in "1 version" or "2 versions"."""
    return "1 version" if versions == 1 else f"{versions} versions"
