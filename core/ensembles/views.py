"""What a view is: a function of a whole row that NumPy computes before an ensemble's steps.

Views do what the steps' kernels cannot, such as taking a spectrum or reading free text. Those of
signals are in `signal_views`, `channels` and `convolutions`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.kinds.free_text import Texts
from demur.core.records import Record

# Takes a column and the positions of some rows, and returns the text that was sent in those cells.
TextOf = Callable[[int, Ints], Texts]


class View(Record, ABC):
    """Turns rows of `columns` cells into the cells that an ensemble's steps read."""

    # Whether it only appends to the cells some scores, which depend on columns of text alone.
    appends_scores_of_text: ClassVar[bool] = False

    @abstractmethod
    def check(self, columns: int, /) -> None:
        """Refuse a view from a file that does not suit rows of so many columns."""

    @abstractmethod
    def apply(self, cells: Floats, /) -> Floats:
        """Turn cells [rows, columns] into features [rows, width]. Rows do not affect each other."""

    @abstractmethod
    def cost(self, columns: int, /) -> float:
        """Estimate how long a row takes, in vectorised multiply-adds, as `Step.cost` does.

        A view whose cost is 0 is computed once for a row, and shared by the ensembles that have it.
        """

    def read(self, cells: Floats, text_of: TextOf, /) -> Floats:
        """Do as `apply` does. A view that needs the text behind some cells overrides this."""
        return self.apply(cells)

    def width(self, columns: int, /) -> int:
        """Return the number of features for a row, by trying the view on a row of zeros."""
        return int(self.apply(np.zeros((1, columns))).shape[1])
