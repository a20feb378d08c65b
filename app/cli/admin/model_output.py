"""Print models, their history, and what a change has made of one."""

from collections.abc import Sequence

from demur.app.cli.situation_output import (
    certificate_remarks,
    expected_table,
    note_lines,
    status_lines,
)
from demur.app.cli.terminal import say, table
from demur.app.formatting import certified, change_in_full, error_style, percent, span
from demur.app.schemas.base import TaskName
from demur.app.schemas.ensembles import AddedEnsemble
from demur.app.schemas.models import ChangedModel, ModelDescription, ModelList
from demur.app.schemas.monitor import ComparedVersion
from demur.app.schemas.quality import Certificate, Quality, WeightedQuality
from demur.app.schemas.versions import Event, StoredVersion
from demur.core.deciding.policy import CLOSED
from demur.core.deciding.rule import GROUPS


def print_models(listing: ModelList) -> None:
    """Print a table of the models, with where their aliases point."""
    rows = []
    for model in listing.models:
        aliases = ", ".join(f"{alias}={number}" for alias, number in model.aliases.items())
        rows.append((model.name, model.version, aliases))
    table(("model", "live", "aliases"), rows)


def print_history(events: Sequence[Event]) -> None:
    """Print a table of who did what to a model, and when."""
    rows = []
    for event in events:
        aliases = ", ".join(event.aliases) if isinstance(event, StoredVersion) else ""
        change = change_in_full(event.to_json())
        rows.append((event.version, event.base, aliases, event.at, event.author, change))
    table(("version", "from", "aliases", "when", "who", "what"), rows)


def print_model(model: ModelDescription) -> None:
    """Print what each of a version's rules expects and certifies, and a table of its ensembles."""
    rules = list(model.rules.values())
    if len(model.situations) > 1:
        _print_situations(model)
        rules = [rule for rule in rules if rule.name == GROUPS]
    for rule in rules:
        if rule.name == GROUPS:
            heading = f"With one decision for each {model.grouped_by or 'group'}:"
        else:
            heading = f"{model.model}@{model.version}: {rule.policy.strategy},"
        say([f"{heading} expected {_expectation(rule.quality, model.task)}"])
        if rule.quality and rule.quality.weighted:
            by_weight = _expectation(rule.quality.weighted, model.task)
            say([f"That counts each row once, as the dials do. By weight: {by_weight}"])
        if rule.certificate:
            say([_promise(rule.certificate, rule.name)])
            say(certificate_remarks(rule.certificate, rule.quality))
    if model.monotonic:
        say(model.monotonic.summary)
    if len(model.situations) > 1:
        say([f"The ensembles in the situation {next(iter(model.situations))!r}:"])
    _print_ensembles(model)


def _print_situations(model: ModelDescription) -> None:
    """Print what is expected and certified in each situation, and what training did for it."""
    say([f"{model.model}@{model.version}: {model.policy.strategy}, expected in each situation:"])
    say([*expected_table(model), *status_lines(model), *note_lines(model)])


def _expectation(quality: Quality | WeightedQuality | None, task: TaskName) -> str:
    """Word a rule's reject rate and its error among accepted rows, each with its range."""
    if quality is None:
        return "reject rate unknown; calibrate it on rows"
    text = f"reject rate {percent(quality.reject_rate)} {span(quality.ranges.get('reject_rate'))}"
    if quality.accepted_error is not None:
        show = error_style(task).show
        error_range = span(quality.ranges.get("accepted_error"), show)
        text += f", error among accepted rows {show(quality.accepted_error)} {error_range}"
    return text.rstrip()


def _promise(certificate: Certificate, rule_name: str) -> str:
    """Say what a rule's certificate promises."""
    promise = certified(certificate.max_error, certificate.max_miss, certificate.confidence)
    return f"{promise} Here a group counts as one row." if rule_name == GROUPS else promise


def _print_ensembles(model: ModelDescription) -> None:
    """Print a table of the ensembles in rank order, with the share of rows that each answers."""
    qualities = model.quality.ensembles if model.quality else {}
    rows = []
    for ensemble in model.ensembles:
        threshold = f"{ensemble.threshold:.4g}" if ensemble.threshold < CLOSED else "takes no rows"
        wins = qualities[ensemble.name].wins if ensemble.name in qualities else None
        rows.append((ensemble.rank, ensemble.name, ensemble.kind, threshold, percent(wins)))
    table(("rank", "ensemble", "kind", "threshold", "rows won"), rows)


def print_change(model: ModelDescription, base: str, activate: bool) -> None:
    """Print a new version, what the change did to it, and whether the alias `base` moved to it."""
    print_model(model)
    if isinstance(model, AddedEnsemble):
        _print_addition(model)
    if isinstance(model, ChangedModel):
        say(_voided_line(model, rule_name) for rule_name in model.voided_rules)
    version = f"{model.model}@{model.version}"
    if activate and not base.isdecimal():
        say([f"{version} is now {base}."])
    else:
        say([f"No alias moved. Next: demur promote {version}"])


def _print_addition(model: AddedEnsemble) -> None:
    """Print how the model did on the given rows without and with its new ensemble, and notes."""
    if model.effect:
        say([""])
        figures = [("before", model.effect.before), ("after", model.effect.after)]
        print_risks("on these rows", figures, model.task)
        say([f"Suggested rank: {model.suggested_rank}"])
    say(f"Note: {note}" for note in model.notes)


def _voided_line(model: ModelDescription, rule_name: str) -> str:
    """Say that a change has cost a rule its certificate."""
    scope = ""
    if rule_name == GROUPS:
        scope = " for groups"
    elif len(model.situations) > 1:
        scope = f" for the situation {rule_name!r}"
    return f"This version has no certificate{scope}: the change voided it. Calibrate it again."


def print_risks(
    heading: str, named_figures: Sequence[tuple[str, Quality | ComparedVersion]], task: TaskName
) -> None:
    """Print a table of reject rates and errors among accepted rows, with a line for each name."""
    show = error_style(task).show
    rows = [
        (name, percent(figures.reject_rate), show(figures.accepted_error))
        for name, figures in named_figures
    ]
    table((heading, "reject rate", "error among accepted rows"), rows)
