"""The form into which the trees of every boosting library are read."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from demur.core.arrays import Floats
from demur.core.errors import OptionError

# A link turns margins into an answer.
Link = Literal["identity", "logistic", "softmax", "exp", "softplus", "signed_square"]
Leaf = dict[int, float]  # what it adds to the margins, by the position of the output


class Split(NamedTuple):
    """A node that sends a row left or right by its cell in the column `feature`.

    If `test` is a number, the row goes left if its cell is at most that. If it is a set of codes of
    categories, the row goes left if its cell is among them.
    """

    feature: int
    test: float | frozenset[int]
    missing_goes_left: bool
    left: "Split | Leaf"
    right: "Split | Leaf"


Tree = Split | Leaf


@dataclass(frozen=True)
class Booster:
    """Boosted trees. A row's *margins* are `base_margins` plus the leaves that the row reaches."""

    trees: list[Tree]
    base_margins: Floats  # one for each output; two classes may share a single output
    link: Link
    objective: str  # as its library calls it
    rounds_to_float32: bool  # whether the library rounds cells before it compares them
    missing_values: tuple[float, ...] = ()  # numbers that count as missing, beside NaN
    # By the position of a data frame's column, its categories in the order of their codes.
    categories: dict[int, list[Any]] = field(default_factory=dict)
    defines_unknown: bool = True  # whether the library says what an unknown category means


# By library, its name and the objectives that give probabilities.
_LIBRARIES = {
    "xgboost": ("XGBoost", "'binary:logistic' or 'multi:softprob'"),
    "lightgbm": ("LightGBM", "'binary' or 'multiclass'"),
    "catboost": ("CatBoost", "'Logloss' or 'MultiClass'"),
}


def no_probabilities(library: str, objective: str) -> OptionError:
    """Return the error for a classifier whose objective gives scores of another kind."""
    library_name, suitable = _LIBRARIES[library]
    named = "a custom objective" if objective == "custom" else f"the objective {objective!r}"
    return OptionError(
        f"With {named}, {library_name} gives no probabilities that sum to 1, and demur rejects "
        f"rows by those. Train it with {suitable}."
    )


def frame_categories(X: Any) -> dict[int, list[Any]]:
    """Return the categories of a pandas frame's categorical columns, by the column's position.

    The result is empty for anything that is not such a frame.
    """
    return {
        position: list(dtype.categories)
        for position, dtype in enumerate(getattr(X, "dtypes", ()))
        if hasattr(dtype, "ordered")  # knows a CategoricalDtype without importing pandas
    }
