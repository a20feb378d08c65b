"""The dials: the ways in which a user can say how cautious a model should be.

They are declared here alone. Python's keywords and their docstrings, the request's fields and the
commands' options are all made from the fields of `Dials`. Since `demur --help` and the client read
them, this module imports whatever needs NumPy only where it is used.
"""

import inspect
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from demur.core.errors import OptionError

if TYPE_CHECKING:
    from demur.core.deciding.certificate import Limits
    from demur.core.tasks import Target

# The forms that a dial's value can take. Each interface knows how to read each form.
DialForm = Literal["number", "number_or_auto", "by_class", "number_or_by_ensemble"]

# How a docstring names the type of each form.
_PYTHON_TYPES: dict[DialForm, str] = {
    "number": "float",
    "number_or_auto": 'float or "auto"',
    "by_class": "dict of label to float",
    "number_or_by_ensemble": "float or dict of str to float",
}
_DOCSTRING_WIDTH = 88  # leaves room for indentation in a line of 100 characters

_Function = TypeVar("_Function", bound=Callable[..., Any])

# No number of rows could certify a smaller error, and a larger one would say nothing.
_CERTIFIABLE = (1e-6, 0.999)


class Dial(NamedTuple):
    """What an interface needs to know to offer one dial."""

    name: str
    form: DialForm
    description: str  # the sentence that users are shown
    details: str  # what Python's docstrings add to that sentence

    def docstring_entry(self) -> str:
        """Return the dial's entry among the parameters of a NumPy-style docstring."""
        lines = textwrap.wrap(f"{self.description} {self.details}", _DOCSTRING_WIDTH)
        return "\n    ".join([f"{self.name} : {_PYTHON_TYPES[self.form]}, optional", *lines])


def _dial(form: DialForm, description: str, details: str = "") -> Any:
    """Declare a field of `Dials`, which is unset by default."""
    metadata = {"form": form, "description": description, "details": details}
    return field(default=None, metadata=metadata)


@dataclass(frozen=True)
class Dials:
    """The dials as a user gave them. None leaves a dial alone."""

    reject_rate: float | Literal["auto"] | None = _dial(
        "number_or_auto",
        "The share of rows to reject, or auto to go by the error.",
        'With "auto", which is the default in training, a classifier rejects twice its error rate, '
        "up to 20%, and a regressor 10%. Beside `max_miss`, it is the most that may be rejected.",
    )
    max_error: float | None = _dial(
        "number",
        "Certify at most this error among accepted rows.",
        "The confidence is 90%, and training holds out a quarter of the rows for it. It is for "
        "classification, and replaces `reject_rate`.",
    )
    max_miss: Mapping[Any, float] | None = _dial(
        "by_class",
        "Certify that at most this share of a class is accepted under another label.",
        "It is for classification, and suits a rare class.",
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


def dial_entries(names: Collection[str]) -> str:
    """Return the docstring entries, not indented, of the dials that are among `names`."""
    return "\n".join(dial.docstring_entry() for dial in Dials.declared() if dial.name in names)


def documents_dials(function: _Function) -> _Function:
    """Put the entries of all the dials in place of `{dials}` in the function's docstring."""
    docstring = inspect.cleandoc(function.__doc__ or "")
    function.__doc__ = docstring.replace("{dials}", dial_entries(Dials.names()))
    return function
