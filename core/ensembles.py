"""The kinds of ensemble. Each gives, per row, probabilities (or a value) and a variance."""

from dataclasses import dataclass
from typing import Literal, final

import numpy as np

from demur.core.data.schema import Schema
from demur.core.data.target import Target
from demur.core.records import F64, U8, Record, require
from demur.core.representations.views import View
from demur.core.steps import Step, check_steps

COMMITTEE, BLEND = "committee", "blend"
MAX_NETWORKS = 10_000

Link = Literal["identity", "softmax", "proportion", "logistic"]
Setting = str | bool | int | float | None


@final
@dataclass(frozen=True, eq=False)
class Profile(Record):
    """How an ensemble behaves on rows that it was not trained on."""

    conf: F64  # evenly spaced quantiles; empty if it has met no such rows
    error: float | None = None
    # Regression: the 90% interval is value + (low, high) x sqrt(variance + cushion).
    low: float = 0.0
    high: float = 0.0
    cushion: float = 0.0

    @classmethod
    def unknown(cls) -> "Profile":
        return cls(np.empty(0))


@dataclass(frozen=True, eq=False)
class Ensemble(Record):
    schema: Schema
    target: Target
    profile: Profile

    def check(self) -> None:
        require(type(self) is not Ensemble, "an ensemble must be of a known kind")
        self.schema.check()
        self.target.check()
        conf = self.profile.conf
        require(conf.ndim == 1 and (np.diff(conf) >= 0).all(), "CONF quantiles must rise")
        require((conf >= 0).all() and self.profile.cushion >= 0, "variances cannot be negative")

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()


@final
@dataclass(frozen=True, eq=False)
class Member(Record):
    """What was fitted on one replica: its own steps, then one chain for each restart."""

    steps: tuple[Step, ...]
    restarts: tuple[tuple[Step, ...], ...]


@final
@dataclass(frozen=True, eq=False)
class Trained(Ensemble):
    """Cells pass through `view`, the shared `steps`, each member, and `link`."""

    view: View | None
    steps: tuple[Step, ...]
    members: tuple[Member, ...]
    link: Link
    sharpness: float  # multiplies the scores before the link
    settings: dict[str, Setting]

    @property
    def columns(self) -> int:
        count = len(self.schema.names)
        return count if self.view is None else self.view.width(count)

    def check(self) -> None:
        super().check()
        counts = {len(member.restarts) for member in self.members}
        require(len(counts) == 1, "members must have equally many restarts")
        require(0 < len(self.members) * counts.pop() <= MAX_NETWORKS, "bad member count")
        require((self.link == "identity") == self.target.regression, "the link must suit the task")
        require(0 < self.sharpness < 1e6, "sharpness must be positive")
        if self.view is not None:
            self.view.check(len(self.schema.names))
        shared = check_steps(self.steps, 0, self.columns)
        for member in self.members:
            own = check_steps(member.steps, shared, self.columns)
            for chain in member.restarts:
                outputs = check_steps(chain, own, self.columns)
                require(outputs == self.target.outputs, "a member needs one output per class")


@final
@dataclass(frozen=True, eq=False)
class Committee(Ensemble):
    """Member b is the weighted sum of member b of each part. Parts go by content hash."""

    weights: dict[str, float]

    def check(self) -> None:
        super().check()
        weights = list(self.weights.values())
        require(weights and min(weights) >= 0, "a committee needs weights of 0 or more")
        require(abs(sum(weights) - 1) < 1e-6, "a committee's weights must sum to 1")


@final
@dataclass(frozen=True, eq=False)
class Onnx(Ensemble):
    """Each graph is a member, or holds several along an axis of its output."""

    graphs: tuple[U8, ...]

    def check(self) -> None:
        super().check()
        require(0 < len(self.graphs) <= MAX_NETWORKS, "an ONNX ensemble needs graphs")


@final
@dataclass(frozen=True, eq=False)
class Remote(Ensemble):
    """Another server. `key_env` names the variable that holds its key; the key is never stored."""

    url: str
    model: str
    protocol: Literal["demur", "oip"]
    timeout: float
    key_env: str | None = None
    output: str | None = None  # the tensor of probabilities, for `oip`
    layout: Literal["columns", "matrix"] = "columns"

    def check(self) -> None:
        super().check()
        require(0 < self.timeout <= 60, "a remote ensemble's timeout must be within 60 seconds")
