"""A stage of the search: some changes to a learner's settings, and the order to try them in."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

Change = Mapping[str, Any]  # new values for some of a learner's settings
Ladder = Sequence[Change]  # changes that go ever further in one direction


@dataclass(frozen=True)
class Stage:
    """Ladders that lead away from the present settings, the likeliest to help first.

    The search climbs a ladder for as long as each step lowers the loss by `least_gain` of it. Once
    a ladder has helped, it tries no other, since they lead the other way.
    """

    ladders: Sequence[Ladder]
    least_gain: float = 0.0

    def without(self, fixed: Collection[str]) -> "Stage":
        """Return the stage that leaves the `fixed` settings alone. It may have no ladders."""
        ladders = []
        for ladder in self.ladders:
            changes = [{name: step[name] for name in step if name not in fixed} for step in ladder]
            if any(changes):
                ladders.append([change for change in changes if change])
        return replace(self, ladders=ladders)


def ladder(setting: str, *values: Any) -> Ladder:
    """Return a ladder whose steps give one setting each of these values in turn."""
    return [{setting: value} for value in values]


def stage(setting: str, *values: Any) -> Stage:
    """Return a stage that tries these values of one setting in turn, until one helps."""
    return Stage([ladder(setting, value) for value in values])
