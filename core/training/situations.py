"""Train ensembles for each situation, and judge them on rows that stand in for its new rows.

| situation | members leave out | it is judged on |
|---|---|---|
| known | rows at random | those rows |
| later | stretches of time | forecasts |
| new | whole entities | those entities, forecast if there is a time |
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.rule import situation_of
from demur.core.deciding.situations import Situation, Situations
from demur.core.tasks import Regression
from demur.core.training.backtest import forecasts_of
from demur.core.training.judging import Judge, Verdict
from demur.core.training.lineup import Lineup
from demur.core.training.plan import Plan
from demur.core.training.recipes import default_recipes
from demur.core.training.rounds import Round, fit_round, settled_recipes
from demur.core.training.trainer import Progress
from demur.core.training.trend import with_aliases_found, with_time_chosen

_FEWEST_ROWS = 30  # a situation with fewer rows to judge it on falls back on a more cautious one
_MOST_OUTPUTS_WITH_LEVELS = 16  # an entity's few rows cannot tell its level in more classes


@dataclass(frozen=True)
class SituationFit:
    """The ensembles that were trained for one situation, and how they were judged."""

    situation: Situation
    trained: Round
    verdict: Verdict


def learn_situations(data: TrainingSet) -> Situations | None:
    """Return what tells a new row's situation, or None if all get the most cautious one.

    That is so without ties, and with groups that a row cannot show.
    """
    if data.dependence.grouped_by and not data.entity_columns:
        return None
    if not data.entity_columns and data.timeline is None:
        return None
    time_column = None if data.timeline is None else data.timeline.column
    return Situations.learn(data.schema, data.cells, data.entity_columns, time_column)


def rows_for(data: TrainingSet, situation: Situation) -> TrainingSet:
    """Return the training set with the inputs and the ties that belong to a situation."""
    no_inputs = set(data.schema.identifier_columns)
    if situation == "new":
        # A category would only teach members names that a new entity will not have.
        categories = {j for j in data.entity_columns if data.schema.is_text[j]}
        if len(data.entity_columns) == 1 and len(no_inputs | categories) < len(data.schema.names):
            no_inputs |= categories
    elif data.entity_columns:
        data = replace(data, groups=data.copy_groups)
    if situation == "known":
        data = replace(data, timeline=None)
    return replace(data, entity_columns=()).without(sorted(no_inputs))


def fit_situations(
    data: TrainingSet,
    situations: Situations | None,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress | None,
) -> list[SituationFit]:
    """Train and judge the ensembles of each situation with rows enough, the most cautious first.

    The others keep the ensembles that the most cautious one ranks, since all rules rank alike.
    """
    fits: list[SituationFit] = []
    for situation in least_cautious_first(data, situations):
        rows = _with_time_decided(rows_for(data, situation), situation)
        has_levels = (
            situation != "new"
            and bool(data.entity_columns)
            and data.target.outputs <= _MOST_OUTPUTS_WITH_LEVELS
        )
        recipes, own_plan = None, plan
        if situation == "later" and fits and plan.recipes is default_recipes:
            # Later rows have nearly the same inputs, so a second search would find little.
            recipes = settled_recipes(fits[0].trained)
            own_plan = replace(plan, n_members=fits[0].trained.bags.n_members)
        trained = fit_round(rows, own_plan, rng, progress, recipes, score_every_row=has_levels)
        forecasts = forecasts_of(trained, plan, rng, progress) if rows.timeline else []
        judge = Judge(situation, data, situations, trained, forecasts, has_levels)
        fits.append(SituationFit(situation, trained, judge.verdict(plan)))

    cautious = fits.pop()
    ranked_names = [list(cautious.trained.recipes)[k] for k in cautious.verdict.lineup.ranked]
    others = [fit for fit in reversed(fits) if len(fit.verdict.rows) >= _FEWEST_ROWS]
    return [cautious, *(_also_ranking(fit, ranked_names) for fit in others)]


def least_cautious_first(data: TrainingSet, situations: Situations | None) -> Iterator[Situation]:
    """Yield the situations that a new row can be in."""
    if situations is None:
        yield situation_of(data.dependence)
        return
    yield "known"
    if data.timeline:
        yield "later"
    if data.entity_columns:
        yield "new"


def _with_time_decided(rows: TrainingSet, situation: Situation) -> TrainingSet:
    """Decide whether a situation's ensembles read the time, and whether recent rows weigh more."""
    rows = with_aliases_found(rows)
    if rows.timeline and situation == "new" and isinstance(rows.target, Regression):
        # A new entity may lie anywhere in the period, and a value needs that time's level.
        return replace(rows, timeline=replace(rows.timeline, trend=True))
    return with_time_chosen(rows)


def _also_ranking(fit: SituationFit, names: list[str]) -> SituationFit:
    """Return the fit with these ensembles in its lineup, beside the parts of its own committee."""
    blend = fit.verdict.lineup.blend
    ranked = [
        position
        for position, name in enumerate(fit.trained.recipes)
        if name in names or (blend is not None and blend[position] > 0)
    ]
    return replace(fit, verdict=replace(fit.verdict, lineup=Lineup(ranked, blend)))
