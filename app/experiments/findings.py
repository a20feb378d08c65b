"""What an experiment hands back."""

import math
from typing import NamedTuple

from matplotlib.figure import Figure


class Findings(NamedTuple):
    """The results of an experiment: some sentences, one table and some plots."""

    notes: list[str]
    header: list[str]  # of the table, starting with the column of row names
    table: dict[str, list[float]]  # by row name, with NaN where nothing was measured
    figures: dict[str, Figure]  # by file name, without its ending

    def lines(self) -> list[list[str]]:
        """Return the table as rows of text, header first, with "-" in place of NaN."""
        rows = [self.header]
        for name, values in self.table.items():
            rows.append([name, *("-" if math.isnan(value) else f"{value:.3f}" for value in values)])
        return rows
