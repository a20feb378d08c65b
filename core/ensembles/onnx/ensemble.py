"""An ensemble of ONNX graphs. The runtime is imported only when one is run."""

from dataclasses import dataclass, field
from typing import ClassVar, final

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.base import Batch, Ensemble, Host, Parts, Stage, score_alone
from demur.core.ensembles.foreign import moments
from demur.core.ensembles.trained import MAX_NETWORKS, Trained
from demur.core.records import U8, Record, require

MAX_GRAPHS = 256
_BLOCK = 1024  # rows whose members' votes are held in memory at once


@final
@dataclass(frozen=True, eq=False)
class Graph(Record):
    """An ONNX graph with one output, and how it is wired to its ensemble's columns and classes."""

    content: U8
    inputs: dict[str, tuple[str, ...]]  # the columns that each input takes, in its order
    places: tuple[int, ...]  # where each of the ensemble's classes stands in the output
    missing: str = ""  # for a text input


@final
@dataclass(frozen=True, eq=False)
class Onnx(Ensemble):
    """Each graph is a member, or holds several along an axis of its output."""

    graphs: tuple[Graph, ...]
    weights: tuple[float, ...] = ()  # of the members; empty if they are equal
    # Predicts the size of a lone regressor's error, which then stands in for its members' spread.
    error_model: Trained | None = field(default=None, kw_only=True)

    foreign: ClassVar[bool] = True

    def check(self) -> None:
        super().check()
        require(0 < len(self.graphs) <= MAX_GRAPHS, f"an ensemble holds 1 to {MAX_GRAPHS} graphs")
        require(all(0 < weight < 1e100 for weight in self.weights), "weights must be positive")
        if self.error_model:
            self.error_model.check()
            regression = self.target.regression and self.error_model.target.regression
            require(regression, "an error model is for regression")
            self.schema.locate(self.error_model.schema)
        for graph in self.graphs:
            read = {name for columns in graph.inputs.values() for name in columns}
            require(read and read <= set(self.schema.names), "a graph must read known columns")
            outputs = list(range(self.target.outputs))
            require(sorted(graph.places) == outputs, "a graph needs one output per class")

    def stage(self, host: Host, rank: int) -> Stage:
        return _Graphs(self, host, rank)

    def has_spread(self, parts: Parts) -> bool:
        return self.error_model is not None or Voters(self, self.schema).members > 1


class Voters:
    """Gives [rows, members, outputs] as the graphs said it, with NaN where one failed."""

    def __init__(self, ensemble: Onnx, schema: Schema) -> None:
        from demur.core.ensembles.onnx.runtime import Session

        self._sessions = [Session(graph, ensemble, schema) for graph in ensemble.graphs]
        self.members = sum(session.members for session in self._sessions)
        require(self.members <= MAX_NETWORKS, f"an ensemble holds at most {MAX_NETWORKS} members")
        require(len(ensemble.weights) in (0, self.members), "each member needs one weight")

    def __call__(self, rows: Rows) -> Floats:
        return np.concatenate([session(rows) for session in self._sessions], axis=1)


class _Graphs(Stage):
    def __init__(self, ensemble: Onnx, host: Host, rank: int) -> None:
        self._voters, self._weights = Voters(ensemble, host.schema), ensemble.weights
        self._rank, self._order = rank, host.target.locate(ensemble.target)
        self._sizes = ensemble.error_model and score_alone(ensemble.error_model, host.schema)

    def score(self, batch: Batch, which: Ints) -> None:
        for part in (which[at : at + _BLOCK] for at in range(0, len(which), _BLOCK)):
            rows = batch.rows[part]
            means, variance = moments(self._voters(rows), self._weights)
            if self._sizes:
                variance += np.square(self._sizes(rows)[0][:, 0])
            batch.means[part, self._rank] = means[:, self._order]
            batch.variance[part, self._rank] = variance
