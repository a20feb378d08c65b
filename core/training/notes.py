"""Say in plain words what training did for a situation."""

from demur.core.datasets.training_set import TrainingSet
from demur.core.training.levels import LevelSettings
from demur.core.training.situations import SituationFit

_NOTABLE_GAIN = 0.01  # a smaller share of the loss would print as next to nothing


def notes_on(fit: SituationFit, data: TrainingSet) -> tuple[str, ...]:
    """Return sentences on what a situation's ensembles make of the entity and the time."""
    return (*_on_entity(fit, data), *_on_time(fit, data))


def _on_entity(fit: SituationFit, data: TrainingSet) -> list[str]:
    """Say whether the entity's column is read, and what withholding a person's level costs."""
    if not data.entity_columns:
        return []
    name, verdict = repr(data.dependence.grouped_by), fit.verdict
    if fit.situation == "new":
        return [f"Nothing that was learned of any one {name} is used."]
    if not data.entity_is_person:
        return _on_levels(name, verdict.settings or LevelSettings())
    sentence = f"{name} names a person, so it only picks the situation."
    if verdict.gain_withheld > _NOTABLE_GAIN:
        sentence += (
            f" Each one's level would lower the squared error by {verdict.gain_withheld:.0%}, but "
            "would let any caller read off their outcome. `use`, or --use, allows it."
        )
    return [sentence]


def _on_levels(name: str, settings: LevelSettings) -> list[str]:
    """Say what was learned of each entity, whose column has this quoted name."""
    sentences = []
    if settings.entity_prior_rows is not None:
        sentences.append(f"The level of each {name} was learned, and is added to the answer.")
    if settings.persistence:
        sentences.append(
            f"The recent mean of its own {name} makes up {settings.persistence:.0%} of a forecast."
        )
    return sentences


def _on_time(fit: SituationFit, data: TrainingSet) -> list[str]:
    """Say whether the time is an input, and how the backtest chose to forecast."""
    if data.dependence.time is None:
        return []
    name, timeline = repr(data.dependence.time), fit.trained.data.timeline
    if timeline is None:
        return [f"{name} is an input."]
    if timeline.trend:
        sentences = [
            f"{name} is an input, and a later one is read as the last that was trained on."
        ]
    else:
        sentences = [f"{name} is no input to the ensembles, apart from any seasons."]
    if timeline.half_life is not None:
        sentences.append("Recent rows weigh more.")
    settings = fit.verdict.settings
    if settings and settings.trend_reach is not None:
        sentences.append("The latest trend is continued on top of their answers, and dies away.")
    elif settings and settings.recent_half_life is not None:
        sentences.append("The latest level is added to their answers.")
    if fit.verdict.levels and fit.verdict.levels.widening:
        sentences.append("Intervals widen the further ahead a row lies.")
    return sentences
