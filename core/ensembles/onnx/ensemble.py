"""An ensemble of ONNX graphs. ONNX Runtime is imported only when one is run."""

from dataclasses import dataclass, field
from typing import ClassVar, final

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.base import Batch, Ensemble, Host, Parts, Stage, score_alone
from demur.core.ensembles.foreign import mean_and_variance
from demur.core.ensembles.trained import MAX_NETWORKS, Trained
from demur.core.records import U8, Record, require
from demur.core.tasks import Regression

MAX_GRAPHS = 256  # each one takes a session of the runtime, and a call for every batch
_LARGEST_WEIGHT = 1e100  # the sum of such weights is still finite
_BLOCK_ROWS = 1024  # bounds the memory that the members' votes take at once


@final
@dataclass(frozen=True, eq=False)
class Graph(Record):
    """An ONNX graph with one output, and how it is wired to its ensemble's columns and classes."""

    content: U8  # the bytes of the ONNX file
    inputs: dict[str, tuple[str, ...]]  # the columns that each input takes, in its order
    places: tuple[int, ...]  # where each of the ensemble's classes stands in the output
    missing: str = ""  # what a text input is given for a missing value
    # The columns that it is given in lower case, since ONNX lowers some letters unlike Python.
    lower_cased: tuple[str, ...] = ()


@final
@dataclass(frozen=True, eq=False)
class Onnx(Ensemble):
    """An ensemble of graphs. Each is one member, or holds several along an axis of its output."""

    graphs: tuple[Graph, ...]
    weights: tuple[float, ...] = ()  # of the members; empty if they are equal
    # Predicts the size of a lone regressor's error, which then stands in for its members' spread.
    error_model: Trained | None = field(default=None, kw_only=True)

    foreign: ClassVar[bool] = True

    def check(self) -> None:
        """Refuse wiring that does not fit the ensemble's columns and classes. No graph is run."""
        super().check()
        require(0 < len(self.graphs) <= MAX_GRAPHS, f"an ensemble holds 1 to {MAX_GRAPHS} graphs")
        are_positive = all(0 < weight < _LARGEST_WEIGHT for weight in self.weights)
        require(are_positive, "weights must be positive")
        if self.error_model is not None:
            self.error_model.check()
            for target in (self.target, self.error_model.target):
                require(isinstance(target, Regression), "an error model is for regression")
            self.schema.locate(self.error_model.schema)  # raises if it reads other columns
        outputs = list(range(self.target.outputs))
        for graph in self.graphs:
            columns = {name for names in graph.inputs.values() for name in names}
            are_known = columns <= set(self.schema.names)
            require(columns and are_known, "a graph must read known columns")
            require(sorted(graph.places) == outputs, "a graph needs one output per class")

    def stage(self, host: Host, rank: int) -> Stage:
        """Load the graphs, and return the stage that runs them at this rank of a model."""
        return _OnnxStage(self, host, rank)

    def has_spread(self, parts: Parts) -> bool:
        """Say whether it has several members or an error model, to give each row a variance."""
        return self.error_model is not None or Voters(self, self.schema).members > 1


class Voters:
    """All the members of an ONNX ensemble, loaded and ready to vote. `members` is their number."""

    def __init__(self, ensemble: Onnx, schema: Schema) -> None:
        """Load the ensemble's graphs, for rows that are encoded in `schema`."""
        from demur.core.ensembles.onnx.runtime import Session

        self._sessions = [Session(graph, ensemble, schema) for graph in ensemble.graphs]
        self.members = sum(session.members for session in self._sessions)
        require(self.members <= MAX_NETWORKS, f"an ensemble holds at most {MAX_NETWORKS} members")
        require(len(ensemble.weights) in (0, self.members), "each member needs one weight")

    def __call__(self, rows: Rows) -> Floats:
        """Return the unchecked votes [rows, members, outputs], with NaN where a graph failed."""
        return np.concatenate([session(rows) for session in self._sessions], axis=1)


class _OnnxStage(Stage):
    """The stage that scores rows by running an ensemble's graphs."""

    def __init__(self, ensemble: Onnx, host: Host, rank: int) -> None:
        """Load the graphs and any error model, for the columns and classes of the model `host`."""
        self._voters = Voters(ensemble, host.schema)
        self._weights = ensemble.weights
        self._rank = rank
        self._class_order = host.target.locate(ensemble.target)
        self._predict_errors = None
        if ensemble.error_model is not None:
            self._predict_errors = score_alone(ensemble.error_model, host.schema)

    def score(self, batch: Batch, positions: Ints) -> None:
        """Write the means and the variance of the rows at these positions into the batch."""
        for start in range(0, len(positions), _BLOCK_ROWS):
            block = positions[start : start + _BLOCK_ROWS]
            rows = batch.rows[block]
            means, variance = mean_and_variance(self._voters(rows), self._weights)
            if self._predict_errors is not None:
                error_sizes, _ = self._predict_errors(rows)
                variance += np.square(error_sizes[:, 0])
            batch.means[block, self._rank] = means[:, self._class_order]
            batch.variance[block, self._rank] = variance
