"""What every kind of ensemble is, and how a model asks one for its answers.

An `Ensemble` is a stored record. To run it, a model's `Host` makes a `Stage` of it, and the stage
writes each row's means and variance into a `Batch`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, final

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.embeddings import Embed
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.validation import check_name
from demur.core.datasets.provenance import Provenance
from demur.core.ensembles.embeddings import Embeddings
from demur.core.errors import OptionError
from demur.core.records import F64, Record, require
from demur.core.tasks import Target

COMMITTEE = "committee"  # the name of the weighted sum of a model's trained ensembles
BLEND = "blend"  # the winner's name when several ensembles answer a row together
MOST_KNOTS = 12  # of an interval's shape; all are padded to this, so that they fit in one array

# A model's ensembles by their digests, which is how a committee refers to its parts.
Parts = Mapping[str, "Ensemble"]

# Asks another server. It takes a remote ensemble, the model's schema and rows in that schema. It
# returns means [rows, outputs] in the ensemble's own class order, and variances [rows], or None if
# the server did not answer. A row that was not answered is NaN. A row that the server answered and
# rejected has finite means and a NaN variance.
AskRemote = Callable[[Any, Schema, Rows], tuple[Floats, Floats] | None]


@final
@dataclass(frozen=True, eq=False)
class Profile(Record):
    """How an ensemble behaves on rows that it was not trained on.

    For regression, the 90% interval runs from value + `low` * scale to value + `high` * scale,
    where scale is sqrt(variance + `variance_offset`). Where `low` and `high` depend on the
    predicted value, `reach` gives them at some values, the knots.
    """

    conf: F64  # evenly spaced quantiles of CONF; empty if the ensemble has met no such rows
    error: float | None = None
    low: float = 0.0
    high: float = 0.0
    variance_offset: float = 0.0  # 0 if no residuals were measured
    reach: F64 | None = None  # [3, knots]: the values, the low at each, and the high at each

    @classmethod
    def unknown(cls) -> "Profile":
        """Return the profile of an ensemble that has not been measured on any rows."""
        return cls(np.empty(0))

    def check(self) -> None:
        """Refuse a profile from a file that no measurement could have made."""
        require(self.conf.ndim == 1 and (np.diff(self.conf) >= 0).all(), "CONF quantiles must rise")
        is_non_negative = (self.conf >= 0).all() and self.variance_offset >= 0
        require(is_non_negative, "variances cannot be negative")
        if self.reach is not None:
            has_shape = self.reach.shape in [(3, knots) for knots in range(1, MOST_KNOTS + 1)]
            knots_rise = has_shape and (np.diff(self.reach[0]) >= 0).all()
            require(knots_rise, "an interval's knots must rise")

    @property
    def interval(self) -> Floats:
        """The shape of the 90% interval, as [4, MOST_KNOTS]: values, lows, highs and the offset.

        The last knot is repeated to fill the array. If no residuals were measured, the lows and
        highs are NaN, since any width would be made up.
        """
        if self.reach is not None:
            reach = self.reach
        elif self.variance_offset:
            reach = np.array([[0.0], [self.low], [self.high]])
        else:
            reach = np.array([[0.0], [np.nan], [np.nan]])
        padded = np.pad(reach, ((0, 0), (0, MOST_KNOTS - reach.shape[1])), mode="edge")
        return np.vstack([padded, np.full(MOST_KNOTS, self.variance_offset)])


@dataclass(frozen=True, eq=False)
class Ensemble(Record):
    """The base of everything that gives a row probabilities, or a value, and a variance.

    `schema` and `target` are the ensemble's own. A model that it joins may have more columns, or
    the same classes in another order. The methods' defaults suit a foreign ensemble, whose cost
    and members are not known.
    """

    schema: Schema
    target: Target
    profile: Profile
    provenance: Provenance | None = field(default=None, kw_only=True)

    foreign: ClassVar[bool] = False  # whether it was trained elsewhere, on rows demur cannot know
    remote: ClassVar[bool] = False  # whether another server computes its answers

    def check(self) -> None:
        """Refuse an ensemble from a file that training or importing could not have made."""
        require(type(self) is not Ensemble, "an ensemble must be of a known kind")
        self.schema.check()
        self.target.check()
        self.profile.check()
        if self.provenance:
            columns = set(range(len(self.schema.names)))
            require(set(self.provenance.constant) <= columns, "bad provenance")

    @property
    def kind(self) -> str:
        """What users see as its kind: "trained", "committee", "onnx" or "remote"."""
        return type(self).__name__.lower()

    @property
    def part_digests(self) -> tuple[str, ...]:
        """The digests of the other ensembles that this one is made of."""
        return ()

    def embeddings(self, parts: Parts) -> list[Embeddings]:
        """Return the views through which it, or any of its parts, needs an encoder."""
        return [view for digest in self.part_digests for view in parts[digest].embeddings(parts)]

    def check_parts(self, parts: Parts) -> None:
        """Refuse a model whose `parts` lack an ensemble that this one is made of."""
        require(parts.keys() >= set(self.part_digests), "a part is missing")

    def stage(self, host: "Host", rank: int) -> "Stage":
        """Make the stage that scores rows for this ensemble, at that rank of the host's model."""
        raise NotImplementedError

    def cost(self, parts: Parts) -> float:
        """Estimate how long a row takes, in multiply-adds. An unknown cost is infinite."""
        return np.inf

    def member_count(self, parts: Parts) -> int:
        """Return the number of members, or 0 if it is not known."""
        return 0

    def has_spread(self, parts: Parts) -> bool:
        """Say whether its CONF is known to differ from row to row."""
        return self.member_count(parts) > 1

    def describe(self, names: dict[str, str]) -> dict[str, Any]:
        """Return the JSON fields that are particular to this kind of ensemble.

        `names` maps the digest of each of the model's ensembles to its name.
        """
        return {}


class Batch(NamedTuple):
    """Some rows, and the arrays in which the stages leave their answers to them.

    The answers are in the model's class order and units. The ensembles stand in rank order.
    """

    rows: Rows
    means: Floats  # [rows, ensembles, outputs]
    variance: Floats  # [rows, ensembles]
    votes: Floats  # float32 [rows, `Host.votes_width`]: members' votes, left for a later stage
    # For each view whose output is shared: the positions of the rows that it has read, and that
    # output. It starts empty, and `Source.read_once` fills it.
    view_outputs: dict[object, tuple[Ints, Floats]]
    ask: AskRemote | None = None
    embed: Embed | None = None  # if the model has an encoder


class Stage(ABC):
    """Computes the answers of one ensemble of a model, or of several at once."""

    @abstractmethod
    def score(self, batch: Batch, positions: Ints, /) -> None:
        """Write the means and variances of the batch's rows at `positions`, which must rise."""


class Host:
    """The model as its ensembles see it, while their stages are made one after another.

    It lets stages share work. A committee's stage can `claim` the ranks of its parts, so that they
    need no stages. A part whose stage comes first can `reserve` room for its votes, so that the
    committee need not compute them again.
    """

    def __init__(
        self, schema: Schema, target: Target, ranked: Mapping[int, Ensemble], parts: Parts
    ) -> None:
        """Take the model's schema and target, and its ensembles both by rank and by digest."""
        self.schema = schema
        self.target = target
        self.parts = parts
        self.waiting = dict(ranked)  # by rank, the ensembles that no stage answers for yet
        self.vote_offsets: dict[str, int] = {}  # by digest, where a part starts in `Batch.votes`
        self.votes_width = 0  # the number of columns that `Batch.votes` needs

    def stage(self, rank: int) -> Stage:
        """Make the stage of the ensemble at that rank, which then stops waiting."""
        return self.waiting.pop(rank).stage(self, rank)

    def claim(self, digest: str) -> list[int]:
        """Return the ranks at which that ensemble waits. The caller's stage must answer there."""
        ranks = [rank for rank, ensemble in self.waiting.items() if ensemble.digest == digest]
        for rank in ranks:
            del self.waiting[rank]
        return ranks

    def will_need(self, digest: str) -> bool:
        """Say whether that ensemble is a part of one whose stage is still to be made."""
        return any(digest in ensemble.part_digests for ensemble in self.waiting.values())

    def reserve(self, digest: str, width: int) -> int:
        """Set aside `width` columns of `Batch.votes` for that ensemble, and return the first."""
        offset = self.votes_width
        self.vote_offsets[digest] = offset
        self.votes_width += width
        return offset


def score_alone(ensemble: Ensemble, schema: Schema) -> Callable[[Rows], tuple[Floats, Floats]]:
    """Return a function that runs an ensemble outside any model, on rows in `schema`.

    The function returns the means [rows, outputs] and the variances [rows].
    """
    stage = Host(schema, ensemble.target, ranked={0: ensemble}, parts={}).stage(0)

    def answer(rows: Rows) -> tuple[Floats, Floats]:
        """Score all the rows, as a model with this one ensemble would."""
        count = len(rows)
        means = np.empty((count, 1, ensemble.target.outputs))
        variance = np.empty((count, 1))
        no_votes = np.empty((count, 0), np.float32)
        stage.score(Batch(rows, means, variance, no_votes, {}), np.arange(count))
        return means[:, 0], variance[:, 0]

    return answer


def check_ensemble_name(name: object) -> None:
    """Refuse a name that a user cannot give an ensemble, because it is malformed or reserved."""
    check_name(name, "an ensemble")
    if name in (COMMITTEE, BLEND):
        raise OptionError(f"{name!r} cannot name an ensemble: it is reserved. Choose another name.")
