"""Two versions on the same labelled rows: who errs less, and whether that is more than noise."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.kernels.decision import LOW_CONF
from demur.core.tasks import Classification, Regression, Target
from demur.core.tasks.decision import Decision

ANSWER, SCORE, LOWER, UPPER, REASON = range(5)  # the columns of an answer table
AGREEMENTS = ("agree", "disagree", "only_first_rejects", "only_second_rejects", "both_reject")
_FALSE_ALARMS = 0.05  # the chance that noise alone names a winner, over all the figures


def answer_table(decision: Decision, target: Target) -> Floats:
    """Return the gist of a decision as one array [rows, 5], in the columns that are named above.

    The answer is a class's position or a value, and its score is its probability or its CONF. The
    ends of the interval are NaN for a class.
    """
    table = np.full((len(decision), 5), np.nan)
    if isinstance(target, Regression):
        table[:, ANSWER] = decision.value
        table[:, SCORE] = decision.conf
        table[:, LOWER] = decision.lower
        table[:, UPPER] = decision.upper
    else:
        table[:, ANSWER] = decision.label_index
        table[:, SCORE] = decision.means[np.arange(len(decision)), decision.label_index]
    table[:, REASON] = decision.reason_index
    return table


def is_rejection(reasons: Array) -> Flags:
    """Say which of some positions in `REASONS` stand for a rejection."""
    return np.asarray(reasons >= LOW_CONF)


class Side(NamedTuple):
    """One version's decisions, with an entry per row. Both sides number the classes alike."""

    answer: Floats  # a class's position, or a value
    score: Floats  # the higher, the surer the version is
    rejected: Flags
    lower: Floats | None = None  # the ends of a value's interval
    upper: Floats | None = None

    @classmethod
    def of(cls, table: Floats, target: Target) -> "Side":
        """Return the side whose decisions are in an `answer_table`."""
        side = cls(table[:, ANSWER], table[:, SCORE], is_rejection(table[:, REASON]))
        if isinstance(target, Regression):
            return side._replace(lower=table[:, LOWER], upper=table[:, UPPER])
        return side

    def surest(self, count: int) -> Flags:
        """Return a mask of the `count` accepted rows that have the highest scores."""
        order = np.lexsort((-self.score, self.rejected))
        return np.asarray(order.argsort() < count)

    def losses(self, y: Floats, target: Target) -> Array:
        """Return whether each label is wrong, or each squared error. A missing value has none."""
        return np.asarray(np.nan_to_num(target.loss(self.answer, y)))

    def accepted_error(self, y: Floats, target: Target) -> float | None:
        """Return the accepted rows' share of wrong labels or RMSE, or None if there are none."""
        losses = self.losses(y, target)[~self.rejected]
        return float(target.error_of(losses.mean())) if len(losses) else None

    def contradicts(self, other: "Side") -> Flags:
        """Say where the other side has another label, or a value outside this side's interval."""
        if self.lower is None or self.upper is None:
            return np.asarray(self.answer != other.answer)
        return (other.answer < self.lower) | (other.answer > self.upper)


def agreement(first: Side, second: Side) -> dict[str, Flags]:
    """Return a mask of the rows for each of the `AGREEMENTS`. Every row is in exactly one.

    Two values disagree if either lies outside the other's interval.
    """
    both_accept = ~first.rejected & ~second.rejected
    differ = first.contradicts(second) | second.contradicts(first)
    return {
        "agree": both_accept & ~differ,
        "disagree": both_accept & differ,
        "only_first_rejects": first.rejected & ~second.rejected,
        "only_second_rejects": ~first.rejected & second.rejected,
        "both_reject": first.rejected & second.rejected,
    }


class _Figure(NamedTuple):
    """A mean loss on which the two sides are compared. Lower is better."""

    name: str
    losses: list[Array]  # each side's, by row; 0 in the rows that do not count
    rows: int  # how many rows count
    label: str | None = None  # the class that it is about, if any
    reported_as: Callable[[float], float] = float  # applied to the mean, such as a square root


def paired_results(
    sides: tuple[Side, Side],
    y: Floats,
    target: Target,
    costs: Mapping[str, float],
    groups: Ints | None = None,
) -> dict[str, Any]:
    """Test two versions against each other on rows with the outcomes `y`, and return JSON.

    Errors are compared at equal coverage: each side answers as many of its surest rows as the more
    cautious one accepts. A version is `better` only if it wins some figure beyond noise, and loses
    none. The rows of one of the `groups` count as one observation.
    """
    covered = min(int((~side.rejected).sum()) for side in sides)
    figures = [figure for figure in _figures(sides, y, target, costs, covered) if figure.rows]
    results = [_test(figure, groups, len(figures)) for figure in figures]
    return {
        "rows": len(y),
        "coverage": covered / len(y),
        "figures": results,
        "better": _overall_winner(results),
    }


def _figures(
    sides: tuple[Side, Side], y: Floats, target: Target, costs: Mapping[str, float], covered: int
) -> list[_Figure]:
    """Return the figures to compare. Error and cost are on each side's `covered` surest rows."""
    surest_losses = [side.losses(y, target) * side.surest(covered) for side in sides]
    figures = [
        _Figure(
            name="error_at_equal_coverage",
            losses=surest_losses,
            rows=covered,
            reported_as=target.error_of,
        )
    ]
    if costs and isinstance(target, Classification):
        cost_if_missed = np.array([costs.get(key, 1.0) for key in target.keys])[y.astype(np.int64)]
        incurred = [cost_if_missed * losses for losses in surest_losses]
        figures.append(_Figure(name="cost_at_equal_coverage", losses=incurred, rows=covered))
    for position, key in enumerate(target.keys):
        in_class = y == position
        missed = [in_class & ~side.rejected & (side.answer != position) for side in sides]
        figures.append(
            _Figure(name="miss_rate", losses=missed, rows=int(in_class.sum()), label=key)
        )
    figures.append(
        _Figure(name="reject_rate", losses=[side.rejected for side in sides], rows=len(y))
    )
    return figures


def _test(figure: _Figure, groups: Ints | None, test_count: int) -> dict[str, Any]:
    """Return both sides' values of a figure, a p-value, and the side that is better, if either is.

    For rows that are right or wrong this is McNemar's test. The p-value has Bonferroni's correction
    for `test_count` tests.
    """
    first, second = (losses.astype(np.float64) for losses in figure.losses)
    gaps = second - first if groups is None else np.bincount(groups, second - first)
    gaps /= np.abs(gaps).max() or 1  # so that their squares cannot overflow
    z = float(gaps.sum()) / (math.sqrt(gaps @ gaps) or 1)
    p_value = min(test_count * math.erfc(abs(z) / math.sqrt(2)), 1.0)
    better = None
    if p_value <= _FALSE_ALARMS:
        better = "first" if z > 0 else "second"
    return {
        "figure": figure.name,
        "class": figure.label,
        "first": figure.reported_as(float(first.sum() / figure.rows)),
        "second": figure.reported_as(float(second.sum() / figure.rows)),
        "rows": figure.rows,
        "p_value": p_value,
        "better": better,
    }


def _overall_winner(results: list[dict[str, Any]]) -> str | None:
    """Return "first" or "second", "trade_off" if each wins some figure, or None if neither does."""
    decided = [result for result in results if result["better"]]
    if any(result["figure"].endswith("equal_coverage") for result in decided):
        # A version that is better at equal coverage can match the other's reject rate by its dial.
        decided = [result for result in decided if result["figure"] != "reject_rate"]
    winners = {result["better"] for result in decided}
    if len(winners) > 1:
        return "trade_off"
    return next(iter(winners), None)
