"""`demur reviews`: the review queue from a shell."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from demur.app.cli.changes import Name
from demur.app.cli.connection import connect

commands = typer.Typer(help="Work the queue of rejected rows.", no_args_is_help=True)

ReviewId = Annotated[str, typer.Argument(help="As a prediction or `reviews list` gave it.")]


def _show(reply: Any) -> None:
    typer.echo(json.dumps(reply, indent=2))


@commands.command()
def on(
    name: Name,
    max_rows: int | None = None,
    max_mb: float | None = None,
    retention_days: float | None = None,
) -> None:
    """Start storing the rows that a model rejects."""
    limits = {"max_rows": max_rows, "max_mb": max_mb, "retention_days": retention_days}
    _show(connect().queue(name, enabled=True, **limits))


@commands.command()
def off(name: Name) -> None:
    """Stop storing rejected rows."""
    _show(connect().queue(name, enabled=False))


@commands.command()
def status(name: Name) -> None:
    """Show the queue's settings, and how many rows it holds."""
    _show(connect().queue(name))


@commands.command("list")
def list_reviews(
    name: Annotated[str | None, typer.Argument(help="A model; by default all.")] = None,
    status: Literal["pending", "reviewed"] = "pending",
    limit: int = 50,
    offset: int = 0,
) -> None:
    """List pending rows, costliest first, or reviewed ones, latest first."""
    from demur.app.cli.replies import table

    page = connect().reviews(name, status, limit, offset)
    rows = [
        (
            r["review_id"],
            r["model"],
            r["version"],
            r["queued_at"],
            (r["verdict"] or {}).get("label"),
        )
        for r in page["reviews"]
    ]
    table(("id", "model", "version", "queued", "verdict"), rows)
    typer.echo(f"{len(rows):,} of {page['total']:,} {status}")


@commands.command()
def show(review_id: ReviewId) -> None:
    """Show a row, the model's answer and any verdict."""
    _show(connect().review(review_id))


@commands.command()
def verdict(
    review_id: ReviewId,
    label: Annotated[str, typer.Argument(help="A class, or for regression a number.")],
    confidence: Annotated[float, typer.Option(min=0, max=1, help="How sure you are.")],
    replace: Annotated[bool, typer.Option("--replace", help="Overrule an earlier one.")] = False,
) -> None:
    """Give a row its label."""
    _show(connect().give_verdict(review_id, label, confidence, replace=replace))


@commands.command()
def dismiss(review_id: ReviewId) -> None:
    """Erase a row from the queue."""
    _show(connect().dismiss(review_id))


@commands.command()
def export(
    name: Name,
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")],
    min_confidence: Annotated[float, typer.Option(min=0, max=1)] = 0,
    details: Annotated[bool, typer.Option("--details", help="Add id and reviewer.")] = False,
) -> None:
    """Save the reviewed rows with their labels, to train on."""
    connect().export_verdicts(name, output, min_confidence=min_confidence, details=details)
    typer.echo(f"Wrote {output}.", err=True)
