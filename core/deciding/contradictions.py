"""Say where some labelled rows contradict what a rule promised."""

import math
from collections.abc import Iterator

from demur.core.deciding.certificate import Certificate
from demur.core.deciding.quality import Quality
from demur.core.deciding.rule import Rule
from demur.core.tasks import Target

# Out-of-bag votes set the reject rate only within a few points, and so small a gap harms nobody.
_REJECT_RATE_SLACK = 0.03


def contradictions(measured: Quality, rule: Rule, target: Target) -> list[str]:
    """Return a sentence for each broken promise that sampling error cannot explain."""
    sentences: list[str] = []
    if rule.certificate:
        sentences += _against_certificate(measured, rule.certificate)
    if rule.quality:
        sentences += _against_expectations(measured, rule.quality, target)
    return sentences


def _against_certificate(measured: Quality, certificate: Certificate) -> Iterator[str]:
    """Yield a sentence for each certified limit that lies below the measured figure's range."""
    opening = "These rows contradict the certificate:"
    lowest_error, _ = measured.ranges.get("accepted_error", (0, 0))
    if certificate.max_error and lowest_error > certificate.max_error:
        yield (
            f"{opening} {measured.accepted_error:.1%} of the accepted ones are wrong, and at most "
            f"{certificate.max_error:.1%} were certified."
        )
    for key, limit in certificate.max_miss.items():
        of_class = measured.classes.get(key)
        if of_class and of_class.ranges.get("miss_rate", (0, 0))[0] > limit:
            yield (
                f"{opening} {of_class.miss_rate:.1%} of the {key!r} rows are missed, and at most "
                f"{limit:.1%} were certified."
            )


def _against_expectations(measured: Quality, expected: Quality, target: Target) -> Iterator[str]:
    """Yield a sentence for a higher error, another reject rate, or intervals that cover less."""

    def sentence(figure: str, description: str, number_format: str) -> str:
        """Set the measured value of a `Quality`'s attribute against the expected one."""
        return (
            f"These rows contradict the expected {description}: it is "
            f"{getattr(measured, figure):{number_format}} here, and "
            f"{getattr(expected, figure):{number_format}} was expected."
        )

    if _unexplained_gap(measured, expected, "accepted_error") > 0:
        description = f"{target.error_name} among accepted rows"
        yield sentence("accepted_error", description, target.error_format)
    if abs(_unexplained_gap(measured, expected, "reject_rate")) > _REJECT_RATE_SLACK:
        yield sentence("reject_rate", "reject rate", ".1%")
    if _unexplained_gap(measured, expected, "interval_coverage") < 0:
        yield sentence("interval_coverage", "coverage of the intervals", ".1%")


def _unexplained_gap(measured: Quality, expected: Quality, figure: str) -> float:
    """Return how far a figure lies above the expected one, beyond what their ranges allow.

    The result is negative if it lies below, and 0 if the ranges explain the difference.
    """
    value: float | None = getattr(measured, figure)
    promised: float | None = getattr(expected, figure)
    if value is None or promised is None or figure not in measured.ranges:
        return 0.0
    low, high = measured.ranges[figure]
    promised_low, promised_high = expected.ranges.get(figure, (promised, promised))
    # The two errors are independent, so the sides that face each other add in quadrature.
    if value > promised:
        return max(value - promised - math.hypot(value - low, promised_high - promised), 0.0)
    return min(value - promised + math.hypot(high - value, promised - promised_low), 0.0)
