"""The errors that demur raises, which all derive from `DemurError`, and its one warning."""


class DemurError(Exception):
    """The base class of every error that demur raises on purpose.

    The message says what is wrong, where, and what to do. Errors about rows, labels, options and
    model files are also a `ValueError`, as scikit-learn expects.

    Attributes
    ----------
    code : str
        A short name for the kind of error, such as "bad_input" or "bad_option". The HTTP API
        reports it beside the message.

    Examples
    --------
    >>> from demur import DemurError, ICMClassifier
    >>> rows = [[float(number)] for number in range(30)]
    >>> try:
    ...     ICMClassifier().fit(rows, ["good"] * 30)
    ... except DemurError as error:
    ...     print(error.code, isinstance(error, ValueError))
    bad_input True
    """

    code = "error"


class InputError(DemurError, ValueError):
    """Some rows or labels cannot be used."""

    code = "bad_input"


class CellTypeError(InputError, TypeError):
    """A cell is not a number, text, a date or a missing value."""


class LimitError(InputError):
    """The input is larger than a stated limit."""

    code = "too_large"


class OptionError(DemurError, ValueError):
    """A setting is out of range, or contradicts another."""

    code = "bad_option"


class ModelFileError(DemurError, ValueError):
    """A file does not hold a sound model."""

    code = "bad_model_file"


class MismatchError(DemurError, ValueError):
    """An ensemble does not fit the model that it is to join."""

    code = "mismatch"


class CertificateError(DemurError, ValueError):
    """The rows do not support the error rate that was asked for."""

    code = "not_certified"


class MissingExtraError(DemurError, ImportError):
    """A `feature` needs the optional dependencies of an `extra`, which are not installed."""

    code = "missing_extra"

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra: run pip install '.[{extra}]' in demur's folder."
        )


class DependenceWarning(UserWarning):
    """Warns that `fit` found rows that are tied together, and says how it took them.

    Visits of one patient, or days of one series, resemble each other more than new rows will. The
    model is still trained, and its figures allow for the ties. To say yourself what ties the rows,
    pass `groups` or `time`. If new rows will be as closely tied to the training rows as those are
    to each other, pass `independent=True`.

    Examples
    --------
    >>> import warnings
    >>> import numpy as np
    >>> import pandas as pd
    >>> from demur import DependenceWarning, EnsembleClassifier
    >>> rng = np.random.default_rng(0)
    >>> patient = np.repeat(np.arange(50), 4)
    >>> visits = pd.DataFrame({"patient": patient, "pulse": rng.normal(70, 10, 200)})
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always")
    ...     _ = EnsembleClassifier(solver="ridge", random_state=0).fit(visits, patient % 2)
    >>> any(warning.category is DependenceWarning for warning in caught)
    True
    """
