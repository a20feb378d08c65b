"""Cases: the rows, or the groups, that a rule is measured or set on."""

from dataclasses import dataclass

from demur.core.arrays import Array, Floats
from demur.core.deciding.answers import Answers
from demur.core.ranges import Clusters


@dataclass(frozen=True)
class Cases:
    """The ensembles' answers to some rows or groups, their outcomes if known, and their ties."""

    answers: Answers
    y: Array | None
    clusters: Clusters
    weights: Floats | None = None  # if the cases do not all count alike

    def __len__(self) -> int:
        return len(self.answers.unfamiliar)

    def take(self, cases: Array) -> "Cases":
        """Return some of the cases, with their clusters numbered afresh."""
        clusters = self.clusters.take(cases)
        return Cases(
            self.answers.take(cases),
            None if self.y is None else self.y[cases],
            Clusters.of(clusters.groups, clusters.periods),
            None if self.weights is None else self.weights[cases],
        )
