"""What the admin commands print of the service's replies."""

import json
from collections.abc import Sequence
from typing import Any

from demur.app.cli.summary import aligned, say
from demur.core.deciding.policy import CLOSED

Json = dict[str, Any]
_SHOWN = 10
_KINDS = {
    "agree": "both answer alike",
    "disagree": "both answer, and disagree",
    "only_first_rejects": "only {first} rejects",
    "only_second_rejects": "only {second} rejects",
    "both_reject": "both reject",
}


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    cells = [["-" if cell in (None, "") else str(cell) for cell in row] for row in rows]
    say(aligned([header, *cells], "<" * len(header)))


def as_json(reply: Any) -> None:
    print(json.dumps(reply, indent=2))


def print_model(model: Json) -> None:
    policy, held = model["policy"], model["certificate"]
    rate = _share(model["expected_reject_rate"]) or "unknown; calibrate it on rows"
    say([f"{model['model']}@{model['version']}: {policy['strategy']}, expected reject rate {rate}"])
    if held:
        say([f"Certified: at most {held['max_error']:.1%} of accepted rows are wrong."])
    rows = [
        (e["rank"], e["name"], e["kind"], _threshold(e["threshold"])) for e in model["ensembles"]
    ]
    table(("rank", "ensemble", "kind", "threshold"), rows)


def print_change(reply: Json, base: str, activate: bool) -> None:
    print_model(reply)
    if effect := reply.get("effect"):
        error = _number if reply["task"] == "regression" else _share
        rows = [
            (k, _share(q["reject_rate"]), error(q["accepted_error"])) for k, q in effect.items()
        ]
        say([""])
        table(("on these rows", "rejected", "error among accepted"), rows)
        say([f"Suggested rank: {reply['suggested_rank']}"])
    say(f"Note: {note}" for note in reply.get("notes", ()))
    if reply.get("certificate_voided"):
        say(["This version has no certificate: the change voided it. Calibrate with --max-error."])
    version = f"{reply['model']}@{reply['version']}"
    moved = activate and not base.isdecimal()
    say(
        [f"{version} is now {base}." if moved else f"No alias moved. Next: demur promote {version}"]
    )


def print_comparison(result: Json) -> None:
    sides, differences = (result["first"], result["second"]), result["differences"]
    names = {"first": sides[0]["model"], "second": sides[1]["model"]}
    error = _number if result["task"] == "regression" else _share
    rows = [(s["model"], _share(s["reject_rate"]), error(s["accepted_error"])) for s in sides]
    table(("version", "rejected", "error among accepted"), rows)
    say([""])
    counts = [(_KINDS[kind].format(**names), f"{n:,}") for kind, n in result["counts"].items()]
    table((f"of {result['rows']:,} rows", "rows"), counts)
    if differences:
        say([""])
        shown = sorted(differences, key=lambda one: one["kind"] != "disagree")[:_SHOWN]
        rows_shown = [
            (d["row"], _answer(d["first"]), _answer(d["second"]), d["truth"]) for d in shown
        ]
        table(("row", *names.values(), "truth"), rows_shown)
    if len(differences) > _SHOWN:
        say([f"  and {len(differences) - _SHOWN:,} more; --output writes them all"])


def _answer(prediction: Json) -> str:
    if prediction["rejected"]:
        return f"rejected ({prediction['reason']})"
    said = prediction["label"] if "label" in prediction else _number(prediction["value"])
    return f"{said} ({prediction['winner']})"


def _threshold(value: float) -> str:
    return f"{value:.4g}" if value < CLOSED else "takes no rows"


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.5g}"
