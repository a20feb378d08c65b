"""Two versions on the same labelled rows: who errs less, and whether that is more than noise."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.kernels.decision import LOW_CONF
from demur.core.tasks import Target
from demur.core.tasks.decision import Decision

ANSWER, SCORE, LOWER, UPPER, REASON = range(5)  # the columns of an answer table
AGREEMENTS = ("agree", "disagree", "only_first_rejects", "only_second_rejects", "both_reject")
LEVEL = 0.05  # the chance that noise alone names a winner, over all the figures


def answer_table(decision: Decision) -> Floats:
    """An answer is a class's position or a value, and its score its probability or its CONF."""
    table = np.full((len(decision), 5), np.nan)
    if decision.regression:
        table[:, ANSWER], table[:, SCORE] = decision.value, decision.conf
        table[:, LOWER], table[:, UPPER] = decision.lower, decision.upper
    else:
        table[:, ANSWER] = decision.label_index
        table[:, SCORE] = decision.means[np.arange(len(decision)), decision.label_index]
    table[:, REASON] = decision.reason_index
    return table


def is_rejection(reasons: Array) -> Flags:
    return np.asarray(reasons >= LOW_CONF)


class Side(NamedTuple):
    """One version's decisions. Both sides name a class by the same number."""

    answer: Floats
    score: Floats
    rejected: Flags
    lower: Floats | None = None
    upper: Floats | None = None

    @classmethod
    def of(cls, table: Floats, regression: bool) -> "Side":
        ends = (table[:, LOWER], table[:, UPPER]) if regression else (None, None)
        return cls(table[:, ANSWER], table[:, SCORE], is_rejection(table[:, REASON]), *ends)

    def surest(self, count: int) -> Flags:
        """So many of its accepted rows."""
        order = np.lexsort((-self.score, self.rejected))
        return np.asarray(order.argsort() < count)

    def losses(self, y: Floats, regression: bool) -> Array:
        return np.asarray(
            np.nan_to_num(np.square(self.answer - y)) if regression else self.answer != y
        )

    def accepted_error(self, y: Floats, regression: bool) -> float | None:
        """A share of wrong labels, or a root mean squared error."""
        losses = self.losses(y, regression)[~self.rejected]
        return float(losses.mean() ** (0.5 if regression else 1)) if len(losses) else None

    def contradicts(self, other: "Side") -> Flags:
        if self.lower is None or self.upper is None:
            return np.asarray(self.answer != other.answer)
        return (other.answer < self.lower) | (other.answer > self.upper)


def agreement(first: Side, second: Side) -> dict[str, Flags]:
    """Two values disagree if either lies outside the other's interval."""
    a, b = first.rejected, second.rejected
    differ = first.contradicts(second) | second.contradicts(first)
    kinds = (~a & ~b & ~differ, ~a & ~b & differ, a & ~b, ~a & b, a & b)
    return dict(zip(AGREEMENTS, kinds, strict=True))


class _Figure(NamedTuple):
    name: str
    label: str | None
    losses: list[Array]  # each side's, by row
    rows: int  # that their sums are divided by
    root: bool = False


def paired_results(
    sides: tuple[Side, Side],
    y: Floats,
    target: Target,
    costs: Mapping[str, float],
    groups: Ints | None = None,
) -> dict[str, Any]:
    """A version is better only if it wins some figure beyond noise, and loses none."""
    covered = min(int((~side.rejected).sum()) for side in sides)
    losses = [side.losses(y, target.regression) for side in sides]
    kept = [loss * side.surest(covered) for side, loss in zip(sides, losses, strict=True)]
    figures = [_Figure("error_at_equal_coverage", None, kept, covered, target.regression)]
    if costs and not target.regression:
        weights = np.array([costs.get(key, 1.0) for key in target.keys])[y.astype(np.int64)]
        figures.append(
            _Figure("cost_at_equal_coverage", None, [weights * k for k in kept], covered)
        )
    for position, key in enumerate(target.keys):
        own = y == position
        missed = [loss & own & ~side.rejected for side, loss in zip(sides, losses, strict=True)]
        figures.append(_Figure("miss_rate", key, missed, int(own.sum())))
    figures.append(_Figure("reject_rate", None, [side.rejected for side in sides], len(y)))
    figures = [one for one in figures if one.rows]
    tested = [_test(one, groups, len(figures)) for one in figures]
    return {
        "rows": len(y),
        "coverage": covered / len(y),
        "figures": tested,
        "better": _overall(tested),
    }


def _test(figure: _Figure, groups: Ints | None, tests: int) -> dict[str, Any]:
    """For right-or-wrong rows this is McNemar's test. The p-value has Bonferroni's correction."""
    first, second = (loss.astype(np.float64) for loss in figure.losses)
    gaps = second - first if groups is None else np.bincount(groups, second - first)
    gaps /= np.abs(gaps).max() or 1
    z = float(gaps.sum()) / (math.sqrt(gaps @ gaps) or 1)
    p_value = min(tests * math.erfc(abs(z) / math.sqrt(2)), 1.0)
    power = 0.5 if figure.root else 1
    return {
        "figure": figure.name,
        "class": figure.label,
        "first": float(first.sum() / figure.rows) ** power,
        "second": float(second.sum() / figure.rows) ** power,
        "rows": figure.rows,
        "p_value": p_value,
        "better": None if p_value > LEVEL else "first" if z > 0 else "second",
    }


def _overall(tested: list[dict[str, Any]]) -> str | None:
    """A version that is better at equal coverage can match the other's reject rate by its dial."""
    decided = [one for one in tested if one["better"]]
    if any(one["figure"].endswith("equal_coverage") for one in decided):
        decided = [one for one in decided if one["figure"] != "reject_rate"]
    winners = {one["better"] for one in decided}
    return "trade_off" if len(winners) > 1 else next(iter(winners), None)
