"""Say whether the outcomes speak for a version's latest traffic, or most of that goes unseen."""

from demur.app.registry import tallies
from demur.app.registry.tallies import Periods, Tally

_LATEST_DECISIONS = 1000  # so that a few trials with `log=false` do not decide the matter
_MOST = 0.5  # more than this share of the traffic is most of it


def blind_spots(history: Periods, audited: bool) -> list[str]:
    """Return a sentence for each way in which most of the latest decisions escape the monitor.

    A version that is `audited` needs no outcomes, so its decisions may expire without them.
    """
    latest = _latest_totals(history)
    decided, logged = latest[tallies.REJECTED].rows, latest[tallies.LOGGED].rows
    expired = latest[tallies.EXPIRED]
    sentences = []
    if decided - logged > _MOST * decided:
        sentences.append(
            f"{1 - logged / decided:.0%} of the latest {decided:,} decisions were not logged, so "
            "they can get no outcomes. The log is off or full, or requests opt out of it."
        )
    if not audited and expired.total > _MOST * max(expired.rows, logged):
        sentences.append(
            f"{expired.total:,.0f} of the latest {expired.rows:,} decisions to expire had no "
            "outcome. Keep decisions for longer than their outcomes take, or audit some."
        )
    audits = latest[tallies.AUDIT_DUE]
    lacks_outcomes = latest[tallies.OUTCOME].rows < _MOST * logged
    if audits.total > _MOST * audits.rows and lacks_outcomes:
        sentences += audit_shortfall(history)
    return sentences


def audit_shortfall(history: Periods) -> list[str]:
    """Return a sentence on the latest audits that found no room in the queue, if there are any."""
    audits = _latest_totals(history)[tallies.AUDIT_DUE]
    if not audits.total:
        return []
    return [
        f"{audits.total:,.0f} of the latest {audits.rows:,} audits that were due found no room in "
        "the review queue. Review those that wait, raise its caps, or lower the audit rate."
    ]


def _latest_totals(history: Periods) -> dict[str, Tally]:
    """Sum each figure over the fewest of the latest periods that hold _LATEST_DECISIONS."""
    latest: Periods = {}
    decided = 0
    for hour, period in reversed(history.items()):
        latest[hour] = period
        decided += period.get(tallies.REJECTED, Tally()).rows
        if decided >= _LATEST_DECISIONS:
            break
    return tallies.totals(latest)
