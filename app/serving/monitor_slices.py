"""Count a version's latest decisions for each value of a column that the log keeps or stores."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from demur.app.errors import ConflictError
from demur.app.registry import decision_logs, latest_decisions, tallies
from demur.app.registry.database import Database
from demur.app.registry.decisions import kept_values, stored_rows
from demur.app.registry.outcome_counts import DecisionColumns, tallies_by_figure
from demur.app.registry.tallies import Tally
from demur.app.serving.loaded_model import LoadedModel
from demur.core.data.cells import quoted
from demur.core.deciding.slices import slices_of

# So many are read for the reject rate, and so many more with an outcome. That bounds the time.
_MOST_DECISIONS = 20_000
_MOST_CELLS = 1_000_000  # and fewer if wide rows must be parsed for their value

SliceCounts = dict[str, dict[str, Tally]]  # by the slice's name, and then by figure


class _Valued(NamedTuple):
    """A logged decision, and its value in the column."""

    decision: sa.Row[Any]
    value: Any


def count_by(database: Database, loaded: LoadedModel, column: str) -> dict[str, SliceCounts]:
    """Return the tallies of each slice of a column, by the name of the rule.

    Slices are cut as `evaluate` cuts them. Errors are counted on the latest decisions that have an
    outcome, which may be much older than those that the reject rate is counted on.
    """
    latest = list(_with_values(database, loaded, column, labelled=False))
    labelled = list(_with_values(database, loaded, column, labelled=True))
    both = [*latest, *labelled]
    if not both:
        raise ConflictError(
            f"The latest decisions of {loaded.name}@{loaded.number} have no column "
            f"{quoted(column)}. It is logged after `demur log on {loaded.name} --keep COLUMN`, "
            "and an input also after --store-rows."
        )
    width = len(DecisionColumns._fields)
    table = np.array([decision[:width] for decision, _ in both], np.float64)
    rules = np.array([decision.rule or loaded.model.row_rule.name for decision, _ in both])
    is_latest = np.arange(len(both)) < len(latest)
    slices = slices_of([value for _, value in both])
    counts: dict[str, SliceCounts] = {}
    for rule in np.unique(rules).tolist():
        of_rule = rules == rule
        for name, in_slice in slices.items():
            chosen = of_rule & in_slice
            if chosen.any():
                with_outcome = DecisionColumns(*table[chosen & ~is_latest].T)
                accepted = DecisionColumns(*table[chosen & is_latest].T).accepted
                rejections = float((~accepted).sum())
                counted = tallies_by_figure(loaded.metadata, with_outcome)
                counted[tallies.REJECTED] = Tally(len(accepted), rejections, rejections)
                counts.setdefault(rule, {})[name] = counted
    return counts


def _with_values(
    database: Database, loaded: LoadedModel, column: str, labelled: bool
) -> Iterator[_Valued]:
    """Yield those of the latest decisions that were logged with the column.

    A group has the value of its first row.
    """
    with database.reading() as connection:
        log = decision_logs.settings_of(connection, loaded.name)
    position = loaded.model.schema.positions.exact.get(column)
    names = [*DecisionColumns._fields[1:], "rule", "key", "kept"]  # the number always comes first
    most = _MOST_DECISIONS
    if position is not None:
        names.append("content")
        most = min(most, _MOST_CELLS // loaded.columns)
    decisions = latest_decisions.newest_first(database, loaded.name, loaded.number, names, labelled)
    for decision in islice(decisions, most):
        kept = kept_values(decision)
        if position is not None and decision.content:
            yield _Valued(decision, stored_rows(decision)[0][position])
        elif column in kept:
            yield _Valued(decision, kept[column])
        elif column == log.key:
            yield _Valued(decision, decision.key)
