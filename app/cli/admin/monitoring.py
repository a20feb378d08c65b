"""`demur outcomes`, `demur monitor` and `demur shadow`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from demur.app.cli.admin.service_options import PANEL, Name, connect
from demur.app.cli.admin.versions import AsJson, Version, resolved
from demur.app.cli.shared_options import InputOptions, Target, grouped
from demur.app.cli.terminal import as_json, say, table
from demur.app.formatting import percent, span
from demur.app.registry.names import split_reference
from demur.app.serving.wording import monitored_figures

commands = typer.Typer()

_SHOWN = 10
_EFFECTS = {
    "recorded": "recorded",
    "corrected": "corrected",
    "unchanged": "known already",
    "repeated": "repeated in the file",
    "without_label": "without a label",
    "unknown": "for no decision that is held",
}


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
    reply = connect().outcomes(name, file, target=target, **asdict(reading))
    if json:
        as_json(reply)
    else:
        told = [f"{reply[field]:,} {words}" for field, words in _EFFECTS.items() if reply[field]]
        say([f"Outcomes: {', '.join(told)}."])
        say(f"  unknown: {one}" for one in reply["unknown_ids"][:_SHOWN])
    if reply["unknown"] and not any(reply[f] for f in ("recorded", "corrected", "unchanged")):
        raise typer.Exit(1)


@commands.command(rich_help_panel=PANEL)
def monitor(model: Version, json: AsJson = False) -> None:
    """Show whether the promise holds, and what has drifted. Exits with 1 if it is broken."""
    report = connect().monitor(model)
    (as_json if json else _print_report)(report)
    if report["status"] == "broken":
        raise typer.Exit(1)


def _print_report(report: dict[str, Any]) -> None:
    say([f"{report['model']}@{report['version']}: {report['status']}", *report["notes"], ""])
    rows = [
        (
            words,
            f"{show(own['estimate'])} {span(own['rows'] and (own['lower'], own['upper']), show)}",
            show(own.get("promised", own.get("expected"))),
            f"{own['rows']:,}",
            own.get("status"),
        )
        for words, own, show in monitored_figures(report)
    ]
    table(("", "found (95% range)", "promised", "rows", "status"), rows)
    counts, window = report["decisions"], report["drift_window"]
    if counts["logged"]:
        say(["", f"{percent(counts['share'])} of {counts['logged']:,} decisions have an outcome."])
    drifted = [one for one in report["drift"] if one["drifted"]]
    found = f"{len(drifted)} of {len(report['drift']):,} columns" if drifted else "none"
    say([window["note"] or f"Drift in the latest {window['rows']:,} rows: {found}."])
    if drifted:
        rows_shown = [
            (one["column"], f"{one['distance']:.2f}", one["shift"], percent(one["missing"]))
            for one in drifted[:_SHOWN]
        ]
        table(("column", "distance", "values are", "missing"), rows_shown)


@commands.command(rich_help_panel=PANEL)
def shadow(
    model: Annotated[str, typer.Argument(help="The candidate, such as credit@4.")],
    off: Annotated[bool, typer.Option("--off", help="Stop the model's shadow.")] = False,
) -> None:
    """Let a version score live traffic without answering. `demur compare` shows the result."""
    client = connect()
    if off:
        name = split_reference(model)[0]
        client.delete_shadow(name)
        typer.echo(f"{name} no longer has a shadow.")
        return
    name, number = resolved(client, model)
    client.set_shadow(name, number)
    typer.echo(
        f"{name}@{number} now scores in the shadow. Next: demur compare {name} {name}@{number}"
    )
    if not client.log(name)["enabled"]:
        typer.echo(f"To compare their errors too, log the decisions: demur log on {name}")
