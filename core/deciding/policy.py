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
from demur.core.tasks import Regression, Target

Strategy = Literal["cra", "wta", "weighted"]
STRATEGIES = ("cra", "wta", "weighted")
CLOSED = 2e12  # a threshold above any CONF, so that the ensemble takes no rows
# These bounds only keep the decision's products and quotients finite.
THRESHOLD_RANGE = (0, 1e300)
FACTOR_RANGE = (1e-12, 1e12)
_COST_RANGE = (1e-9, 1e9)
LEADER_ALONE = (
    "Under monotonic effects, rank 1 answers every row: the answer could step the wrong way where "
    "one ensemble takes over from another."
)


@dataclass(frozen=True)
class Policy(Record):
    """When each ensemble accepts a row, and which of those that do gives the answer.

    Attributes
    ----------
    order : tuple of str
        The ensembles' names, by rank.
    thresholds : dict
        The CONF that each ensemble needs to accept a row.
    floor : float
        The top probability that any ensemble needs.
    strategy : {"cra", "wta", "weighted"}
        The answer is that of the first ensemble to accept, of the most confident, or their blend.
    costs : dict
        The cost of missing each class, by its text. It is 1 for a class that is not named.
    ultimate : str or None
        The ensemble that answers the rows which would otherwise be rejected.
    guard : bool
        Whether unfamiliar rows are rejected.
    priors, temperature : dict and float
        Each ensemble's weight in a blend (1 if not named), and how little its variance counts.
    class_weights : dict
        Factors on the costs, which a certificate chooses in order to meet `max_miss`.
    early : dict
        The cascade's ensembles, each with the top probability (for a value, the CONF) from which
        it takes a row before the committee is asked.
    hands_over : bool
        Whether any ensemble but the leader may answer. Under monotonic effects none may, since the
        answer could step the wrong way where one ensemble takes over from another.
    """

    order: tuple[str, ...]
    thresholds: dict[str, float]
    floor: float = 0.0
    strategy: Strategy = "cra"
    costs: dict[str, float] = field(default_factory=dict)
    ultimate: str | None = None
    guard: bool = True
    priors: dict[str, float] = field(default_factory=dict)
    temperature: float = 1.0
    class_weights: dict[str, float] = field(default_factory=dict)
    early: dict[str, float] = field(default_factory=dict)
    hands_over: bool = True

    @property
    def leader(self) -> str:
        """The ensemble whose best guess and reason a rejected row carries."""
        return COMMITTEE if self.order[0] in self.early else self.order[0]

    @property
    def cascade(self) -> list[str]:
        """The early ensembles in rank order, and then the committee. Empty without a cascade."""
        early = [name for name in self.order if name in self.early]
        return [*early, COMMITTEE] if early else []

    def weights(self, target: Target) -> Floats:
        """Return what each class's probability is multiplied by, for the label and the floor."""
        weights = [self.costs.get(key, 1) * self.class_weights.get(key, 1) for key in target.keys]
        return np.array(weights, np.float64)

    def limits(self, name: str, target: Target) -> tuple[float, float]:
        """Return the CONF and the top probability that an ensemble needs to accept a row."""
        cut = self._early_cut(name)
        if isinstance(target, Regression) or cut >= CLOSED:
            return max(self.thresholds[name], cut), self.floor
        return self.thresholds[name], max(self.floor, cut)

    def may_answer(self, name: str) -> bool:
        """Say whether any row can get that ensemble's answer, if only as a best guess."""
        is_open = max(self.thresholds[name], self._early_cut(name)) < CLOSED
        return is_open or name in (self.leader, self.ultimate)

    def _early_cut(self, name: str) -> float:
        """Return how sure an ensemble must be to go before the committee, or 0 if it does not."""
        return self.early.get(name, 0.0) if self.strategy == "cra" else 0.0

    def with_threshold(self, name: str, threshold: float) -> "Policy":
        """Return the policy with one ensemble's threshold replaced."""
        return replace(self, thresholds=self.thresholds | {name: threshold})

    def reordered(self, order: tuple[str, ...]) -> "Policy":
        """Return the policy in another order. An early ensemble behind the committee is closed.

        Without hand-overs, all but the new leader are.
        """
        if not self.hands_over:
            thresholds = self.thresholds | dict.fromkeys(order[1:], CLOSED)
            return replace(self, order=order, thresholds=thresholds)
        ahead = order[: order.index(COMMITTEE)] if COMMITTEE in order else ()
        closed = {name: CLOSED for name in self.early if name in order and name not in ahead}
        early = {name: cut for name, cut in self.early.items() if name in ahead}
        return replace(self, order=order, thresholds=self.thresholds | closed, early=early)

    def without_cascade(self) -> "Policy":
        """Return the policy with its leader at rank 1, which closes any early ensembles."""
        others = (name for name in self.order if name != self.leader)
        return self.reordered((self.leader, *others))

    def check(self, ensembles: Mapping[str, Ensemble], target: Target) -> None:
        """Raise `OptionError` unless the policy suits these ensembles and this target."""
        if sorted(self.order) != sorted(ensembles) or not self.order:
            raise OptionError(f"order must list each ensemble once: {', '.join(ensembles)}.")
        check_known([*self.thresholds, *self.priors], ensembles)
        if self.ultimate is not None:
            check_known([self.ultimate], ensembles)
        if self.strategy not in STRATEGIES:
            raise OptionError(f"strategy must be cra, wta or weighted, not {self.strategy!r}.")
        if self.reordered(self.order).early != self.early:
            raise OptionError("The cascade's ensembles must rank before the committee.")
        self._check_numbers(target)
        if not self.hands_over:
            self._check_leader_is_alone()
        self._check_remote([name for name in self.order if ensembles[name].remote])

    def _check_numbers(self, target: Target) -> None:
        """Refuse a number that is out of range, or that belongs to no class of the target."""
        for name in self.order:
            in_range(f"The threshold of {name!r}", self.thresholds.get(name), *THRESHOLD_RANGE)
            in_range(f"The prior of {name!r}", self.priors.get(name, 1), *FACTOR_RANGE)
        for name, cut in self.early.items():
            in_range(f"The cut of {name!r}", cut, *THRESHOLD_RANGE)
        in_range("temperature", self.temperature, *FACTOR_RANGE)
        in_range("floor", self.floor, 0, 1)
        if isinstance(target, Regression) and self.floor:
            raise OptionError("Regression has no floor.")
        for option, values in (("costs", self.costs), ("class_weights", self.class_weights)):
            if by_class(option, values, target) != values:
                raise OptionError(f"{option} must name classes exactly: {target.listed}.")

    def _check_leader_is_alone(self) -> None:
        """Refuse any setting under which an ensemble other than the leader could answer."""
        others = [name for name in self.order if name != self.leader and self.may_answer(name)]
        if self.strategy != "cra":
            refused = f"The strategy {self.strategy!r} cannot be used"
        elif others:
            refused = f"The ensemble {others[0]!r} can take no rows at its rank"
        else:
            return
        raise OptionError(f"{refused}. {LEADER_ALONE}")

    def _check_remote(self, remote: list[str]) -> None:
        """Refuse a remote ensemble that every row would have to wait for."""
        up_to_leader = self.order[: self.order.index(self.leader) + 1]
        if remote and (self.strategy != "cra" or remote[0] in up_to_leader):
            raise OptionError(
                f"The remote ensemble {remote[0]!r} works only under cra, and never at rank 1 or "
                "within the cascade."
            )


def check_known(names: Iterable[str], ensembles: Collection[str]) -> None:
    """Raise `OptionError` for the first of `names` that is not among the ensembles."""
    for name in names:
        if name not in ensembles:
            known = ", ".join(ensembles)
            raise OptionError(f"There is no ensemble called {name!r}. The model has: {known}.")


def by_class(
    option: str,
    numbers: Any,
    target: Target,
    low: float = _COST_RANGE[0],
    high: float = _COST_RANGE[1],
) -> dict[str, float]:
    """Check an option that has a number for some classes, and key it by the classes' texts.

    A user may write a label in any way that the target recognises, such as 1, 1.0 or "1".
    """
    if not isinstance(numbers, Mapping | None):
        raise OptionError(f"{option} must be numbers by class, not {numbers!r}.")
    checked = {}
    for label, number in (numbers or {}).items():
        position = target.find(label)
        if position is None:
            raise OptionError(f"{option} names {label!r}, but the model predicts {target.listed}.")
        class_text = target.keys[position]
        if class_text in checked:
            raise OptionError(f"{option} names the class {class_text!r} twice.")
        checked[class_text] = in_range(f"{option}[{label!r}]", number, low, high)
    return checked
