"""The commands of `demur reviews`, which set up and work the review queue."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from demur.app.cli.admin.service_options import Name, connect
from demur.app.cli.terminal import as_json, table

commands = typer.Typer(help="Work the queue of rejected rows.", no_args_is_help=True)

ReviewId = Annotated[str, typer.Argument(help="As a prediction or `reviews list` gave it.")]


@commands.command()
def on(
    name: Name,
    max_rows: int | None = None,
    max_mb: float | None = None,
    retention_days: float | None = None,
) -> None:
    """Start storing the rows that a model rejects."""
    state = connect().queue(
        name, enabled=True, max_rows=max_rows, max_mb=max_mb, retention_days=retention_days
    )
    as_json(state)


@commands.command()
def off(name: Name) -> None:
    """Stop storing rejected rows."""
    as_json(connect().queue(name, enabled=False))


@commands.command()
def status(name: Name) -> None:
    """Show the queue's settings, and how many rows it holds."""
    as_json(connect().queue(name))


@commands.command("list")
def list_reviews(
    name: Annotated[str | None, typer.Argument(help="A model; by default all.")] = None,
    status: Literal["pending", "reviewed"] = "pending",
    limit: int = 50,
    offset: int = 0,
    search: Annotated[str | None, typer.Option(help="Only rows with this key or id.")] = None,
) -> None:
    """List pending rows, costliest first, or reviewed ones, latest first."""
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.reviews import ReviewPage

    page = parse_reply(ReviewPage, connect().reviews(name, status, limit, offset, search))
    rows = [
        (
            review.review_id,
            review.model,
            review.version,
            review.key,
            "audit" if review.audit else "rejected",
            review.queued_at,
            review.verdict.label if review.verdict else None,
        )
        for review in page.reviews
    ]
    table(("id", "model", "version", "key", "why", "queued", "verdict"), rows)
    typer.echo(f"{len(rows):,} of {page.total:,} {status}")


@commands.command()
def show(review_id: ReviewId) -> None:
    """Show a row, the model's answer and any verdict."""
    as_json(connect().review(review_id))


@commands.command(context_settings={"ignore_unknown_options": True})  # so that -3.5 is a label
def verdict(
    review_id: ReviewId,
    label: Annotated[str, typer.Argument(help="A class, or for regression a number.")],
    confidence: Annotated[float, typer.Option(min=0, max=1, help="How sure you are.")],
    replace: Annotated[bool, typer.Option("--replace", help="Overrule an earlier one.")] = False,
) -> None:
    """Give a row its label."""
    as_json(connect().give_verdict(review_id, label, confidence, replace=replace))


@commands.command()
def dismiss(review_id: ReviewId) -> None:
    """Erase a row from the queue."""
    as_json(connect().dismiss(review_id))


@commands.command()
def export(
    name: Name,
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")],
    min_confidence: Annotated[float, typer.Option(min=0, max=1)] = 0,
    details: Annotated[bool, typer.Option("--details", help="Add key, id and reviewer.")] = False,
) -> None:
    """Save the reviewed rows with their labels, to train on."""
    connect().export_verdicts(name, output, min_confidence=min_confidence, details=details)
    typer.echo(f"Wrote {output}.", err=True)
