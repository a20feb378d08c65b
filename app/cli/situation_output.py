"""What the commands say about a model's situations.

It all comes from the model's description, so that a file and a served version read alike.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from demur.app.cli.terminal import aligned
from demur.app.formatting import NOTHING, certified, error_style, percent, span, why_above_certified

if TYPE_CHECKING:
    from demur.app.schemas.models import ModelDescription
    from demur.app.schemas.quality import Certificate, Quality, WeightedQuality
    from demur.core.deciding.quality import Quality as MeasuredQuality

_SOURCES = {"out_of_bag": "rows out of bag", "backtest": "forecasts", "rows": "given rows"}


def expected_table(model: "ModelDescription") -> list[str]:
    """List each situation's rows, what is expected of them, and where those figures come from."""
    error = error_style(model.task)
    rows = [["situation", "its rows", "reject rate", "", f"accepted {error.name}", "", "from"]]
    for name, situation in model.situations.items():
        quality = model.rules[situation.rule].quality
        if situation.uncertified:
            cells = [percent(1.0), "", NOTHING, "", "no certificate"]
        elif quality is None:
            cells = [NOTHING, "", NOTHING, "", "no rows; calibrate it on some"]
        else:
            source = f"{quality.rows:,} {_SOURCES[quality.source]}"
            if situation.rule != name:
                source = f"the rule for {situation.rule!r}"
            cells = [*_rejection_cells(quality), *_error_cells(quality, model.task), source]
        rows.append([name, situation.rows, *cells])
        if quality and quality.weighted and not situation.uncertified:
            weighted = quality.weighted
            cells = [*_rejection_cells(weighted), *_error_cells(weighted, model.task)]
            rows.append(["", "the same, by weight", *cells, ""])
    return aligned(rows, "<<><><<")


def measured_table(
    model: "ModelDescription", measured: Mapping[str, "MeasuredQuality"]
) -> list[str]:
    """List the figures that were `measured` in each situation, each beside the expected one."""
    error = error_style(model.task)
    header = ["situation", "rows", "reject rate", "", "expected"]
    rows = [[*header, f"accepted {error.name}", "", "expected"]]
    for name, quality in measured.items():
        situation = model.situations[name]
        expected = model.rules[situation.rule].quality
        expected_rate, expected_error = None, None
        if situation.uncertified:
            expected_rate = 1.0
        elif expected is not None:
            expected_rate, expected_error = expected.reject_rate, expected.accepted_error
        rows.append(
            [
                name,
                f"{quality.rows:,}",
                *_rejection_cells(quality),
                percent(expected_rate),
                *_error_cells(quality, model.task),
                error.show(expected_error),
            ]
        )
    return aligned(rows, "<>><>><>")


def _rejection_cells(quality: "Quality | WeightedQuality | MeasuredQuality") -> tuple[str, str]:
    """Write a reject rate, and its range."""
    return percent(quality.reject_rate), span(quality.ranges.get("reject_rate"))


def _error_cells(
    quality: "Quality | WeightedQuality | MeasuredQuality", task: str
) -> tuple[str, str]:
    """Write an error among accepted rows, and its range."""
    error = error_style(task)
    return error.show(quality.accepted_error), error.span(quality.ranges.get("accepted_error"))


def status_lines(model: "ModelDescription") -> list[str]:
    """Say which situations are certified, decided under another's rule, or rejected whole."""
    lines = []
    for name, situation in model.situations.items():
        certificate = model.rules[situation.rule].certificate
        if situation.uncertified:
            sentences = [
                "No certificate covers it, so its rows are rejected as uncertified. Calibrate on "
                "labelled rows of this situation to certify it."
            ]
        elif situation.rule != name and certificate:
            sentences = [f"Its rows are decided under the certified rule for {situation.rule!r}."]
        elif situation.rule != name:
            sentences = [
                f"It had too few rows to judge, so it is decided under the rule for "
                f"{situation.rule!r}."
            ]
        elif certificate:
            claim = certified(certificate.max_error, certificate.max_miss, certificate.confidence)
            sentences = [claim, *certificate_remarks(certificate, model.rules[name].quality)]
        else:
            continue
        lines.append(f"{name}: {' '.join(sentences)}")
    return lines


def certificate_remarks(certificate: "Certificate", expected: "Quality | None") -> list[str]:
    """Say what each class's limit costs in false alarms, and why any higher error is `expected`."""
    held_out = certificate.quality
    sentences = [
        f"The target for {label!r} costs {held_out.classes[label].false_alarms:,} false alarms in "
        f"{held_out.rows:,} rows."
        for label in certificate.max_miss
    ]
    if expected is not None:
        sentences += why_above_certified(
            expected.accepted_error, expected.source, certificate.max_error
        )
    return sentences


def note_lines(model: "ModelDescription") -> list[str]:
    """Say what training did for each situation whose rows are decided under its own rule."""
    return [
        f"{name}: {' '.join(model.rules[name].notes)}"
        for name, situation in model.situations.items()
        if situation.rule == name and model.rules[name].notes
    ]
