"""The policy: everything about a decision that can change without training."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.validation import in_range
from demur.core.ensembles.base import COMMITTEE, Ensemble
from demur.core.errors import OptionError
from demur.core.records import Record
from demur.core.tasks import Target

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
    class_weights: dict[str, float] = field(
        default_factory=dict
    )  # multiply the costs, to meet `max_miss`
    # The cascade's ensembles, with the top probability (for a value, the CONF) that each needs.
    early: dict[str, float] = field(default_factory=dict)

    def weights(self, target: Target) -> Floats:
        """What the label and the floor multiply the probabilities by. Empty for regression."""
        costs, more = self.costs, self.class_weights
        return np.array([costs.get(key, 1) * more.get(key, 1) for key in target.keys], np.float64)

    @property
    def leader(self) -> str:
        """The ensemble whose best guess and reason a rejected row carries."""
        return COMMITTEE if self.order[0] in self.early else self.order[0]

    def limits(self, name: str, regression: bool) -> tuple[float, float]:
        """The CONF and the top probability that the ensemble needs to accept a row."""
        cut = self.early.get(name, 0.0) if self.strategy == "cra" else 0.0
        if regression or cut >= CLOSED:
            return max(self.thresholds[name], cut), self.floor
        return self.thresholds[name], max(self.floor, cut)

    def may_answer(self, name: str) -> bool:
        """Whether any row can get that ensemble's answer, if only as a best guess."""
        return self.limits(name, True)[0] < CLOSED or name in (self.leader, self.ultimate)

    def reordered(self, order: tuple[str, ...]) -> "Policy":
        """An early ensemble that no longer ranks before the committee stops taking rows."""
        ahead = order[: order.index(COMMITTEE)] if COMMITTEE in order else ()
        closed = {name: CLOSED for name in self.early if name in order and name not in ahead}
        early = {name: cut for name, cut in self.early.items() if name in ahead}
        return replace(self, order=order, thresholds=self.thresholds | closed, early=early)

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
        if self.reordered(self.order).early != self.early:
            raise OptionError("The cascade's ensembles must rank before the committee.")
        for name, cut in self.early.items():
            in_range(f"The cut of {name!r}", cut, 0, 1e300)
        in_range("temperature", self.temperature, 1e-12, 1e12)
        in_range("floor", self.floor, 0, 1)
        if target.regression and self.floor:
            raise OptionError("Regression has no floor.")
        for name, values in (("costs", self.costs), ("class_weights", self.class_weights)):
            if by_class(name, values, target) != values:
                raise OptionError(f"{name} must name classes exactly: {target.listed}.")
        remote = [name for name in self.order if ensembles[name].remote]
        first = self.order[: self.order.index(self.leader) + 1]
        if remote and (self.strategy != "cra" or remote[0] in first):
            raise OptionError(
                f"The remote ensemble {remote[0]!r} works only under cra, and never at rank 1 or "
                "within the cascade."
            )


def check_known(names: Iterable[str], ensembles: Collection[str]) -> None:
    for name in names:
        if name not in ensembles:
            known = ", ".join(ensembles)
            raise OptionError(f"There is no ensemble called {name!r}. The model has: {known}.")


def by_class(
    option: str, given: Any, target: Target, low: float = 1e-9, high: float = 1e9
) -> dict[str, float]:
    """Numbers by label, however the label is written, as numbers by the class's text."""
    if not isinstance(given, Mapping | None):
        raise OptionError(f"{option} must be numbers by class, not {given!r}.")
    result = {}
    for label, value in (given or {}).items():
        position = target.find(label)
        if position is None:
            raise OptionError(f"{option} names {label!r}, but the model predicts {target.listed}.")
        result[target.keys[position]] = in_range(f"{option}[{label!r}]", value, low, high)
    return result
