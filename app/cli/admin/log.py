"""The commands of `demur log`, which set up and export a model's decision log."""

from pathlib import Path
from typing import Annotated

import typer

from demur.app.cli.admin.service_options import Name, connect
from demur.app.cli.terminal import as_json

commands = typer.Typer(help="Log decisions, so that outcomes can join them.", no_args_is_help=True)


@commands.command()
def on(
    name: Name,
    key: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Kept with each decision; '' for none.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A further one to keep. Repeat it, or '' for none."),
    ] = None,
    audit_rate: Annotated[
        float | None, typer.Option(min=0, max=1, help="The share of accepted rows to review too.")
    ] = None,
    store_rows: Annotated[bool | None, typer.Option(help="Keep each row's values.")] = None,
    retention_days: float | None = None,
    max_rows: int | None = None,
    max_mb: float | None = None,
) -> None:
    """Start giving each prediction a decision_id. Settings that are left out stay as they are."""
    state = connect().log(
        name,
        enabled=True,
        key=key,
        keep=[column for column in keep if column] if keep else None,
        audit_rate=audit_rate,
        store_rows=store_rows,
        max_rows=max_rows,
        max_mb=max_mb,
        retention_days=retention_days,
    )
    as_json(state)


@commands.command()
def off(name: Name) -> None:
    """Stop logging. Decisions that are held still take outcomes."""
    as_json(connect().log(name, enabled=False))


@commands.command()
def status(name: Name) -> None:
    """Show the log's settings, and how many decisions it holds."""
    as_json(connect().log(name))


@commands.command()
def export(
    name: Name,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv or .parquet file.")],
    labelled: Annotated[
        bool, typer.Option("--labelled", help="Only rows and outcomes, to train or calibrate on.")
    ] = False,
    days: Annotated[float | None, typer.Option(help="Only the latest days.")] = None,
) -> None:
    """Save the decisions, with their outcomes and any stored rows."""
    connect().export_log(name, output, labelled=labelled, days=days)
    typer.echo(f"Wrote {output}.", err=True)
