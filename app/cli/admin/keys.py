"""The commands of `demur keys`, which list, make and revoke keys."""

from typing import Literal

import typer

from demur.app.cli.admin.service_options import connect
from demur.app.cli.terminal import table

commands = typer.Typer(help="List, make and revoke keys.")


@commands.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context) -> None:
    """List the keys if no subcommand is named."""
    if context.invoked_subcommand is None:
        list_keys()


@commands.command("list")
def list_keys() -> None:
    """List the keys' names and scopes."""
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.keys import KeyList

    keys = parse_reply(KeyList, {"keys": connect().list_keys()}).keys
    table(("name", "scope", "made"), [(key.name, key.scope, key.created_at) for key in keys])


@commands.command()
def create(name: str, scope: Literal["predict", "review", "admin"] = "predict") -> None:
    """Make a key and print it. It cannot be shown again."""
    typer.echo(connect().create_key(name, scope))


@commands.command()
def revoke(name: str) -> None:
    """Revoke a key. Every worker refuses it within a second."""
    connect().revoke_key(name)
    typer.echo(f"Revoked {name}.")
