"""The policy: everything about a decision that can change without training."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from demur.core.data.target import Target
from demur.core.ensembles.kinds import Ensemble, Remote
from demur.core.errors import OptionError
from demur.core.options import in_range
from demur.core.records import Record

Strategy = Literal["cra", "wta", "weighted"]
STRATEGIES = ("cra", "wta", "weighted")
CLOSED = 2e12  # a threshold above any CONF: the ensemble takes no rows


@dataclass(frozen=True)
class Policy(Record):
    order: tuple[str, ...]
    thresholds: dict[str, float]
    floor: float = 0.0
    strategy: Strategy = "cra"
    costs: dict[str, float] = field(default_factory=dict)  # by the class's text; 1 if absent
    ultimate: str | None = None
    guard: bool = True
    priors: dict[str, float] = field(default_factory=dict)  # 1 if absent
    temperature: float = 1.0

    def check(self, ensembles: Mapping[str, Ensemble], target: Target) -> None:
        if sorted(self.order) != sorted(ensembles) or not self.order:
            raise OptionError(f"order must list each ensemble once: {', '.join(ensembles)}.")
        check_known([*self.thresholds, *self.priors], ensembles)
        if self.ultimate is not None:
            check_known([self.ultimate], ensembles)
        if self.strategy not in STRATEGIES:
            raise OptionError(f"strategy must be cra, wta or weighted, not {self.strategy!r}.")
        for name in self.order:
            in_range(f"The threshold of {name!r}", self.thresholds.get(name), 0, 1e300)
            in_range(f"The prior of {name!r}", self.priors.get(name, 1), 1e-12, 1e12)
        in_range("temperature", self.temperature, 1e-12, 1e12)
        in_range("floor", self.floor, 0, 1)
        if target.regression and self.floor:
            raise OptionError("Regression has no floor.")
        if class_costs(self.costs, target) != self.costs:
            raise OptionError(f"costs must name classes exactly: {target.listed}.")
        remote = [name for name in self.order if isinstance(ensembles[name], Remote)]
        if remote and (self.strategy != "cra" or remote[0] == self.order[0]):
            raise OptionError(
                f"The remote ensemble {remote[0]!r} works only under cra, and never at rank 1."
            )


def check_known(names: Iterable[str], ensembles: Collection[str]) -> None:
    for name in names:
        if name not in ensembles:
            known = ", ".join(ensembles)
            raise OptionError(f"There is no ensemble called {name!r}. The model has: {known}.")


def class_costs(costs: Mapping[Any, float] | None, target: Target) -> dict[str, float]:
    """Costs by label, however the label is written, as costs by the class's text."""
    result = {}
    for label, cost in (costs or {}).items():
        position = target.find(label)
        if position is None:
            raise OptionError(f"costs names {label!r}, but the model predicts {target.listed}.")
        result[target.keys[position]] = in_range(f"The cost of {label!r}", cost, 1e-9, 1e9)
    return result
