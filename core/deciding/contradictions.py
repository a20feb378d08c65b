"""Say where some labelled rows contradict what a model promised."""

from collections.abc import Iterator

from demur.core.deciding.certificate import Certificate
from demur.core.deciding.quality import Quality


def contradictions(
    found: Quality, expected: Quality | None, certificate: Certificate | None, regression: bool
) -> list[str]:
    """Only what sampling error cannot explain."""
    told = list(_of_certificate(found, certificate)) if certificate else []
    return told + (list(_of_expectations(found, expected, regression)) if expected else [])


def _of_certificate(found: Quality, held: Certificate) -> Iterator[str]:
    opening = "These rows contradict the certificate:"
    if held.max_error and found.ranges.get("accepted_error", (0,))[0] > held.max_error:
        yield (
            f"{opening} {found.accepted_error:.1%} of the accepted ones are wrong, and at most "
            f"{held.max_error:.1%} were certified."
        )
    for key, most in held.max_miss.items():
        own = found.classes.get(key)
        if own and own.ranges.get("miss_rate", (0,))[0] > most:
            yield (
                f"{opening} {own.miss_rate:.1%} of the {key!r} rows are missed, and at most "
                f"{most:.1%} were certified."
            )


def _of_expectations(found: Quality, expected: Quality, regression: bool) -> Iterator[str]:
    error = (
        ("RMSE among accepted rows", ".4g") if regression else ("error among accepted rows", ".1%")
    )
    for name, (words, form), signs, slack in (
        ("accepted_error", error, (1,), 0),
        ("reject_rate", ("reject rate", ".1%"), (1, -1), 0.03),
        ("interval_coverage", ("coverage of the intervals", ".1%"), (-1,), 0),
    ):
        ours, theirs = getattr(found, name), getattr(expected, name)
        if ours is None or theirs is None or name not in found.ranges:
            continue
        for sign in signs:
            own = found.ranges[name][sign < 0] - ours
            promised = expected.ranges.get(name, (theirs, theirs))[sign > 0] - theirs
            if sign * (ours - theirs) > (own**2 + promised**2) ** 0.5 + slack:
                yield (
                    f"These rows contradict the expected {words}: it is {ours:{form}} here, "
                    f"and {theirs:{form}} was expected."
                )
