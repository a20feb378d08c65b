"""The result of comparing two versions on given rows, which the client works out itself."""

from pydantic import Field

from demur.app.schemas.base import Cell, ReplyModel
from demur.app.schemas.monitor import Comparison
from demur.app.schemas.predictions import Prediction


class Difference(ReplyModel):
    """A row on which two versions disagree, or which only one of them rejects."""

    row: int = Field(description="The row's number, from 1.")
    kind: str = Field(description="How they differ, as a key of the comparison's `counts`.")
    truth: Cell = Field(description="The row's label, if labels were given.")
    first: Prediction = Field(description="The first version's decision.")
    second: Prediction = Field(description="The second version's decision.")


class RowComparison(Comparison):
    """Two versions' decisions on given rows, with every row on which they differ."""

    differences: list[Difference] = Field(description="In the order of the rows.")
