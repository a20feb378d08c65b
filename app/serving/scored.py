"""What a request's rows travel as, from reading them to rendering the reply."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from demur.core.analysis.paired import answer_table
from demur.core.arrays import Array, Floats, Ints
from demur.core.data.rows import Rows
from demur.core.deciding.answers import Answers
from demur.core.tasks import Target
from demur.core.tasks.decision import Decision


class Keys(NamedTuple):
    """The column by which a caller knows its rows or groups, and that column's value in each."""

    column: str
    values: Sequence[str | None]


class Groups(NamedTuple):
    """The groups of a request that asks for one decision for each group."""

    column: str  # what the request calls them
    values: Array  # each row's group, as it was sent


class PooledRows(NamedTuple):
    """The single rows behind a decision on groups."""

    rows: Rows  # all of the request's
    codes: Ints  # each row's group, as its position in the decision
    keys: Keys  # the groups' names
    members: list[Rows]  # each group's rows; any unfamiliar ones stand last


class Scored(NamedTuple):
    """A request's part in a decision, which may cover other requests' rows as well.

    Small requests that were scored together share all but `span`. In a decision on groups, each
    group takes the place of a row, and `rows` has the first of its `members` to stand for it.
    """

    rows: Rows  # one for each entry of the whole decision
    answers: Answers  # the ensembles', in the order of the policy of the decision's rule
    decision: Decision
    span: slice  # the request's own entries
    # These two begin empty. The first request that needs one fills it in for all that share it.
    rendered: list[dict[str, Any]]  # each entry's JSON object
    tabled: list[Floats]  # a single item: the whole decision's answer table
    pooled: PooledRows | None = None  # only for a decision on groups

    @classmethod
    def alone(
        cls, rows: Rows, answers: Answers, decision: Decision, pooled: PooledRows | None = None
    ) -> "Scored":
        """Return the result of a request that has the whole decision to itself."""
        return cls(rows, answers, decision, slice(0, len(rows)), [], [], pooled)

    def answer_table(self, target: Target) -> Floats:
        """Return the request's answers as [entries, 5], the form that the log stores."""
        if not self.tabled:
            self.tabled.append(answer_table(self.decision, target))
        return self.tabled[0][self.span]

    def rule_names(self) -> list[str]:
        """Return the name of the rule under which each of the request's entries was decided."""
        if self.decision.rule_of_row is None:
            return [self.decision.rule] * (self.span.stop - self.span.start)
        return list(self.decision.rule_of_row[self.span])

    def single_rows(self) -> Rows:
        """Return the rows that the request sent, which for groups are all their members."""
        return self.pooled.rows if self.pooled else self.rows[self.span]

    def whole(self) -> "Scored":
        """Return the same decision with a span that covers all the requests that share it."""
        return self._replace(span=slice(0, len(self.rows)))

    def part(self, rows: slice) -> "Scored":
        """Return the same decision with a narrower span. `rows` counts from the request's first."""
        start = self.span.start
        return self._replace(span=slice(start + rows.start, start + rows.stop))
