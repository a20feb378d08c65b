"""The dials: the ways in which a user can say how cautious a model should be.

They are declared here alone. Python's keywords, the request's fields and the commands' options are
all made from the fields of `Dials`. Since `demur --help` and the client read them, this module
imports whatever needs NumPy only where it is used.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from demur.core.errors import OptionError

if TYPE_CHECKING:
    from demur.core.deciding.certificate import Limits
    from demur.core.tasks import Target

# The forms that a dial's value can take. Each interface knows how to read each form.
DialForm = Literal["number", "number_or_auto", "by_class", "number_or_by_ensemble"]

# No number of rows could certify a smaller error, and a larger one would say nothing.
_CERTIFIABLE = (1e-6, 0.999)


class Dial(NamedTuple):
    """What an interface needs to know to offer one dial."""

    name: str
    form: DialForm
    description: str  # the sentence that users are shown


def _dial(form: DialForm, description: str) -> Any:
    """Declare a field of `Dials`, which is unset by default."""
    return field(default=None, metadata={"form": form, "description": description})


@dataclass(frozen=True)
class Dials:
    """The dials as a user gave them. None leaves a dial alone."""

    reject_rate: float | Literal["auto"] | None = _dial(
        "number_or_auto", "The share of rows to reject, or auto to go by the error."
    )
    max_error: float | None = _dial("number", "Certify at most this error among accepted rows.")
    max_miss: Mapping[Any, float] | None = _dial(
        "by_class", "Certify that at most this share of a class is accepted under another label."
    )
    ensemble_reject_rate: float | Mapping[str, float] | None = _dial(
        "number_or_by_ensemble",
        "The share of rows that each ensemble rejects by its own CONF, as in the paper.",
    )

    @classmethod
    def declared(cls) -> list[Dial]:
        """Return the name, the form and the description of each dial."""
        return [Dial(dial.name, **dial.metadata) for dial in fields(cls)]

    @classmethod
    def names(cls) -> list[str]:
        """Return the name of each dial."""
        return [dial.name for dial in fields(cls)]

    def as_keywords(self) -> dict[str, Any]:
        """Return the dials that are not None, by name."""
        values = {name: getattr(self, name) for name in self.names()}
        return {name: value for name, value in values.items() if value is not None}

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
        from demur.core.data.validation import is_auto, share

        if self.reject_rate is None or is_auto(self.reject_rate):
            return None
        return share("reject_rate", self.reject_rate)

    def limits(self, target: "Target") -> "Limits":
        """Return what is to be certified, after refusing dials that exclude each other."""
        from demur.core.data.validation import in_range
        from demur.core.deciding.certificate import Limits
        from demur.core.deciding.policy import by_class
        from demur.core.tasks import Classification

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
