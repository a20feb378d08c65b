"""The commands that list, store, compare and delete versions, and that move aliases."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from demur.app.cli.admin.service_options import (
    PANEL,
    Activate,
    AsJson,
    Name,
    Version,
    connect,
    resolve_version,
)
from demur.app.cli.shared_options import InputOptions, Target, grouped
from demur.app.cli.terminal import as_json
from demur.app.registry.names import split_reference
from demur.core.errors import OptionError
from demur.core.files import write_whole

commands = typer.Typer()

Alias = Annotated[str, typer.Option(help="The alias to move.")]
Force = Annotated[
    bool, typer.Option("--force", help="Go live even with other columns or another task.")
]


@commands.command(rich_help_panel=PANEL)
def push(
    file: Annotated[Path, typer.Argument(help="A .demur file.")],
    name: Annotated[str | None, typer.Option(help="By default, the file's stem.")] = None,
    alias: Alias = "live",
    activate: Activate = True,
    force: Force = False,
) -> None:
    """Register a file as a model's next version."""
    from demur.app.cli.admin.model_output import print_change
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.models import ModelDescription

    reply = connect().push(name or file.stem, file, base=alias, activate=activate, force=force)
    print_change(parse_reply(ModelDescription, reply), alias, activate)


@commands.command(rich_help_panel=PANEL)
def models(
    model: Annotated[str | None, typer.Argument(help="One to describe.")] = None,
    json: AsJson = False,
) -> None:
    """List the models, or describe one."""
    from demur.app.cli.admin.model_output import print_model, print_models
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.models import ModelDescription, ModelList

    client = connect()
    if json:
        as_json(client.describe(model) if model else client.models())
    elif model:
        print_model(parse_reply(ModelDescription, client.describe(model)))
    else:
        print_models(parse_reply(ModelList, {"models": client.models()}))


@commands.command(rich_help_panel=PANEL)
def versions(
    name: Name,
    history: Annotated[
        bool, typer.Option("--history", help="Alias moves and deletions too.")
    ] = False,
    json: AsJson = False,
) -> None:
    """Show who changed what, and when."""
    from demur.app.cli.admin.model_output import print_history
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.versions import History

    reply = connect().versions(name)
    if json:
        as_json(reply)
    elif history:
        print_history(parse_reply(History, reply).history)
    else:
        print_history(parse_reply(History, reply).versions)


@commands.command(rich_help_panel=PANEL)
@grouped
def compare(
    first: Version,
    second: Version,
    file: Annotated[
        Path | None, typer.Argument(help="Rows. By default, those that SECOND scored as a shadow.")
    ] = None,
    *,
    target: Target = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write every difference, as CSV.")
    ] = None,
    json: AsJson = False,
    reading: InputOptions,
) -> None:
    """Compare two versions on the same rows: where they differ, and which is better."""
    from demur.app.cli.admin.comparison_output import print_comparison
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.client.comparison import as_columns
    from demur.app.schemas.comparison import RowComparison
    from demur.app.schemas.monitor import Comparison, ShadowComparison
    from demur.app.tables.writing import safe_csv

    if output and not file:
        raise OptionError("--output lists the rows of a file that differ. Give the file.")
    if output and file and output.exists() and output.samefile(file):
        raise OptionError(f"--output would overwrite {file}. Choose another name.")
    reply = connect().compare(first, second, file, target=target, **asdict(reading))
    reply_type: type[Comparison] = RowComparison if file else ShadowComparison
    comparison = parse_reply(reply_type, reply)
    if output and isinstance(comparison, RowComparison):
        with write_whole(output) as draft:
            draft.write_bytes(safe_csv(as_columns(comparison.differences)))
    if json:
        as_json(reply)
    else:
        print_comparison(comparison)


@commands.command(rich_help_panel=PANEL)
def promote(model: Version, alias: Alias = "live", force: Force = False) -> None:
    """Point an alias at a version."""
    client = connect()
    name, number = resolve_version(client, model)
    client.set_alias(name, alias, number, force=force)
    typer.echo(f"{name}@{number} is now {alias}.")


@commands.command(rich_help_panel=PANEL)
def rollback(name: Name, version: int, alias: Alias = "live", force: Force = False) -> None:
    """Go back to an earlier version, which answers exactly as it did."""
    promote(f"{name}@{version}", alias, force)


@commands.command(rich_help_panel=PANEL)
def unalias(name: Name, alias: str) -> None:
    """Remove an alias. Without live, a model is out of service; its versions stay."""
    connect().delete_alias(name, alias)
    typer.echo(f"{name} no longer has the alias {alias}.")


@commands.command(rich_help_panel=PANEL)
def export(
    model: Version,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", show_default="NAME-VERSION.demur")
    ] = None,
) -> None:
    """Save a version as a .demur file."""
    client = connect()
    name, number = resolve_version(client, model)
    path = output or Path(f"{name}-{number}.demur")
    client.export(name, number, path)
    typer.echo(f"Wrote {name}@{number} to {path}.", err=True)


@commands.command(rich_help_panel=PANEL)
def delete(model: Annotated[str, typer.Argument(help="Such as credit@3.")]) -> None:
    """Delete a version that no alias points at, and the weights that only it holds."""
    name, number = split_reference(model)
    if not number.isdecimal():
        raise OptionError(f"Name the version by its number, as in {name}@3.")
    connect().delete_version(name, int(number))
    typer.echo(f"Deleted {model}.")
