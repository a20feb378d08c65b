"""What an experiment hands back."""

from typing import NamedTuple

from matplotlib.figure import Figure


class Findings(NamedTuple):
    notes: list[str]
    header: list[str]
    table: dict[str, list[float]]  # NaN where there is no figure
    figures: dict[str, Figure]  # by file name, without its ending

    def lines(self) -> list[list[str]]:
        def text(value: float) -> str:
            return f"{value:.3f}" if value == value else "-"

        return [self.header, *([name, *map(text, row)] for name, row in self.table.items())]
