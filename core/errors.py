"""One tree of errors. Each message says what is wrong, where, and what to do."""


class DemurError(Exception):
    """The root. `code` is what the HTTP API reports beside the message."""

    code = "error"


class InputError(DemurError, ValueError):
    """Rows or labels that cannot be used."""

    code = "bad_input"


class CellTypeError(InputError, TypeError):
    """A cell that is neither a number, text, a date nor a gap."""


class LimitError(InputError):
    """Input past a stated limit."""

    code = "too_large"


class OptionError(DemurError, ValueError):
    """A setting that is out of range, or that contradicts another."""

    code = "bad_option"


class ModelFileError(DemurError, ValueError):
    """Bytes that are not a sound model."""

    code = "bad_model_file"


class MismatchError(DemurError, ValueError):
    """An ensemble that does not fit the model it is to join."""

    code = "mismatch"


class CertificateError(DemurError, ValueError):
    """The rows do not support the error rate that was asked for."""

    code = "not_certified"


class DependenceWarning(UserWarning):
    """`fit` found that rows are tied together, and says how it took them."""


class MissingExtraError(DemurError, ImportError):
    """A feature whose optional dependencies are not installed."""

    code = "missing_extra"

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra: run pip install '.[{extra}]' in demur's folder."
        )
