"""The commands `demur calibrate` and `demur policy`."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

import typer

from demur.app.cli.admin.service_options import (
    PANEL,
    ChangeOptions,
    Fresh,
    Name,
    Rows,
    connect,
    split_commas,
)
from demur.app.cli.shared_options import Group, InputOptions, Target, grouped, named_numbers
from demur.app.cli.terminal import say
from demur.core.calibration.dials import Dials

commands = typer.Typer()

Pairs = Annotated[list[str] | None, typer.Option(metavar="NAME=NUMBER", help="May be repeated.")]


@commands.command(rich_help_panel=PANEL)
@grouped
def calibrate(
    name: Name,
    *,
    dials: Dials,
    rows: Rows = None,
    from_log: Annotated[
        bool,
        typer.Option(
            "--from-log",
            help="Go by the latest logged rows with outcomes. With no dial, restore the promise.",
        ),
    ] = False,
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
    change: ChangeOptions,
    reading: InputOptions,
) -> None:
    """Turn one of a live model's dials. A certificate needs fresh labelled rows."""
    reading_notes: list[str] = []
    try:
        reply = connect().calibrate(
            name,
            rows,
            target=target,
            groups=per if per and rows else group,  # without rows, they are those of training
            independent=independent,
            fresh=fresh,
            per_group=bool(per),
            from_log=from_log or None,  # left out, so that an older service takes the request
            notes=reading_notes if rows else None,
            **dials.as_keywords(),
            **asdict(change),
            **asdict(reading),
        )
        change.print_changed(reply)
    finally:  # how the file was read may also explain a refusal
        say(reading_notes)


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
    change: ChangeOptions,
) -> None:
    """Change a live model's policy. This voids a certificate."""
    fields: dict[str, Any] = {
        "order": split_commas(order),
        "thresholds": named_numbers("--threshold", threshold),
        "floor": floor,
        "strategy": strategy,
        "costs": named_numbers("--cost", cost),
        "guard": guard,
        "priors": named_numbers("--prior", prior),
        "temperature": temperature,
    }
    changes = {field: value for field, value in fields.items() if value is not None}
    if ultimate is not None:
        changes["ultimate"] = ultimate or None  # the one field for which None is a change
    change.print_changed(connect().set_policy(name, **changes, **asdict(change)))
