"""Judge the decisions that were made under one rule against what that rule promises."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from demur.app import formatting
from demur.app.registry import tallies
from demur.app.registry.database import timestamp
from demur.app.registry.tallies import Periods, Tally
from demur.app.schemas.monitor import (
    DecisionCounts,
    Estimate,
    JudgedEstimate,
    Period,
    RejectRate,
    RuleReport,
    Slice,
    Status,
)
from demur.core.analysis.drift import FEWEST_ROWS
from demur.core.analysis.promises import NORMAL_RELATIVE_VARIANCE, Promise, Promises
from demur.core.analysis.sequential import watch
from demur.core.arrays import Floats
from demur.core.deciding.certificate import rows_needed
from demur.core.deciding.rule import Rule
from demur.core.ranges import binomial_range, gamma_range
from demur.core.tasks import Regression, Target

_NEARLY_ALL = 0.9  # with outcomes for fewer of the decisions, how they were chosen can matter
_RECENT_ROWS = 500  # about what the test needs to see a doubled error, so they show what it saw
_ROUNDING = 1e-9  # by which a figure that equals its limit may seem to lie above it
_LIMIT_MARGIN = 1e-6  # the sequential test needs a limit strictly between 0 and 1
_TINY = 1e-300  # stands in for a divisor of 0
# Each field of a share's complement, and the field of the share that it is 1 minus.
_COMPLEMENTED_FIELDS = {
    "estimate": "estimate",
    "lower": "upper",
    "upper": "lower",
    "promised": "promised",
    "limit": "limit",
}


class RuleCounts(NamedTuple):
    """What the registry has counted of the decisions under one rule of one version."""

    logged: int
    periods: Periods
    sequences: dict[str, Floats]  # by figure, for those that the rule promises
    slices: Mapping[str, Mapping[str, Tally]]  # by each value of a column, and then by figure


class _Figure(NamedTuple):
    """One of the figures that outcomes give."""

    description: str  # as the subject of a sentence
    unit: float | None = None  # of a root mean square, whose losses are in this unit; else a share


def promises_by_figure(promises: Promises) -> dict[str, Promise]:
    """Return a rule's promises by the name of the figure that each is tested on."""
    by_figure = {tallies.miss(position): promise for position, promise in promises.misses.items()}
    if promises.error:
        by_figure[tallies.ERROR] = by_figure[tallies.AUDIT] = promises.error
    if promises.outside:
        by_figure[tallies.OUTSIDE] = promises.outside
    return by_figure


@dataclass(frozen=True)
class RuleMonitor:
    """Turns the counts of one rule of a model into estimates, tests and a status."""

    target: Target
    rule: Rule
    promises: Promises

    @property
    def _noun(self) -> str:
        """What the rule decides on."""
        return f"{self.rule.unit}s"

    @cached_property
    def _figures(self) -> dict[str, _Figure]:
        """The figures that outcomes give for this task, by their names in the tallies."""
        target, noun = self.target, self._noun
        if isinstance(target, Regression):
            unit = target.spread
            of_task = {tallies.OUTSIDE: _Figure("The share of outcomes outside their interval")}
        else:
            unit = None
            of_task = {
                tallies.miss(position): _Figure(f"The share of {key!r} {noun} missed")
                for position, key in enumerate(target.keys)
            }
        return {
            tallies.ERROR: _Figure(f"The {target.error_name} among accepted {noun}", unit),
            tallies.AUDIT: _Figure(f"The {target.error_name} among audited {noun}", unit),
            **of_task,
        }

    def report(self, counts: RuleCounts, drift_checks: Mapping[int, Tally | None]) -> RuleReport:
        """Return the rule's figures, their tests and its status.

        `drift_checks` has every period of the version's history, with its tally of drift.
        """
        totals = tallies.totals(counts.periods)
        promised = promises_by_figure(self.promises)
        judged = {
            name: self._judge(figure, totals[name], promised.get(name), counts.sequences.get(name))
            for name, figure in self._figures.items()
        }
        with_outcome = totals[tallies.OUTCOME].rows
        cases = counts.logged - totals[tallies.REPEAT].rows
        share = with_outcome / cases if cases else None
        status, notes = self._status_and_notes(judged, share)
        expected_rate = self.rule.quality.reject_rate if self.rule.quality else None
        observed_rate = self._estimate(totals[tallies.REJECTED])
        return RuleReport(
            status=status,
            notes=notes,
            decisions=DecisionCounts(logged=counts.logged, with_outcome=with_outcome, share=share),
            audits_due=totals[tallies.AUDIT_DUE].rows,
            audits_dropped=round(totals[tallies.AUDIT_DUE].total),
            **self._as_fields(judged),
            reject_rate=RejectRate(**dict(observed_rate), expected=expected_rate),
            history=[
                self._period(hour, counts.periods.get(hour, {}), drift)
                for hour, drift in drift_checks.items()
            ],
            slices={
                value: Slice(with_outcome=counted[tallies.OUTCOME].rows, **self._observed(counted))
                for value, counted in counts.slices.items()
            },
        )

    def _estimate(self, tally: Tally, unit: float | None = None) -> Estimate:
        """Return a tally's mean loss with its 95% range, or with a `unit`, its root mean square."""
        if not tally.rows:
            return Estimate(estimate=None, lower=None, upper=None, rows=0)
        mean = max(tally.total / tally.rows, 0)  # corrections can leave a rounding error below 0
        independent_rows = tally.rows / self.promises.design_effect
        if unit is None:
            lower, upper = binomial_range(mean, independent_rows)
            return Estimate(estimate=mean, lower=lower, upper=upper, rows=tally.rows)
        # A few errors show little of their tail, so they are taken to vary at least as normal ones.
        observed_variance = tally.squares / tally.rows / max(mean**2, _TINY) - 1
        relative_variance = max(observed_variance, NORMAL_RELATIVE_VARIANCE)
        lower, upper = gamma_range(mean, relative_variance, independent_rows)
        return Estimate(
            estimate=unit * mean**0.5,
            lower=unit * lower**0.5,
            upper=unit * upper**0.5,
            rows=tally.rows,
        )

    def _judge(
        self, figure: _Figure, tally: Tally, promise: Promise | None, sequence: Floats | None
    ) -> JudgedEstimate:
        """Estimate a figure, and test any promise on its `sequence` of [blocks, 2].

        A promise is broken once the sequential test raises its alarm. It holds only on enough rows
        to have shown otherwise, and not while the figure lies above the limit, or the whole range
        of its recent rows does.
        """
        estimate = self._estimate(tally, figure.unit)
        if promise is None or sequence is None:
            blank = dict.fromkeys(JudgedEstimate.model_fields)
            return JudgedEstimate.model_validate(blank | dict(estimate))
        limit = self._limit_of_sequence(figure, promise)
        design_effect = self.promises.design_effect
        alarm = watch(sequence[:, 0], sequence[:, 1], limit, design_effect)
        recent = self._recent(figure, sequence, estimate)
        looks_high = _exceeds(estimate.estimate, promise.limit) or _exceeds(
            recent.lower, promise.limit
        )
        status: Status = "unknown"
        if alarm.after:
            status = "broken"
        elif estimate.rows >= self._rows_needed(figure, promise) and not looks_high:
            status = "holding"
        return JudgedEstimate(
            **dict(estimate),
            promised=promise.value,
            limit=promise.limit,
            source=promise.source,
            status=status,
            recent=recent,
            evidence=alarm.evidence,
            alarm_after=alarm.after,
        )

    def _rows_needed(self, figure: _Figure, promise: Promise) -> float:
        """Return the fewest outcomes on which a promise can be said to hold."""
        independent_rows = rows_needed(self._limit_of_sequence(figure, promise))
        return max(independent_rows * self.promises.design_effect, FEWEST_ROWS)

    def _recent(self, figure: _Figure, sequence: Floats, overall: Estimate) -> Estimate:
        """Estimate a figure on the fewest of the last blocks that hold _RECENT_ROWS."""
        if overall.rows <= _RECENT_ROWS:
            return overall
        latest_first = sequence[::-1]
        blocks = latest_first[:, 0].cumsum(dtype=np.float64).searchsorted(_RECENT_ROWS) + 1
        rows, total = latest_first[:blocks].sum(axis=0, dtype=np.float64).tolist()
        if figure.unit is not None:
            total *= self.promises.largest_loss
        return self._estimate(Tally(round(rows), total), figure.unit)

    def _limit_of_sequence(self, figure: _Figure, promise: Promise) -> float:
        """Return a promise's limit on the scale of its sequence, whose losses go from 0 to 1."""
        limit = promise.limit
        if figure.unit is not None:
            limit = (limit / figure.unit) ** 2 / self.promises.largest_loss
        return min(max(limit, _LIMIT_MARGIN), 1 - _LIMIT_MARGIN)

    def _status_and_notes(
        self, judged: Mapping[str, JudgedEstimate], share: float | None
    ) -> tuple[Status, list[str]]:
        """Return the status, and sentences that say why. `share` of the log has an outcome."""
        if share is None:
            return "unknown", ["This version has logged no decisions, so it can get no outcomes."]
        status: Status
        if notes := self._broken_promises(judged):
            status = "broken"
        elif notes := self._doubts(judged):
            status = "unknown"
        else:
            status, notes = "holding", ["The outcomes so far agree with the promise."]
        only_audits = judged[tallies.AUDIT].rows >= judged[tallies.ERROR].rows
        if 0 < share < _NEARLY_ALL and not only_audits:
            notes.append(
                f"Only {share:.1%} of the decisions have an outcome. Unless those are a random "
                "sample, as audits are, they may mislead."
            )
        return status, notes

    def _broken_promises(self, judged: Mapping[str, JudgedEstimate]) -> list[str]:
        """Return a sentence for each figure whose test has raised the alarm."""
        return [
            f"{figure.description} {_level_text(figure, judged[name])}. It rose above "
            f"{_written(figure, judged[name].limit)}, which showed after "
            f"{judged[name].alarm_after:,} outcomes."
            for name, figure in self._figures.items()
            if judged[name].status == "broken"
        ]

    def _doubts(self, judged: Mapping[str, JudgedEstimate]) -> list[str]:
        """Return a sentence for each reason why the promise cannot yet be said to hold."""
        doubts = []
        for name, promise in promises_by_figure(self.promises).items():
            figure, estimate = self._figures[name], judged[name]
            if estimate.status != "unknown":
                continue
            # The error and certified misses must be judged. Audits and the rest may lack rows.
            is_certified = estimate.source == "certificate" and name != tallies.AUDIT
            has_enough_rows = estimate.rows >= self._rows_needed(figure, promise)
            if has_enough_rows or _exceeds(estimate.lower, promise.limit):
                doubts.append(
                    f"{figure.description} {_level_text(figure, estimate)}. It looks higher than "
                    f"{_written(figure, promise.limit)}, but that is not yet proved."
                )
            elif name == tallies.ERROR or is_certified:
                doubts.append(
                    f"{figure.description} cannot be judged on {estimate.rows:,} outcomes."
                )
        if self.promises.error is None:
            doubts.append(f"This version promises no error. Calibrate it on labelled {self._noun}.")
        return doubts

    def _period(self, hour: int, counted: Mapping[str, Tally], drift: Tally | None) -> Period:
        """Return the figures of the period that begins at `hour`, from its tallies by figure."""
        return Period.model_validate(
            {
                "from": timestamp(hour * tallies.HOUR),
                **self._observed(counted),
                "drifted_columns": drift.total / drift.rows if drift else None,
            }
        )

    def _observed(self, counted: Mapping[str, Tally]) -> dict[str, Any]:
        """Return the fields that a period and a slice share, from their tallies by figure."""
        estimates = {
            name: self._estimate(counted.get(name, Tally()), figure.unit)
            for name, figure in self._figures.items()
        }
        reject_rate = self._estimate(counted.get(tallies.REJECTED, Tally()))
        return self._as_fields(estimates) | {"reject_rate": reject_rate}

    def _as_fields(self, estimates: Mapping[str, Estimate]) -> dict[str, Any]:
        """Turn estimates by their names in the tallies into the fields of a report or a period."""
        outside = estimates.get(tallies.OUTSIDE)
        return {
            "accepted_error": estimates[tallies.ERROR],
            "audits": estimates[tallies.AUDIT],
            "misses": {
                key: estimates[tallies.miss(position)]
                for position, key in enumerate(self.target.keys)
            },
            "interval_coverage": _as_coverage(outside) if outside else None,
        }


def _exceeds(value: float | None, limit: float) -> bool:
    """Say whether there is a value, and it lies above a limit."""
    return value is not None and value > limit * (1 + _ROUNDING)


def _written(figure: _Figure, value: float | None) -> str:
    """Write a value of a figure for a sentence: as a percentage, or in the target's unit."""
    return formatting.percent(value) if figure.unit is None else formatting.figure(value)


def _level_text(figure: _Figure, estimate: JudgedEstimate) -> str:
    """Go on with a sentence about a figure: say what it is lately, and what it is over all."""
    overall, recent = _written(figure, estimate.estimate), estimate.recent
    if recent is None or recent.rows == estimate.rows:
        return f"is {overall}"
    return (
        f"is {_written(figure, recent.estimate)} in the latest {recent.rows:,} outcomes, "
        f"and {overall} in all {estimate.rows:,}"
    )


def _as_coverage(outside: Estimate) -> Estimate:
    """Turn the share of outcomes outside their interval into the share inside, with any promise."""
    complements: dict[str, float | Estimate] = {
        field: 1 - value
        for field, source in _COMPLEMENTED_FIELDS.items()
        if (value := getattr(outside, source, None)) is not None
    }
    if isinstance(outside, JudgedEstimate) and outside.recent:
        complements["recent"] = _as_coverage(outside.recent)
    return outside.model_copy(update=complements)
