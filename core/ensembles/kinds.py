"""The kinds of ensemble. Each gives, per row, probabilities (or a value) and a variance."""

import re
from dataclasses import dataclass, field
from typing import ClassVar, Literal, final

import numpy as np

from demur.core.data.provenance import Provenance
from demur.core.data.schema import Schema
from demur.core.data.target import Target
from demur.core.ensembles import predictors, transforms  # noqa: F401  # a file may name any step
from demur.core.ensembles.steps import MAX_WIDTH, Step, check_steps
from demur.core.ensembles.views import View
from demur.core.errors import OptionError
from demur.core.options import check_name
from demur.core.records import F64, SINCE_2, U8, Record, require

COMMITTEE, BLEND = "committee", "blend"
MAX_NETWORKS = 10_000
MAX_GRAPHS = 256
KEY_PREFIX = "DEMUR_REMOTE_KEY_"

_ADDRESS = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/\w[\w.~-]*)*/?", re.ASCII)
_REMOTE_MODEL = re.compile(r"\w[\w.@-]{0,200}(/versions/\w[\w.-]{0,63})?", re.ASCII)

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

    @property
    def interval(self) -> tuple[float, float, float]:
        """Low, high and cushion; NaN without residuals, since no width would be honest."""
        return (self.low, self.high, self.cushion) if self.cushion else (np.nan, np.nan, 0.0)


@dataclass(frozen=True, eq=False)
class Ensemble(Record):
    schema: Schema
    target: Target
    profile: Profile
    provenance: Provenance | None = field(default=None, kw_only=True, metadata=SINCE_2)

    foreign: ClassVar[bool] = False  # trained elsewhere, on rows that demur cannot know

    def check(self) -> None:
        require(type(self) is not Ensemble, "an ensemble must be of a known kind")
        self.schema.check()
        self.target.check()
        conf = self.profile.conf
        require(conf.ndim == 1 and (np.diff(conf) >= 0).all(), "CONF quantiles must rise")
        require((conf >= 0).all() and self.profile.cushion >= 0, "variances cannot be negative")
        constant = self.provenance.constant if self.provenance else ()
        require(set(constant) <= set(range(len(self.schema.names))), "bad provenance")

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
            require(self.columns <= MAX_WIDTH, f"a view may have {MAX_WIDTH} features")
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
class Graph(Record):
    """An ONNX graph with one output, and how it is wired to its ensemble's columns and classes."""

    content: U8
    inputs: dict[str, tuple[str, ...]]  # the columns that each input takes, in its order
    places: tuple[int, ...]  # where each of the ensemble's classes stands in the output
    gap: str = ""  # what a text input is given for a missing value


@final
@dataclass(frozen=True, eq=False)
class Onnx(Ensemble):
    """Each graph is a member, or holds several along an axis of its output."""

    graphs: tuple[Graph, ...]
    weights: tuple[float, ...] = ()  # of the members; empty if they are equal
    # Predicts the size of a lone regressor's error, which then stands in for its members' spread.
    error_model: Trained | None = field(default=None, kw_only=True, metadata=SINCE_2)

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


@final
@dataclass(frozen=True, eq=False)
class Remote(Ensemble):
    """Another server. `key_env` names the variable that holds its key; the key is never stored."""

    url: str
    model: str
    protocol: Literal["demur", "oip"]
    timeout: float
    key_env: str | None = None
    # For `oip` only:
    output: str | None = None  # the tensor of probabilities, or of values
    input: str | None = None  # the name of one [rows, columns] input; None for one input a column
    columns: tuple[str, ...] = ()  # that input's, in its order; empty for the schema's
    datatype: Literal["FP32", "FP64"] = "FP64"

    foreign: ClassVar[bool] = True

    def check(self) -> None:
        super().check()
        require(set(self.columns) <= set(self.schema.names), "a remote must read known columns")
        if not _ADDRESS.fullmatch(self.url):  # not echoed, since it may hold a password
            raise OptionError(
                "url must look like https://host:port or https://host/prefix, with no user, "
                "password or query. To send a key, name its variable in key_env."
            )
        if not _REMOTE_MODEL.fullmatch(self.model):
            raise OptionError(
                f"{self.model!r} cannot name a remote model. Use a name such as credit, credit@3 "
                "or credit/versions/3."
            )
        if not 0 < self.timeout <= 60:
            raise OptionError(f"timeout must be above 0 and up to 60 seconds, not {self.timeout}.")
        if self.key_env is not None and not re.fullmatch(rf"{KEY_PREFIX}\w+", self.key_env):
            raise OptionError(
                f"key_env must be the name of a variable that starts with {KEY_PREFIX}, and not "
                "the key itself. The service sends no other variable to another server."
            )


def check_ensemble_name(name: object) -> None:
    check_name(name, "an ensemble")
    if name in (COMMITTEE, BLEND):
        raise OptionError(f"{name!r} cannot name an ensemble: it is reserved. Choose another name.")
