"""The ensembles that demur trains: members on one representation, and a committee of those."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast, final

# A file may name any view, and a class can be read only once its module has been imported.
from demur.core.ensembles import channels, convolutions, signal_views  # noqa: F401
from demur.core.ensembles.assembler import Assembler
from demur.core.ensembles.base import Ensemble, Host, Parts, Stage
from demur.core.ensembles.embeddings import Embeddings
from demur.core.ensembles.predictors import Network, fold_projection
from demur.core.ensembles.program import Source
from demur.core.ensembles.steps import MAX_WIDTH, Member, Step, check_steps, cost_and_width
from demur.core.ensembles.transforms import Affine
from demur.core.ensembles.views import View
from demur.core.records import require

MAX_NETWORKS = 10_000  # members x restarts; this bounds the work that a file can ask for
_LARGEST_INVERSE_TEMPERATURE = 1e6  # keeps the scores finite in float32
_WEIGHT_SUM_TOLERANCE = 1e-6  # leaves room for rounding
_SHOWN_DIGEST_LENGTH = 12  # characters that stand for a part that has no name

# How a member's scores become its vote. "identity" is for values, and the rest for probabilities.
Link = Literal["identity", "softmax", "proportion", "logistic"]
Setting = str | bool | int | float | None


@final
@dataclass(frozen=True, eq=False)
class Trained(Ensemble):
    """Members that were fitted on bootstrap replicas of one representation of the rows.

    A row's cells pass through `view` and the shared `steps`, and then through each of the
    `members`. Their scores are multiplied by `inverse_temperature`, and `link` makes them votes.
    """

    view: View | None
    steps: tuple[Step, ...]
    members: tuple[Member, ...]
    link: Link
    inverse_temperature: float
    settings: dict[str, Setting]  # how it was trained, which is only for people to read

    @property
    def columns(self) -> int:
        """The number of cells that the steps read: the view's outputs, or else the columns."""
        count = len(self.schema.names)
        return count if self.view is None else self.view.width(count)

    def check(self) -> None:
        """Refuse an ensemble from a file unless the kernels can run it within their arrays."""
        super().check()
        restart_counts = {len(member.restarts) for member in self.members}
        require(len(restart_counts) == 1, "members must have equally many restarts")
        require(0 < len(self.members) * restart_counts.pop() <= MAX_NETWORKS, "bad member count")
        gives_values = self.link == "identity"
        require(gives_values == (self.target.link == "identity"), "the link must suit the task")
        in_range = 0 < self.inverse_temperature < _LARGEST_INVERSE_TEMPERATURE
        require(in_range, "the temperature must be positive")
        if self.view is not None:
            self.view.check(len(self.schema.names))
            require(self.columns <= MAX_WIDTH, f"a view may have {MAX_WIDTH} features")
        self._check_chains()

    def _check_chains(self) -> None:
        """Check every step against its input, and that each chain ends in the target's outputs."""
        columns = self.columns
        # The first step reads the row's columns, and so gets no inputs from a step before it.
        shared_width = check_steps(self.steps, inputs=0, columns=columns)
        for member in self.members:
            member_width = check_steps(member.steps, shared_width, columns)
            for chain in member.restarts:
                outputs = check_steps(chain, member_width, columns)
                require(outputs == self.target.outputs, "a member needs one output per class")

    def embeddings(self, parts: Parts) -> list[Embeddings]:
        """Return its view, if that needs an encoder."""
        return [self.view] if isinstance(self.view, Embeddings) else []

    def folded(self) -> "Trained":
        """Return an ensemble that gives the same answers with less work, or else this one.

        If the last shared step is a projection and every member is one linear model, the
        projection can be multiplied into the members' coefficients.
        """
        projection = self.steps[-1]
        models = _linear_models(self.members)
        if not isinstance(projection, Affine) or models is None:
            return self
        inputs, projected = projection.weights.shape
        scores = len(models) * self.target.outputs
        weights_now = inputs * projected + projected * scores
        weights_if_folded = inputs * scores
        if weights_if_folded > weights_now:
            return self
        members = tuple(
            Member(steps=(), restarts=((model,),)) for model in fold_projection(projection, models)
        )
        return replace(self, steps=self.steps[:-1], members=members)

    def stage(self, host: Host, rank: int) -> Stage:
        """Make a program that answers for this ensemble alone."""
        assembler = Assembler(self.target.outputs, len(self.members))
        self.emit(assembler, host, [rank])
        return assembler.finish()

    def emit(self, assembler: Assembler, host: Host, ranks: list[int]) -> None:
        """Append the instructions that get the members' votes and publish them at `ranks`.

        The votes are computed once for a row, however many stages need them. The first stage keeps
        them in the batch, and the others recall them.
        """
        if self.digest in host.vote_offsets:
            assembler.recall(host.vote_offsets[self.digest])
        else:
            source = Source(host.schema, self.schema, self.view)
            assembler.vote(source, self.steps, self.members, self.link, self.inverse_temperature)
            if host.will_need(self.digest):
                assembler.keep(host.reserve(self.digest, self.target.outputs * len(self.members)))
        for rank in ranks:
            assembler.publish(rank, host.target.locate(self.target), self.target)

    def cost(self, parts: Parts) -> float:
        """Estimate how long a row takes, in multiply-adds."""
        return self._cost

    @cached_property
    def _cost(self) -> float:
        """The summed cost of the shared steps, the view, and every member with its restarts."""
        total, shared_width = cost_and_width(self.steps, 0)
        if self.view is not None:
            total += self.view.cost(len(self.schema.names))
        for member in self.members:
            member_cost, width = cost_and_width(member.steps, shared_width)
            restart_costs = [cost_and_width(chain, width)[0] for chain in member.restarts]
            total += member_cost + sum(restart_costs)
        return total

    def member_count(self, parts: Parts) -> int:
        """Return the number of members. A member's restarts count as one."""
        return len(self.members)

    def describe(self, names: dict[str, str]) -> dict[str, Any]:
        """Return the number of members and the training settings, as JSON fields."""
        return {"members": len(self.members), "settings": self.settings}


def _linear_models(members: tuple[Member, ...]) -> list[Network] | None:
    """Return each member's linear model, or None if any member is more than one linear model."""
    models = []
    for member in members:
        match member:
            case Member(steps=(), restarts=((Network(is_linear=True) as model,),)):
                models.append(model)
            case _:
                return None
    return models


@final
@dataclass(frozen=True, eq=False)
class Committee(Ensemble):
    """A weighted sum of trained ensembles, its *parts*, which have equally many members.

    The committee's member b is the weighted sum of member b of each part. So it has members whose
    variance can be measured, like any other ensemble. The parts are stored in the model, not here.
    """

    weights: dict[str, float]  # by the digest of each part

    def check(self) -> None:
        """Refuse weights that are negative or do not sum to 1."""
        super().check()
        weights = list(self.weights.values())
        require(weights and min(weights) >= 0, "a committee needs weights of 0 or more")
        sums_to_one = abs(sum(weights) - 1) < _WEIGHT_SUM_TOLERANCE
        require(sums_to_one, "a committee's weights must sum to 1")

    @property
    def part_digests(self) -> tuple[str, ...]:
        """The digests of the ensembles that are summed."""
        return tuple(self.weights)

    def check_parts(self, parts: Parts) -> None:
        """Refuse parts that are missing, or that differ in their target or number of members."""
        all_present = all(isinstance(parts.get(digest), Trained) for digest in self.weights)
        require(all_present, "a part is missing")
        shapes = {(len(part.members), part.target.digest) for part in self._ordered_parts(parts)}
        require(shapes == {(self.member_count(parts), self.target.digest)}, "parts differ")

    def stage(self, host: Host, rank: int) -> Stage:
        """Make one program, which also answers for those parts that have a rank of their own."""
        assembler = Assembler(self.target.outputs, self.member_count(host.parts))
        for part in self._ordered_parts(host.parts):
            part.emit(assembler, host, host.claim(part.digest))
            assembler.blend(self.weights[part.digest])
        assembler.publish(rank, host.target.locate(self.target), self.target, blended=True)
        return assembler.finish()

    def cost(self, parts: Parts) -> float:
        """Return the summed cost of the parts."""
        return sum(parts[digest].cost(parts) for digest in self.weights)

    def member_count(self, parts: Parts) -> int:
        """Return the number of members that each part has."""
        first_part = parts[next(iter(self.weights))]
        return first_part.member_count(parts)

    def describe(self, names: dict[str, str]) -> dict[str, Any]:
        """Return each part's weight under its name, or under the start of its digest."""
        weights = {
            names.get(digest, digest[:_SHOWN_DIGEST_LENGTH]): weight
            for digest, weight in self.weights.items()
        }
        return {"weights": weights}

    def _ordered_parts(self, parts: Parts) -> list[Trained]:
        """Return the committee's parts in an order that depends on their content alone.

        So ranking them anew cannot change how the blend is rounded. Parts with the same first step
        stand together, which lets the program run that step once.
        """
        return sorted(
            (cast(Trained, parts[digest]) for digest in self.weights),
            key=lambda part: (part.steps[0].digest if part.steps else "", part.digest),
        )
