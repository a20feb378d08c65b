"""The ensembles that demur trains: members on one representation, and their committee."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast, final

from demur.core.ensembles import channels  # noqa: F401  # a file may name any view
from demur.core.ensembles.base import Ensemble, Host, Parts, Stage
from demur.core.ensembles.predictors import Network
from demur.core.ensembles.program import Assembler, Source
from demur.core.ensembles.steps import MAX_WIDTH, Member, Step, check_steps, cost_of
from demur.core.ensembles.transforms import Affine
from demur.core.ensembles.views import View
from demur.core.records import require

MAX_NETWORKS = 10_000

Link = Literal["identity", "softmax", "proportion", "logistic"]
Setting = str | bool | int | float | None


@final
@dataclass(frozen=True, eq=False)
class Trained(Ensemble):
    """Cells pass through `view`, the shared `steps`, each member, and `link`."""

    view: View | None
    steps: tuple[Step, ...]
    members: tuple[Member, ...]
    link: Link
    inverse_temperature: float  # before the link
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
        require(0 < self.inverse_temperature < 1e6, "the temperature must be positive")
        if self.view is not None:
            self.view.check(len(self.schema.names))
            require(self.columns <= MAX_WIDTH, f"a view may have {MAX_WIDTH} features")
        shared = check_steps(self.steps, 0, self.columns)
        for member in self.members:
            own = check_steps(member.steps, shared, self.columns)
            for chain in member.restarts:
                outputs = check_steps(chain, own, self.columns)
                require(outputs == self.target.outputs, "a member needs one output per class")

    def folded(self) -> "Trained":
        """The same with less work, if linear members follow a shared projection."""
        last, linear = self.steps[-1], []
        for member in self.members:
            match member:
                case Member((), ((Network() as only,),)) if len(only.sizes) == 2:
                    linear.append(only)
        if not isinstance(last, Affine) or len(linear) < len(self.members):
            return self
        (inputs, between), scores = last.weights.shape, len(linear) * self.target.outputs
        if inputs * scores > between * (inputs + scores):
            return self
        members = tuple(Member((), ((one,),)) for one in Network.after(last, linear))
        return replace(self, steps=self.steps[:-1], members=members)

    def stage(self, host: Host, rank: int) -> Stage:
        code = Assembler(self.target.outputs, len(self.members))
        self.emit(code, host, [rank])
        return code.finish()

    def emit(self, code: Assembler, host: Host, ranks: list[int]) -> None:
        """Its members' votes, which are computed once for a row however many stages need them."""
        if (kept := host.kept.get(self.digest)) is not None:
            code.recall(kept)
        else:
            source = Source(host.schema, self.schema, self.view)
            code.vote(source, self.steps, self.members, self.link, self.inverse_temperature)
            if host.will_need(self.digest):
                code.keep(host.reserve(self.digest, self.target.outputs * len(self.members)))
        for rank in ranks:
            code.publish(rank, host.target.locate(self.target), self.target)

    def cost(self, parts: Parts) -> float:
        return self._cost

    @cached_property
    def _cost(self) -> float:
        total, shared = cost_of(self.steps, 0)
        total += self.view.cost(len(self.schema.names)) if self.view else 0
        for member in self.members:
            own, width = cost_of(member.steps, shared)
            total += own + sum(cost_of(chain, width)[0] for chain in member.restarts)
        return total

    def member_count(self, parts: Parts) -> int:
        return len(self.members)

    def describe(self, names: dict[str, str]) -> dict[str, Any]:
        return {"members": len(self.members), "settings": self.settings}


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

    @property
    def part_digests(self) -> tuple[str, ...]:
        return tuple(self.weights)

    def check_parts(self, parts: Parts) -> None:
        own = [parts.get(digest) for digest in self.weights]
        require(all(isinstance(part, Trained) for part in own), "a part is missing")
        alike = {(len(part.members), part.target.digest) for part in self._parts(parts)}
        require(alike == {(self.member_count(parts), self.target.digest)}, "parts differ")

    def stage(self, host: Host, rank: int) -> Stage:
        """One program, which also answers for those of its parts that are ranked themselves."""
        code = Assembler(self.target.outputs, self.member_count(host.parts))
        for part in self._parts(host.parts):
            part.emit(code, host, host.claim(part.digest))
            code.blend(self.weights[part.digest])
        code.publish(rank, host.target.locate(self.target), self.target, blended=True)
        return code.finish()

    def cost(self, parts: Parts) -> float:
        return sum(parts[digest].cost(parts) for digest in self.weights)

    def member_count(self, parts: Parts) -> int:
        return parts[next(iter(self.weights))].member_count(parts)

    def describe(self, names: dict[str, str]) -> dict[str, Any]:
        return {"weights": {names.get(d, d[:12]): weight for d, weight in self.weights.items()}}

    def _parts(self, parts: Parts) -> list[Trained]:
        """In an order of their own, so that re-ranking cannot change how the blend is rounded."""
        own = [cast(Trained, parts[digest]) for digest in self.weights]
        return sorted(own, key=lambda e: (e.steps[0].digest if e.steps else "", e.digest))
