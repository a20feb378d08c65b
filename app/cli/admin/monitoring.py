"""The commands `demur outcomes`, `demur monitor` and `demur shadow`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from demur.app.cli.admin.service_options import (
    PANEL,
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

commands = typer.Typer()


def _scope_option(text: str) -> Any:
    """Return an option that says which decisions a file's keys mean."""
    return typer.Option(help=text, rich_help_panel="If keys are ambiguous")


@commands.command(rich_help_panel=PANEL)
@grouped
def outcomes(
    name: Name,
    file: Annotated[
        Path | None,
        typer.Argument(help="A table of decision_id or key, and the label. Omit it to list them."),
    ] = None,
    *,
    target: Target = None,
    withdraw: Annotated[
        str | None, typer.Option(metavar="UPLOAD", help="Take back the upload with this id.")
    ] = None,
    caller: Annotated[str | None, _scope_option("The API key that asked, by its name.")] = None,
    version: Annotated[int | None, _scope_option("The version that decided.")] = None,
    unit: Annotated[str | None, _scope_option("What the keys name: row or group.")] = None,
    decided_after: Annotated[str | None, _scope_option("From this date or time, in UTC.")] = None,
    decided_before: Annotated[str | None, _scope_option("Before this date or time.")] = None,
    json: AsJson = False,
    reading: InputOptions,
) -> None:
    """Tell the service what became of logged decisions, or list or withdraw what it was told.

    It fails if a key is ambiguous, or if none of the decisions is known.
    """
    if withdraw is not None:
        if file is not None:
            raise OptionError("Give either a file or --withdraw.")
        _withdraw_upload(name, withdraw, json)
    elif file is None:
        _list_uploads(name, json)
    else:
        scope = {"caller": caller, "version": version, "unit": unit}
        period = {"decided_after": decided_after, "decided_before": decided_before}
        _send_outcomes(name, file, {"target": target} | scope | period | asdict(reading), json)


def _send_outcomes(name: str, file: Path, options: dict[str, Any], json: bool) -> None:
    """Send a file of outcomes, print what became of them, and exit with 1 if that is a failure."""
    from demur.app.cli.admin.monitor_output import print_outcomes
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.decisions import RecordedOutcomes

    reply = connect().outcomes(name, file, **options)
    counts = parse_reply(RecordedOutcomes, reply)
    if json:
        as_json(reply)
    else:
        print_outcomes(counts)
    matched = counts.recorded + counts.corrected + counts.unchanged
    if counts.ambiguous or (counts.unknown and not matched):
        raise typer.Exit(1)


def _list_uploads(name: str, json: bool) -> None:
    """Print a model's latest uploads of outcomes."""
    from demur.app.cli.admin.monitor_output import print_uploads
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.decisions import OutcomeUploads

    reply = {"model": name, "uploads": connect().outcome_uploads(name)}
    if json:
        as_json(reply)
    else:
        print_uploads(parse_reply(OutcomeUploads, reply))


def _withdraw_upload(name: str, upload_id: str, json: bool) -> None:
    """Withdraw an upload of outcomes, and print what that changed."""
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.decisions import WithdrawnUpload

    reply = connect().withdraw_outcomes(name, upload_id)
    if json:
        as_json(reply)
    else:
        changed = parse_reply(WithdrawnUpload, reply).changed
        typer.echo(f"Withdrawn. Decisions whose outcome changed: {changed:,}.")


@commands.command(rich_help_panel=PANEL)
def monitor(
    model: Version,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Figures for each value of a kept or stored column."),
    ] = None,
    json: AsJson = False,
) -> None:
    """Show whether the promise holds, and what has drifted. Exits with 1 if it is broken."""
    from demur.app.cli.admin.monitor_output import print_report
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.monitor import MonitorReport

    reply = connect().monitor(model, by=by)
    report = parse_reply(MonitorReport, reply)
    if json:
        as_json(reply)
    else:
        print_report(report)
    if report.status == "broken":
        raise typer.Exit(1)


@commands.command(rich_help_panel=PANEL)
def shadow(
    model: Annotated[str, typer.Argument(help="The candidate, such as credit@4.")],
    off: Annotated[bool, typer.Option("--off", help="Stop the model's shadow.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Start with the log off, to count agreement alone.")
    ] = False,
) -> None:
    """Let a version score live traffic without answering. `demur compare` shows the result."""
    client = connect()
    if off:
        name, _ = split_reference(model)
        client.delete_shadow(name)
        typer.echo(f"{name} no longer has a shadow.")
        return
    name, number = resolve_version(client, model)
    client.set_shadow(name, number, force=force)
    typer.echo(
        f"{name}@{number} now scores in the shadow. Next: demur compare {name} {name}@{number}"
    )
