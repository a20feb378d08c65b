"""Keep the monitor's counts in step with the outcomes and verdicts of logged decisions.

A change takes back what the decision counted for before, so the counts never depend on the order
in which outcomes came, on how often they came, or on what was corrected.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from demur.app.registry import tallies
from demur.app.registry.logged_versions import LoggedRule, VersionMetadata
from demur.app.registry.tallies import SequenceKey, Tallies, Tally, TallyKey
from demur.core.analysis.paired import is_rejection
from demur.core.arrays import Flags, Floats, Ints

# In the target's standard deviations. Correcting a slip such as 1e30 would otherwise leave
# rounding errors in the sums.
_LARGEST_ERROR = 1000.0


class DecisionColumns(NamedTuple):
    """Some columns of the table `decisions`, each with one float for each decision, or NaN."""

    number: Floats
    at: Floats
    answer: Floats
    lower: Floats
    upper: Floats
    reason: Floats
    outcome: Floats
    verdict: Floats
    is_repeat: Floats  # 1 or 0

    @property
    def label(self) -> Floats:
        """What counts as true: the outcome, or the audit's verdict until there is an outcome."""
        return np.where(np.isnan(self.outcome), self.verdict, self.outcome)

    @property
    def accepted(self) -> Flags:
        """Whether each decision gave an answer, and was not a rejection."""
        return ~is_rejection(self.reason)


class _FigureLosses(NamedTuple):
    """What some decisions contribute to one figure."""

    figure: str
    counted: Flags  # which of the decisions count for it
    losses: Floats  # of all the decisions


class Recount:
    """The changes that new outcomes or verdicts make to the counts of one rule of one version."""

    def __init__(self, metadata: VersionMetadata, rule_name: str, rule: LoggedRule) -> None:
        """Begin with no changes."""
        self._metadata = metadata
        self._rule_name = rule_name
        self._tallies: Tallies = {}
        self._sequence_numbers: dict[str, list[Ints]] = defaultdict(list)  # by figure
        self._sequence_counts: dict[str, list[Floats]] = defaultdict(list)
        # Only the figures that can be promised have a sequence. Its losses are scaled to 0 to 1.
        bounded = (tallies.ERROR, tallies.AUDIT, *map(tallies.miss, rule.certified))
        self._largest_losses = dict.fromkeys(bounded, rule.largest_loss) | {tallies.OUTSIDE: 1}

    def replace(self, before: DecisionColumns, after: DecisionColumns) -> None:
        """Take back what decisions counted for `before` a change, and count them `after` it."""
        self._count(before, sign=-1)
        self._count(after, sign=1)

    def _count(self, decisions: DecisionColumns, sign: int) -> None:
        """Add the decisions to each figure that they count for, or with `sign` -1 subtract them."""
        hours = (decisions.at // tallies.HOUR).astype(np.int64)
        numbers = decisions.number.astype(np.int64)
        for figure, counted, losses in _figure_losses(self._metadata, decisions):
            for hour in np.unique(hours[counted]).tolist():
                in_hour = losses[counted & (hours == hour)]
                total, squares = float(in_hour.sum()), float(in_hour @ in_hour)
                change = Tally(sign * len(in_hour), sign * total, sign * squares)
                tallies.count_into(self._tallies, TallyKey(hour, self._rule_name, figure), change)
            if figure in self._largest_losses and counted.any():
                scaled = np.minimum(losses[counted] / self._largest_losses[figure], 1)
                counts = sign * np.stack([np.ones_like(scaled), scaled], axis=1)
                self._sequence_numbers[figure].append(numbers[counted])
                self._sequence_counts[figure].append(counts)

    def store(self, connection: sa.Connection, model: str, version: int) -> None:
        """Add the changes to the stored counts. The caller has locked the version's entry."""
        tallies.add(connection, model, version, self._tallies)
        for figure, numbers in self._sequence_numbers.items():
            key = SequenceKey(model, version, self._rule_name, figure)
            counts = np.concatenate(self._sequence_counts[figure])
            tallies.add_to_sequence(connection, key, np.concatenate(numbers), counts)


def tallies_by_figure(metadata: VersionMetadata, decisions: DecisionColumns) -> dict[str, Tally]:
    """Return what some decisions of one version count for, just as the stored tallies have it."""
    by_figure = {}
    for figure, counted, all_losses in _figure_losses(metadata, decisions):
        losses = all_losses[counted]
        by_figure[figure] = Tally(len(losses), float(losses.sum()), float(losses @ losses))
    return by_figure


def _figure_losses(
    metadata: VersionMetadata, decisions: DecisionColumns
) -> Iterator[_FigureLosses]:
    """Yield what the decisions contribute to each figure that rests on outcomes or verdicts.

    A repeat counts only as that, since another decision counts for its case.
    """
    is_repeat = decisions.is_repeat > 0
    yield _FigureLosses(tallies.REPEAT, is_repeat, np.zeros(len(is_repeat)))
    decisions = decisions._replace(
        outcome=np.where(is_repeat, np.nan, decisions.outcome),
        verdict=np.where(is_repeat, np.nan, decisions.verdict),
    )
    label = decisions.label
    if metadata.classes:
        losses = (decisions.answer != label).astype(np.float64)
        yield from _misses(decisions, losses)
    else:
        errors = np.abs(decisions.answer - label) / metadata.spread
        losses = np.square(np.fmin(errors, _LARGEST_ERROR))
        yield _outside_interval(decisions)
    has_label = ~np.isnan(label)
    yield _FigureLosses(tallies.OUTCOME, has_label, np.zeros(len(label)))
    yield _FigureLosses(tallies.ERROR, decisions.accepted & has_label, losses)
    yield _FigureLosses(tallies.AUDIT, ~np.isnan(decisions.verdict), losses)


def _misses(decisions: DecisionColumns, wrong: Floats) -> Iterator[_FigureLosses]:
    """Yield, for each class among the outcomes, which of its rows were accepted though `wrong`.

    Verdicts do not count. Audits leave out the rejected rows, so they would overstate the share.
    """
    outcome = decisions.outcome
    missed = wrong * decisions.accepted
    for position in np.unique(outcome[~np.isnan(outcome)]):
        yield _FigureLosses(tallies.miss(int(position)), outcome == position, missed)


def _outside_interval(decisions: DecisionColumns) -> _FigureLosses:
    """Say which outcomes lie outside their decision's interval, among those that have both."""
    outcome = decisions.outcome
    has_both = ~np.isnan(outcome + decisions.lower)
    outside = (outcome < decisions.lower) | (outcome > decisions.upper)
    return _FigureLosses(tallies.OUTSIDE, has_both, outside.astype(np.float64))
