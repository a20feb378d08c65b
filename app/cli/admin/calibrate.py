"""`demur calibrate` and `demur policy`."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

import typer

from demur.app.cli.admin.service_options import (
    PANEL,
    Change,
    Fresh,
    Name,
    OwnRate,
    Rows,
    connect,
    listed,
)
from demur.app.cli.shared_options import Group, InputOptions, Target, grouped, named_numbers, number

commands = typer.Typer()

Pairs = Annotated[list[str] | None, typer.Option(metavar="NAME=NUMBER", help="May be repeated.")]


@commands.command(rich_help_panel=PANEL)
@grouped
def calibrate(
    name: Name,
    *,
    reject_rate: Annotated[
        str | None, typer.Option(metavar="R", help="The share of rows to reject, or auto.")
    ] = None,
    max_error: Annotated[
        float | None, typer.Option(help="The error to certify. It needs fresh labelled --rows.")
    ] = None,
    max_miss: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CLASS=R", help="The share of a class to miss at most; certified too."
        ),
    ] = None,
    ensemble_reject_rate: OwnRate = None,
    rows: Rows = None,
    target: Target = None,
    group: Group = None,
    independent: Annotated[
        bool,
        typer.Option("--independent", help="Nothing ties the rows, to each other or to training."),
    ] = False,
    fresh: Fresh = False,
    per: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Turn the dial of its groups' decisions.")
    ] = None,
    change: Change,
    reading: InputOptions,
) -> None:
    """Turn one of a live model's dials."""
    from demur.app.cli.terminal import say

    dial: dict[str, Any] = {"max_error": max_error, "ensemble_reject_rate": ensemble_reject_rate}
    dial |= {"max_miss": named_numbers("--max-miss", max_miss)}
    dial |= {"independent": independent, "fresh": fresh, "per_group": bool(per) or None}
    if reject_rate is not None:
        dial["reject_rate"] = reject_rate if reject_rate == "auto" else number(reject_rate)
    options = dial | {"target": target, "groups": per if per and rows else group} | asdict(reading)
    notes: list[str] = []
    try:
        change.make(connect().calibrate, name, rows, notes=notes if rows else None, **options)
    finally:  # how the file was read may also explain a refusal
        if notes:
            say(notes)


@commands.command(rich_help_panel=PANEL)
@grouped
def policy(
    name: Name,
    *,
    order: Annotated[str | None, typer.Option(help="Every ensemble, first to last: a,b,c.")] = None,
    threshold: Pairs = None,
    floor: float | None = None,
    strategy: Literal["cra", "wta", "weighted"] | None = None,
    cost: Pairs = None,
    ultimate: Annotated[
        str | None, typer.Option(help="Answers when none accepts. '' takes it away.")
    ] = None,
    guard: Annotated[bool | None, typer.Option(help="Reject unfamiliar rows.")] = None,
    prior: Pairs = None,
    temperature: float | None = None,
    change: Change,
) -> None:
    """Change a live model's policy. This voids a certificate."""
    fields = {
        "order": listed(order),
        "thresholds": named_numbers("--threshold", threshold),
        "floor": floor,
        "strategy": strategy,
        "costs": named_numbers("--cost", cost),
        "guard": guard,
        "priors": named_numbers("--prior", prior),
        "temperature": temperature,
    }
    given: dict[str, Any] = {field: value for field, value in fields.items() if value is not None}
    if ultimate is not None:
        given["ultimate"] = ultimate or None
    change.make(connect().set_policy, name, **given)
