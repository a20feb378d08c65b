"""Give a request one decision for each group of its rows."""

from collections.abc import Sequence

import numpy as np

from demur.app.registry.decisions import key_text
from demur.app.serving.scored import Groups, Keys, PooledRows, Scored
from demur.core.data.groups import checked_groups, group_codes
from demur.core.data.rows import Rows
from demur.core.deciding.answers import Answers
from demur.core.model import Model


def read_groups(column: str, values: Sequence[object], rows: int) -> Groups:
    """Return a request's groups, after checking that each of its so many rows has one."""
    return Groups(column, checked_groups(np.fromiter(values, object, len(values)), rows))


def pool(model: Model, rows: Rows, row_answers: Answers, groups: Groups) -> Scored:
    """Decide on each group, from every local ensemble's answers to its rows.

    The groups come in the order in which they first appear.
    """
    answers, decision = model.decide_answers(row_answers, groups.values)
    codes = group_codes(groups.values) if len(rows) else np.empty(0, np.int64)
    by_group_familiar_first = np.lexsort((row_answers.unfamiliar, codes))
    ends = np.cumsum(decision.rows)
    positions = np.split(by_group_familiar_first, ends)[:-1]  # the piece after the end is empty
    pooled = PooledRows(
        rows,
        codes,
        keys=Keys(groups.column, [key_text(name) for name in decision.group]),
        members=[rows[of_group] for of_group in positions],
    )
    first_members = rows[np.array([of_group[0] for of_group in positions], np.int64)]
    return Scored.alone(first_members, answers, decision, pooled)
