"""A rule: a policy, with the answers that set it and what it promises."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from demur.core.datasets.dependence import Dependence
from demur.core.deciding.certificate import Certificate
from demur.core.deciding.levels import Levels
from demur.core.deciding.policy import Policy
from demur.core.deciding.quality import Quality
from demur.core.deciding.reference import Reference
from demur.core.deciding.situations import SITUATIONS, Situation
from demur.core.ensembles.base import Ensemble, Profile
from demur.core.records import Record, require
from demur.core.tasks import Target

RuleName = Literal["known", "later", "new", "groups"]
GROUPS: RuleName = "groups"


@dataclass(frozen=True, eq=False)
class Rule(Record):
    """How some of a model's decisions are made, and what is promised of them.

    Every decision is made under exactly one rule, is logged with it, and is monitored against it.

    Attributes
    ----------
    name : {"known", "later", "new", "groups"}
        What its figures are for: rows like the training rows, rows of a later period, rows of new
        entities, or whole groups of rows.
    policy : Policy
        The thresholds, and everything else that turns answers into a decision.
    reject_rate : float or None
        The setting of the dial. It is None if the thresholds were set one by one.
    quality : Quality or None
        The figures that are expected under the policy, if they are known.
    certificate : Certificate or None
        What was certified of the policy. Any change voids it.
    notes : tuple of str
        What training did for this situation, such as whether the time is an input.
    """

    name: RuleName
    policy: Policy
    reject_rate: float | None = None
    quality: Quality | None = None
    certificate: Certificate | None = None
    out_of_bag: Reference | None = None  # the answers to training rows that members left out
    sample: Reference | None = None  # to rows given later, for ensembles that `out_of_bag` lacks
    # By ensemble, where it behaves otherwise under this rule than its own profile says.
    profiles: dict[str, Profile] = field(default_factory=dict)
    # By name, the digest of each ensemble that was trained for this situation. It answers in place
    # of the model's ensemble of that name, which is the one for the most cautious situation.
    stand_ins: dict[str, str] = field(default_factory=dict)
    levels: Levels | None = None  # added to the stand-ins' answers
    notes: tuple[str, ...] = ()

    @property
    def unit(self) -> str:
        """What each of its decisions is about: a "row" or a "group"."""
        return "group" if self.name == GROUPS else "row"

    @property
    def reference(self) -> Reference | None:
        """The stored answers of all the policy's ensembles on common rows, if there are any."""
        for reference in (self.out_of_bag, self.sample):
            if reference is None or not reference.covers(self.policy.order):
                continue
            # These two answer whatever their thresholds, so their answers must be known.
            answering = (self.policy.leader, self.policy.ultimate or self.policy.leader)
            if self.name == GROUPS or all(map(reference.has_answers_of, answering)):
                return reference
        return None

    def profile_of(self, name: str, ensemble: Ensemble) -> Profile:
        """Return how the ensemble of that name behaves under this rule."""
        return self.profiles.get(name, ensemble.profile)

    def check(self, ensembles: Mapping[str, Ensemble], target: Target) -> None:
        """Refuse a rule from a file that does not fit the model's ensembles and target."""
        self.policy.check(ensembles, target)
        require(self.reject_rate is None or 0 <= self.reject_rate < 1, "bad reject rate")
        cascade = [ensembles[name] for name in self.policy.cascade]
        require(not any(stage.foreign for stage in cascade), "a cascade is of trained ensembles")
        if self.quality:
            covered = self.quality.ensembles.keys() >= self.policy.early.keys()
            require(covered, "its quality must cover the cascade")
        for reference in (self.out_of_bag, self.sample):
            if reference:
                reference.check(target)
        for profile in self.profiles.values():
            profile.check()


Rules = dict[str, Rule]  # by name


def row_rule_of(rules: Mapping[str, Rule]) -> Rule:
    """Return the most cautious of the rules for single rows."""
    return row_rules_of(rules)[0]


def row_rules_of(rules: Mapping[str, Rule]) -> list[Rule]:
    """Return the rules for single rows, the most cautious first."""
    return [rules[name] for name in SITUATIONS if name in rules]


def situation_of(dependence: Dependence) -> Situation:
    """Return the most cautious situation that a row can be in, given the training rows' ties."""
    if dependence.grouped_by:
        return "new"
    return "later" if dependence.time else "known"
