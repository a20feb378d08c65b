"""A request whose rows get one decision for each group."""

from copy import copy

import numpy as np

from demur.app.registry.decisions import key_text
from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.app.serving.referral import Keys
from demur.core.data.groups import checked_groups, group_codes
from demur.core.data.rows import Rows
from demur.core.model import Model


def groups_as_keys(column: str, values: list[object], rows: int) -> Keys:
    return Keys(
        column, checked_groups(np.fromiter(values, object, len(values)), rows).tolist(), True
    )


def pool(loaded: LoadedModel, scored: Scored, keys: Keys) -> tuple[LoadedModel, Rows, Scored, Keys]:
    """The same request, as if each group were one row: its first that was not left out."""
    groups = np.fromiter(keys.values, object, len(keys.values))
    answers, decision = loaded.model.decide_answers(scored.answers, groups)
    codes = group_codes(groups) if len(groups) else np.empty(0, np.int64)
    places = np.split(np.lexsort((scored.answers.unfamiliar, codes)), np.cumsum(decision.rows))[:-1]
    rows = scored.rows[np.array([own[0] for own in places], np.int64)]
    grouped = copy(loaded)
    grouped.model = Model(loaded.model.predictor, {"known": loaded.model.per_group})
    names, members = [*map(key_text, decision.group)], [scored.rows[own] for own in places]
    pooled = Scored(rows, answers, decision, slice(0, len(rows)), [], [])
    return grouped, rows, pooled, Keys(keys.column, names, True, members)
