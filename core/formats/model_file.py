"""Read a `.demur` file."""

import os
from pathlib import Path

# A file may name any kind of ensemble or view, and a class is known once its module is imported.
import demur.core.ensembles.onnx.ensemble
import demur.core.ensembles.remote
import demur.core.ensembles.trained
import demur.core.formats.responses
import demur.core.free_text.lexicons  # noqa: F401
from demur.core.errors import MismatchError, ModelFileError, OptionError
from demur.core.formats.earlier import EarlierModel
from demur.core.model import Model
from demur.core.records import Record, from_bytes, require


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model from a `.demur` file of this release or an earlier one.

    The file holds arrays and JSON, and nothing in it is ever executed.

    Parameters
    ----------
    path : str or path
        A file that `Model.save` or `demur train` wrote.

    Returns
    -------
    Model

    Raises
    ------
    ModelFileError
        If the file is damaged, is no model, or has a newer format.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from demur import EnsembleClassifier, load
    >>> X, y = load_iris(return_X_y=True)
    >>> EnsembleClassifier(random_state=0).fit(X, y).save("iris.demur")
    >>> load("iris.demur").predict(X[:2]).tolist()
    [0, 0]
    """
    try:
        return read_model(Path(path).read_bytes())
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from error


def read_model(data: bytes) -> Model:
    """Return the checked model in a file's bytes. Its digest is the file's checksum."""
    stored = from_bytes(data, Record)
    try:
        return checked_model(stored).stored_under(stored.digest)
    except (OptionError, MismatchError) as error:
        raise ModelFileError(f"The model is damaged: {error}") from error


def checked_model(stored: Record) -> Model:
    """Return a stored model after checking it, converted if it has an earlier format."""
    if isinstance(stored, EarlierModel):
        return stored.converted()
    require(isinstance(stored, Model), "expected a Model")
    assert isinstance(stored, Model)
    stored.check()
    return stored
