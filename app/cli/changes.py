"""Commands that make a new version of a live model: ensembles, dials and the policy."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from demur.app.cli import file_options as shared
from demur.app.cli.connection import connect
from demur.app.payloads import TableFile
from demur.core.errors import OptionError

PANEL = "On a running service (DEMUR_URL, DEMUR_KEY)"

commands = typer.Typer()
ensembles = typer.Typer(help="Add, replace, remove and rank ensembles.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The model's name.")]
Ensemble = Annotated[str, typer.Argument(help="The ensemble's name.")]
Base = Annotated[str, typer.Option(help="The alias or version to start from.")]
Activate = Annotated[bool, typer.Option(help="Move the alias to the new version.")]
Target = Annotated[str | None, typer.Option(help="The labels' column, if not as in training.")]
Rows = Annotated[Path | None, typer.Option(help="A file of fresh rows, with or without labels.")]
Rank = Annotated[int | None, typer.Option(min=1, help="1 is first. By default last, or as it was.")]
OwnRate = Annotated[
    float | None, typer.Option(min=0, max=1, help="The share that one ensemble rejects by CONF.")
]
Columns = Annotated[str | None, typer.Option(help="What it reads, in its order: a,b,c.")]
Classes = Annotated[str | None, typer.Option(help="The classes, in its order: bad,good.")]
Output = Annotated[str | None, typer.Option(help="The output that holds the probabilities.")]
Pairs = Annotated[list[str] | None, typer.Option(metavar="NAME=NUMBER", help="May be repeated.")]


def _change(call: Callable[..., Any], *names: Any, base: str, activate: bool, **more: Any) -> None:
    from demur.app.cli.replies import print_change

    print_change(call(*names, base=base, activate=activate, **more), base, activate)


def _split(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",")]


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise OptionError(f"{text!r} is not a number.")
    return number


def _pairs(given: list[str] | None) -> dict[str, float] | None:
    parts = [pair.rpartition("=") for pair in given or ()]
    if not all(name for name, _, _ in parts):
        raise OptionError("Write a name and its number as NAME=NUMBER.")
    return {name: _number(number) for name, _, number in parts} or None


@ensembles.command()
def add(
    context: typer.Context,
    name: Name,
    ensemble: Ensemble,
    files: Annotated[list[Path], typer.Argument(help="One .demur file, or ONNX files.")],
    rows: Rows = None,
    target: Target = None,
    rank: Rank = None,
    ensemble_reject_rate: OwnRate = None,
    columns: Columns = None,
    classes: Classes = None,
    output: Output = None,
    base: Base = "live",
    activate: Activate = True,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    header_row: shared.HeaderRow = None,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    missing: shared.Missing = None,
) -> None:
    """Add an ensemble, or replace the one of that name. Nothing is retrained."""
    options = {"target": target, "rank": rank, "ensemble_reject_rate": ensemble_reject_rate}
    wiring = {"columns": columns, "classes": classes, "output": output}
    call, table = connect().add_ensemble, rows and TableFile(rows, context.params)
    _change(call, name, ensemble, files, table, base=base, activate=activate, **options, **wiring)


@ensembles.command()
def add_remote(
    context: typer.Context,
    name: Name,
    ensemble: Ensemble,
    url: Annotated[str, typer.Argument(help="The other server, such as https://host:8000.")],
    model: Annotated[str, typer.Argument(help="The model's name there.")],
    rows: Annotated[Path, typer.Option(help="Rows to set its threshold on. They are sent to it.")],
    protocol: Literal["demur", "oip"] = "demur",
    timeout: Annotated[float, typer.Option(help="Seconds for each exchange.")] = 2.0,
    key_env: Annotated[
        str | None, typer.Option(help="The service's DEMUR_REMOTE_KEY_... variable to send.")
    ] = None,
    target: Target = None,
    rank: Rank = None,
    ensemble_reject_rate: OwnRate = None,
    columns: Columns = None,
    classes: Classes = None,
    output: Output = None,
    input: Annotated[str | None, typer.Option(help="oip: send one matrix by this name.")] = None,
    datatype: Literal["FP32", "FP64"] = "FP64",
    base: Base = "live",
    activate: Activate = True,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    header_row: shared.HeaderRow = None,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    missing: shared.Missing = None,
) -> None:
    """Add another server's model. Its host must be in the service's DEMUR_REMOTE_HOSTS."""
    options: dict[str, Any] = {"protocol": protocol, "timeout": timeout, "key_env": key_env}
    options |= {"target": target, "rank": rank, "ensemble_reject_rate": ensemble_reject_rate}
    options |= {"columns": _split(columns), "classes": _split(classes), "output": output}
    options |= {"input": input, "datatype": datatype}
    call, table = connect().add_remote, TableFile(rows, context.params)
    _change(call, name, ensemble, url, model, table, base=base, activate=activate, **options)


@ensembles.command()
def remove(name: Name, ensemble: Ensemble, base: Base = "live", activate: Activate = True) -> None:
    """Remove an ensemble."""
    _change(connect().remove_ensemble, name, ensemble, base=base, activate=activate)


@ensembles.command()
def rank(
    name: Name,
    ensemble: Ensemble,
    rank: Annotated[int, typer.Argument(min=1, help="1 is first.")],
    base: Base = "live",
    activate: Activate = True,
) -> None:
    """Move an ensemble to another rank."""
    _change(connect().set_rank, name, ensemble, rank, base=base, activate=activate)


@commands.command(rich_help_panel=PANEL)
def calibrate(
    context: typer.Context,
    name: Name,
    reject_rate: Annotated[
        str | None, typer.Option(metavar="R", help="The share of rows to reject, or auto.")
    ] = None,
    max_error: Annotated[
        float | None, typer.Option(help="The error to certify. It needs fresh labelled --rows.")
    ] = None,
    ensemble_reject_rate: OwnRate = None,
    rows: Rows = None,
    target: Target = None,
    group: Annotated[str | None, typer.Option(help="The column that ties rows together.")] = None,
    base: Base = "live",
    activate: Activate = True,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    header_row: shared.HeaderRow = None,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    missing: shared.Missing = None,
) -> None:
    """Turn one of a live model's dials."""
    dial: dict[str, Any] = {"max_error": max_error, "ensemble_reject_rate": ensemble_reject_rate}
    if reject_rate is not None:
        dial["reject_rate"] = reject_rate if reject_rate == "auto" else _number(reject_rate)
    call, table = connect().calibrate, rows and TableFile(rows, context.params)
    _change(call, name, table, base=base, activate=activate, target=target, groups=group, **dial)


@commands.command(rich_help_panel=PANEL)
def policy(
    name: Name,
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
    base: Base = "live",
    activate: Activate = True,
) -> None:
    """Change a live model's policy. This voids a certificate."""
    fields: dict[str, Any] = {"order": _split(order), "thresholds": _pairs(threshold)}
    fields |= {"floor": floor, "strategy": strategy, "costs": _pairs(cost), "guard": guard}
    fields |= {"priors": _pairs(prior), "temperature": temperature}
    given = {field: value for field, value in fields.items() if value is not None}
    if ultimate is not None:
        given["ultimate"] = ultimate or None
    _change(connect().set_policy, name, base=base, activate=activate, **given)


commands.add_typer(ensembles, name="ensembles", rich_help_panel=PANEL)
