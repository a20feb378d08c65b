"""The commands `demur outcomes`, `demur monitor` and `demur shadow`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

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

commands = typer.Typer()


@commands.command(rich_help_panel=PANEL)
@grouped
def outcomes(
    name: Name,
    file: Annotated[Path, typer.Argument(help="A table of decision_id or key, and the label.")],
    *,
    target: Target = None,
    json: AsJson = False,
    reading: InputOptions,
) -> None:
    """Tell the service what became of logged decisions. It fails if none of them is known."""
    from demur.app.cli.admin.monitor_output import print_outcomes
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.decisions import RecordedOutcomes

    reply = connect().outcomes(name, file, target=target, **asdict(reading))
    counts = parse_reply(RecordedOutcomes, reply)
    if json:
        as_json(reply)
    else:
        print_outcomes(counts)
    matched = counts.recorded + counts.corrected + counts.unchanged
    if counts.unknown and not matched:
        raise typer.Exit(1)


@commands.command(rich_help_panel=PANEL)
def monitor(model: Version, json: AsJson = False) -> None:
    """Show whether the promise holds, and what has drifted. Exits with 1 if it is broken."""
    from demur.app.cli.admin.monitor_output import print_report
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.monitor import MonitorReport

    reply = connect().monitor(model)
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
) -> None:
    """Let a version score live traffic without answering. `demur compare` shows the result."""
    from demur.app.cli.admin.replies import parse_reply
    from demur.app.schemas.decisions import LogState

    client = connect()
    if off:
        name, _ = split_reference(model)
        client.delete_shadow(name)
        typer.echo(f"{name} no longer has a shadow.")
        return
    name, number = resolve_version(client, model)
    client.set_shadow(name, number)
    typer.echo(
        f"{name}@{number} now scores in the shadow. Next: demur compare {name} {name}@{number}"
    )
    if not parse_reply(LogState, client.log(name)).enabled:
        typer.echo(f"To compare their errors too, log the decisions: demur log on {name}")
