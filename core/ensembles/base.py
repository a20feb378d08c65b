"""What every kind of ensemble is. It gives a row probabilities, or a value, and a variance."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, final

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.validation import check_name
from demur.core.datasets.provenance import Provenance
from demur.core.errors import OptionError
from demur.core.records import F64, Record, require
from demur.core.tasks import Target

COMMITTEE, BLEND = "committee", "blend"
MOST_KNOTS = 12

Parts = Mapping[str, "Ensemble"]  # by content hash
# Given a remote ensemble, the model's schema and rows in it: means [rows, outputs] in the
# ensemble's own class order, and variances. None, or NaN in a row, if it did not answer; a NaN
# variance beside finite means if it answered and rejected the row itself.
AskRemote = Callable[[Any, Schema, Rows], tuple[Floats, Floats] | None]


@final
@dataclass(frozen=True, eq=False)
class Profile(Record):
    """How an ensemble behaves on rows that it was not trained on."""

    conf: F64  # evenly spaced quantiles; empty if it has met no such rows
    error: float | None = None
    # Regression: the 90% interval is value + (low, high) x sqrt(variance + variance_offset).
    low: float = 0.0
    high: float = 0.0
    variance_offset: float = 0.0
    # [3, knots]: values, and the low and high at each, where those follow the value.
    reach: F64 | None = None

    @classmethod
    def unknown(cls) -> "Profile":
        return cls(np.empty(0))

    @property
    def interval(self) -> Floats:
        """[4, MOST_KNOTS]: `reach` and the offset. NaN without residuals: no width is honest."""
        flat = (
            [[0.0], [self.low], [self.high]]
            if self.variance_offset
            else [[0.0], [np.nan], [np.nan]]
        )
        reach = np.array(flat) if self.reach is None else self.reach
        reach = np.pad(reach, ((0, 0), (0, MOST_KNOTS - reach.shape[1])), mode="edge")
        return np.vstack([reach, np.full(MOST_KNOTS, self.variance_offset)])


@dataclass(frozen=True, eq=False)
class Ensemble(Record):
    schema: Schema
    target: Target
    profile: Profile
    provenance: Provenance | None = field(default=None, kw_only=True)

    foreign: ClassVar[bool] = False  # trained elsewhere, on rows that demur cannot know
    remote: ClassVar[bool] = False

    def check(self) -> None:
        require(type(self) is not Ensemble, "an ensemble must be of a known kind")
        self.schema.check()
        self.target.check()
        conf = self.profile.conf
        require(conf.ndim == 1 and (np.diff(conf) >= 0).all(), "CONF quantiles must rise")
        require(
            (conf >= 0).all() and self.profile.variance_offset >= 0, "variances cannot be negative"
        )
        if (reach := self.profile.reach) is not None:
            fits = reach.shape in [(3, knots) for knots in range(1, MOST_KNOTS + 1)]
            require(fits and (np.diff(reach[0]) >= 0).all(), "an interval's knots must rise")
        constant = self.provenance.constant if self.provenance else ()
        require(set(constant) <= set(range(len(self.schema.names))), "bad provenance")

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def part_digests(self) -> tuple[str, ...]:
        """Of the other ensembles that it is made of."""
        return ()

    def check_parts(self, parts: Parts) -> None:
        require(parts.keys() >= set(self.part_digests), "a part is missing")

    def stage(self, host: "Host", rank: int) -> "Stage":
        """What scores rows for it, at that rank of a model."""
        raise NotImplementedError

    def cost(self, parts: Parts) -> float:
        """About how long a row takes, in multiply-adds. Of a foreign one that is not known."""
        return np.inf

    def member_count(self, parts: Parts) -> int:
        """0 for a foreign one."""
        return 0

    def has_spread(self, parts: Parts) -> bool:
        """Whether its CONF can differ from row to row. Of a remote one that is not known."""
        return self.member_count(parts) > 1

    def describe(self, names: dict[str, str]) -> dict[str, Any]:
        """What is particular to its kind. `names` are those of the model's ensembles, by hash."""
        return {}


class Batch(NamedTuple):
    """Some rows, and room for what the stages say, in the model's class order and units."""

    rows: Rows
    means: Floats  # [rows, ensembles, outputs]
    variance: Floats  # [rows, ensembles]
    votes: Floats  # float32 [rows, `Host.kept_width`]
    read: dict[object, tuple[Ints, Floats]]  # by view: the rows that it has read, and the result
    ask: AskRemote | None = None


class Stage(ABC):
    @abstractmethod
    def score(self, batch: Batch, which: Ints) -> None:
        """Fill in the answers to those of the rows, whose positions rise."""


class Host:
    """The model as its ensembles see it, while their stages are made one after another."""

    def __init__(
        self, schema: Schema, target: Target, ranked: Mapping[int, Ensemble], parts: Parts
    ) -> None:
        self.schema, self.target, self.parts = schema, target, parts
        self.waiting = dict(ranked)  # that no stage answers for yet
        self.kept: dict[str, int] = {}  # where an earlier stage leaves a part's votes
        self.kept_width = 0

    def stage(self, rank: int) -> Stage:
        return self.waiting.pop(rank).stage(self, rank)

    def claim(self, digest: str) -> list[int]:
        """The ranks at which that ensemble waits. The caller answers for them."""
        ranks = [rank for rank, ensemble in self.waiting.items() if ensemble.digest == digest]
        for rank in ranks:
            del self.waiting[rank]
        return ranks

    def will_need(self, digest: str) -> bool:
        return any(digest in ensemble.part_digests for ensemble in self.waiting.values())

    def reserve(self, digest: str, width: int) -> int:
        self.kept[digest], self.kept_width = self.kept_width, self.kept_width + width
        return self.kept[digest]


def score_alone(ensemble: Ensemble, schema: Schema) -> Callable[[Rows], tuple[Floats, Floats]]:
    """Gives its means and variances for rows in `schema`, outside any model."""
    stage = Host(schema, ensemble.target, {0: ensemble}, {}).stage(0)

    def answer(rows: Rows) -> tuple[Floats, Floats]:
        count = len(rows)
        means, variance = np.empty((count, 1, ensemble.target.outputs)), np.empty((count, 1))
        stage.score(
            Batch(rows, means, variance, np.empty((count, 0), np.float32), {}), np.arange(count)
        )
        return means[:, 0], variance[:, 0]

    return answer


def check_ensemble_name(name: object) -> None:
    check_name(name, "an ensemble")
    if name in (COMMITTEE, BLEND):
        raise OptionError(f"{name!r} cannot name an ensemble: it is reserved. Choose another name.")
