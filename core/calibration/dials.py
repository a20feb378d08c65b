"""The dials: the ways in which a user can say how cautious a model should be.

They are declared here alone. Python's keywords, the request's fields and the commands' options are
all made from the fields of `Dials`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from demur.core.data.validation import in_range, is_auto, share
from demur.core.deciding.certificate import Limits
from demur.core.deciding.policy import by_class
from demur.core.errors import OptionError
from demur.core.tasks import Classification, Target

# No number of rows could certify a smaller error, and a larger one would say nothing.
_CERTIFIABLE = (1e-6, 0.999)


def _dial(description: str) -> Any:
    """Declare a dial that is unset by default, with the sentence that users are shown for it."""
    return field(default=None, metadata={"description": description})


@dataclass(frozen=True)
class Dials:
    """The dials as a user gave them. None leaves a dial alone."""

    reject_rate: float | Literal["auto"] | None = _dial("The share of rows to reject.")
    max_error: float | None = _dial("Certify at most this error among accepted rows.")
    max_miss: Mapping[Any, float] | None = _dial(
        "Certify that at most this share of a class is accepted under another label."
    )
    ensemble_reject_rate: float | Mapping[str, float] | None = _dial(
        "The share of rows that each ensemble rejects by its own CONF, as in the paper."
    )

    @classmethod
    def names(cls) -> list[str]:
        """Return the name of each dial."""
        return [dial.name for dial in fields(cls)]

    @property
    def any_set(self) -> bool:
        """Whether the user turned any dial."""
        return any(getattr(self, name) not in (None, {}) for name in self.names())

    @property
    def certifies(self) -> bool:
        """Whether the dials ask for a certificate."""
        return self.max_error is not None or bool(self.max_miss)

    @property
    def budget(self) -> float | None:
        """The reject rate, if it is a number. Under `max_miss`, the most that may be rejected."""
        if self.reject_rate is None or is_auto(self.reject_rate):
            return None
        return share("reject_rate", self.reject_rate)

    def limits(self, target: Target) -> Limits:
        """Return what is to be certified, after refusing dials that exclude each other."""
        exclusive = (self.reject_rate, self.max_error, self.ensemble_reject_rate)
        several = sum(dial is not None for dial in exclusive) > 1
        if several or (self.max_miss and self.ensemble_reject_rate is not None):
            raise OptionError(
                "Give only one of reject_rate, max_error and ensemble_reject_rate. max_miss goes "
                "alone, or with one of the first two."
            )
        if self.certifies and not isinstance(target, Classification):
            raise OptionError(
                "max_error and max_miss are for classification. For regression, set reject_rate."
            )
        max_error = None
        if self.max_error is not None:
            max_error = in_range("max_error", self.max_error, *_CERTIFIABLE)
        return Limits(max_error, by_class("max_miss", self.max_miss, target, *_CERTIFIABLE))
