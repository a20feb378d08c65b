"""What the admin commands print of the service's replies."""

from collections.abc import Iterable
from typing import Any

from demur.app.cli.terminal import say, table
from demur.app.client.transport import Json
from demur.app.formatting import certified, change_in_full, error, error_span, figure, percent, span
from demur.app.serving.wording import agreements, comparison_verdict, paired_figures
from demur.core.deciding.policy import CLOSED

_SHOWN = 10


def print_models(models: list[Json]) -> None:
    rows = [
        (one["name"], one["version"], ", ".join(f"{a}={n}" for a, n in one["aliases"].items()))
        for one in models
    ]
    table(("model", "live", "aliases"), rows)


def print_history(events: list[Json]) -> None:
    def row(event: Json) -> tuple[Any, ...]:
        what = event["at"], event["author"], change_in_full(event)
        return event["version"], event["base"], ", ".join(event.get("aliases", ())), *what

    table(("version", "from", "aliases", "when", "who", "what"), list(map(row, events)))


def print_model(model: Json) -> None:
    policy, held = model["policy"], model["certificate"]
    quality, regression = model["quality"], model["task"] == "regression"
    expected = "reject rate unknown; calibrate it on rows"
    if quality:
        ranges, kept = quality["ranges"], quality["accepted_error"]
        expected = (
            f"reject rate {percent(quality['reject_rate'])} {span(ranges.get('reject_rate'))}"
        )
        if kept is not None:
            ends = error_span(ranges.get("accepted_error"), regression)
            expected += f", error among accepted rows {error(kept, regression)} {ends}"
    say(
        [f"{model['model']}@{model['version']}: {policy['strategy']}, expected {expected}".rstrip()]
    )
    if held:
        say([certified(held["max_error"], held["max_miss"], held["confidence"])])
        for key in held["max_miss"]:
            alarms, rows_seen = (
                held["quality"]["classes"][key]["false_alarms"],
                held["quality"]["rows"],
            )
            say([f"The target for {key!r} costs {alarms:,} false alarms in {rows_seen:,} rows."])
    wins = {name: one["wins"] for name, one in quality["ensembles"].items()} if quality else {}
    rows = [
        (e["rank"], e["name"], e["kind"], _threshold(e["threshold"]), percent(wins.get(e["name"])))
        for e in model["ensembles"]
    ]
    table(("rank", "ensemble", "kind", "threshold", "rows won"), rows)


def print_change(reply: Json, base: str, activate: bool) -> None:
    print_model(reply)
    if effect := reply.get("effect"):
        say([""])
        _print_risks("on these rows", effect.items(), reply["task"])
        say([f"Suggested rank: {reply['suggested_rank']}"])
    say(f"Note: {note}" for note in reply.get("notes", ()))
    if reply.get("certificate_voided"):
        say(["This version has no certificate: the change voided it. Calibrate it again."])
    version = f"{reply['model']}@{reply['version']}"
    moved = activate and not base.isdecimal()
    say(
        [f"{version} is now {base}." if moved else f"No alias moved. Next: demur promote {version}"]
    )


def print_comparison(result: Json) -> None:
    sides, differences = (result["first"], result["second"]), result.get("differences", [])
    names = {"first": sides[0]["model"], "second": sides[1]["model"]}
    _print_risks("version", [(side["model"], side) for side in sides], result["task"])
    say([""])
    counts = [(words, f"{count:,}") for words, count in agreements(result)]
    table((f"of {result['rows']:,} rows", "rows"), counts)
    if result.get("skipped"):
        say([f"The shadow fell behind or failed, and skipped {result['skipped']:,} more."])
    if paired := result["paired"]:
        say([""])
        figures = [
            (words, show(one["first"]), show(one["second"]), names.get(one["better"], "noise"))
            for words, one, show in paired_figures(result)
        ]
        table((f"on {paired['rows']:,} labelled rows", *names.values(), "better"), figures)
        say([comparison_verdict(result)])
    if differences:
        say([""])
        shown = sorted(differences, key=lambda one: one["kind"] != "disagree")[:_SHOWN]
        rows_shown = [
            (d["row"], _answer(d["first"]), _answer(d["second"]), d["truth"]) for d in shown
        ]
        table(("row", *names.values(), "truth"), rows_shown)
    if len(differences) > _SHOWN:
        say([f"  and {len(differences) - _SHOWN:,} more; --output writes them all"])


def _print_risks(heading: str, qualities: Iterable[tuple[str, Json]], task: str) -> None:
    rows = [
        (name, percent(one["reject_rate"]), error(one["accepted_error"], task == "regression"))
        for name, one in qualities
    ]
    table((heading, "reject rate", "error among accepted rows"), rows)


def _answer(prediction: Json) -> str:
    if prediction["rejected"]:
        return f"rejected ({prediction['reason']})"
    said = prediction["label"] if "label" in prediction else figure(prediction["value"])
    return f"{said} ({prediction['winner']})"


def _threshold(value: float) -> str:
    return f"{value:.4g}" if value < CLOSED else "takes no rows"
