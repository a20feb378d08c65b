"""The known limits of a model, for its card: what its figures do not show."""

from collections.abc import Iterator

from demur.app.formatting import error_style
from demur.app.serving.description import describe_situations
from demur.core.deciding.quality import Quality
from demur.core.model import Model

_FEWEST_ROWS = 30  # of a class; the figures of fewer are mostly chance
_LISTED = 5  # classes or slices; more would bury the other limits


def known_limits(model: Model, quality: Quality, trained_on: bool) -> list[str]:
    """Return a sentence for each limit, given the figures on the card's rows."""
    return [
        *_of_the_evidence(model, quality, trained_on),
        *_weak_slices(model, quality),
        *_of_the_model(model),
        "Effects describe the model, and not causes. They average over rows, some of which could "
        "not occur.",
        "A group of people is judged only if it has a slice here. Leaving a column out does not "
        "keep others from standing in for it.",
    ]


def _of_the_evidence(model: Model, quality: Quality, trained_on: bool) -> Iterator[str]:
    """Yield what the rows could not show."""
    if trained_on:
        yield "The figures are estimates from the training rows. Fresh rows are the test."
    if model.quality and (weighted := model.quality.weighted) and not quality.weighted:
        error = error_style(model.target.task)
        yield (
            "It was trained with weights, but the dials and these figures count each row once. By "
            f"weight, it expects to reject {weighted.reject_rate:.1%}, and among accepted rows "
            f"an {error.name} of {error.show(weighted.accepted_error)}."
        )
    if model.dependence.time is None:
        yield (
            "The model has no time column, so nothing here shows how it will fare in a later "
            "period. Monitor it with outcomes."
        )
    else:
        yield "The figures and any certificate hold only while new rows resemble these periods."
    error_range = quality.ranges.get("error")
    if error_range and quality.baseline is not None and error_range[1] >= quality.baseline:
        name = error_style(model.target.task).name
        yield f"On all rows, its {name} is not clearly below that of one constant answer."
    rare = [key for key, of_class in quality.classes.items() if of_class.rows < _FEWEST_ROWS]
    if rare:
        yield f"Little is known of the class {_listed(rare)}: it has under {_FEWEST_ROWS} rows."


def _weak_slices(model: Model, quality: Quality) -> Iterator[str]:
    """Yield the slices whose range of errors, or of rejections, lies wholly above that of all."""
    findings = {
        "accepted_error": f"The accepted rows' {error_style(model.target.task).name}",
        "reject_rate": "The reject rate",
    }
    for figure, subject in findings.items():
        if figure not in quality.ranges:
            continue
        _, highest_overall = quality.ranges[figure]
        for column, slices in quality.slices.items():
            values = [
                value
                for value, part in slices.items()
                if figure in part.ranges and part.ranges[figure][0] > highest_overall
            ]
            if values:
                yield f"{subject} is clearly higher where “{column}” is {_listed(values)}."


def _of_the_model(model: Model) -> Iterator[str]:
    """Yield what the model does not promise, check or know of itself."""
    if not any(rule.certificate for rule in model.row_rules):
        yield "It has no certificate, so its figures are expectations and not bounds."
    for name, situation in describe_situations(model).items():
        if situation.uncertified:
            yield f"No certificate covers the situation “{name}”, so all its rows are rejected."
    for name, ensemble in model.ensembles.items():
        if ensemble.remote:
            yield f"The ensemble {name} is on another server, and can change under the same digest."
        elif ensemble.foreign:
            yield (
                f"The ensemble {name} was trained elsewhere. demur has no record of its training "
                "rows, its period or any constraints on it."
            )
    if not (model.guard and model.policy.guard):
        yield "Its guard is off, so it may answer rows that are unlike any that it knows."
    if model.histograms is None:
        yield "It has no histograms, so the monitor cannot name a column that drifts."
    if not model.schema.signal:
        columns = "the other columns" if model.monotonic else "a column"
        yield f"demur does not hold the effect of {columns} to one direction."


def _listed(names: list[str]) -> str:
    """Quote the first few names as alternatives, and count the others."""
    listed = " or ".join(f"“{name}”" for name in names[:_LISTED])
    return f"{listed}, among {len(names):,}" if len(names) > _LISTED else listed
