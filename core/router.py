"""Send each row to the rule for its situation, and put the rules' decisions together again."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields

import numpy as np

from demur.core.arrays import Array, Ints
from demur.core.data.rows import Rows
from demur.core.deciding.answers import Answers
from demur.core.deciding.rule import Rule, row_rule_of, row_rules_of
from demur.core.deciding.situations import SITUATIONS
from demur.core.ensembles.base import AskRemote
from demur.core.predictor import Predictor
from demur.core.scorer import Scorer
from demur.core.tasks import Target
from demur.core.tasks.decision import REASONS, UNCERTIFIED, Decision

_SITUATION_NAMES = np.array(SITUATIONS, object)
# The arrays that every decision has, with an entry for each row.
_ROW_FIELDS = [
    field.name
    for field in fields(Decision)
    if field.init and field.default is MISSING and field.default_factory is MISSING
]


def deciding_rule(rules: Mapping[str, Rule], situation: str) -> tuple[str, bool]:
    """Return the name of the rule that decides a situation's rows, and whether it may accept them.

    It is the situation's own rule, or the nearest that is more cautious. Once any rule is
    certified, only certified ones may accept a row.
    """
    cautious_enough = SITUATIONS[: SITUATIONS.index(situation) + 1]
    available = [name for name in SITUATIONS if name in rules]
    nearest_first = [name for name in reversed(cautious_enough) if name in rules] or available[:1]
    certified = [name for name in nearest_first if rules[name].certificate]
    if certified:
        return certified[0], True
    return nearest_first[0], not any(rules[name].certificate for name in available)


def rules_in_use(rules: Mapping[str, Rule]) -> list[Rule]:
    """Return the rules that may accept their own situation's rows, the most cautious first."""
    return [
        rule for rule in row_rules_of(rules) if deciding_rule(rules, rule.name) == (rule.name, True)
    ]


class Router:
    """Scores and decides the rows of a model whose training rows were tied.

    All the rules for rows rank the ensembles alike, so their answers fit into one array.
    """

    def __init__(self, predictor: Predictor, rules: Mapping[str, Rule], cautious: Scorer) -> None:
        """Lay out the rules. `cautious` is the most cautious one's scorer, which exists already."""
        self._predictor = predictor
        routes = [deciding_rule(rules, situation) for situation in SITUATIONS]
        self._rule_names = np.array([name for name, _ in routes], object)  # by situation
        self._rule_codes = np.array([SITUATIONS.index(name) for name in self._rule_names])
        self._is_uncertified = np.array([not may_accept for _, may_accept in routes])
        self._scorers = {SITUATIONS.index(row_rule_of(rules).name): cautious}
        for code in {*self._rule_codes.tolist()} - self._scorers.keys():
            self._scorers[code] = predictor.scorer(rules[SITUATIONS[code]])

    @property
    def scorers(self) -> dict[str, Scorer]:
        """The scorer of each rule that may be given rows, by the rule's name."""
        return {SITUATIONS[code]: scorer for code, scorer in self._scorers.items()}

    def answers(self, rows: Rows, ask: AskRemote | None, n_jobs: int | None, lazy: bool) -> Answers:
        """Return each row's situation, and its answers from the ensembles of its rule."""
        situations = self._predictor.situations_of(rows.cells)
        parts = [
            (places, self._scorers[code].answers(rows[places], ask, n_jobs, lazy))
            for code, places in self._by_rule(situations)
        ]
        answers = parts[0][1] if len(parts) == 1 else _merged_answers(parts)
        return answers._replace(situations=situations)

    def decide(self, answers: Answers) -> Decision:
        """Decide each row under its rule, from answers that `answers` gave."""
        situations = answers.situations
        assert situations is not None
        parts = [
            (places, self._scorers[code].decider(answers.take(places)))
            for code, places in self._by_rule(situations)
        ]
        decision = parts[0][1]
        if len(parts) > 1:
            decision = _merged_decision(parts, self._predictor.target)
        decision.situation = _SITUATION_NAMES.take(situations)
        decision.rule_of_row = self._rule_names.take(situations)
        if (uncertified := self._is_uncertified.take(situations)).any():
            decision.rejected[uncertified] = True
            decision.reason[uncertified] = UNCERTIFIED
            decision.reason_index[uncertified] = REASONS.index(UNCERTIFIED)
        return decision

    def _by_rule(self, situations: Ints) -> Iterator[tuple[int, Ints | slice]]:
        """Yield the code of each rule that has rows, with their positions, and at least one."""
        codes = self._rule_codes.take(situations)
        present = sorted({*codes.tolist()})
        if len(present) <= 1:
            yield present[0] if present else int(self._rule_codes[0]), slice(None)
            return
        for code in present:
            yield code, np.flatnonzero(codes == code)


def _in_row_order(parts: list[Array], places: list[Ints | slice]) -> Array:
    """Return one array from several, each of which has the entries for the rows at its places."""
    merged = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    for part, rows in zip(parts, places, strict=True):
        merged[rows] = part
    return merged


def _merged_answers(parts: list[tuple[Ints | slice, Answers]]) -> Answers:
    """Put the answers of several rules together, in the order of the rows."""
    places = [rows for rows, _ in parts]
    each = [answers for _, answers in parts]
    asked = [answers.asked for answers in each if answers.asked is not None]
    faults = [answers.text_faults for answers in each if answers.text_faults is not None]
    return Answers(
        _in_row_order([answers.means for answers in each], places),
        _in_row_order([answers.variance for answers in each], places),
        _in_row_order([answers.unfamiliar for answers in each], places),
        asked=_in_row_order(asked, places) if asked else None,
        stretch=_in_row_order([answers.stretch_or_ones() for answers in each], places),
        text_faults=_in_row_order(faults, places) if faults else None,
    )


def _merged_decision(parts: list[tuple[Ints | slice, Decision]], target: Target) -> Decision:
    """Put the decisions of several rules together, in the order of the rows."""
    places = [rows for rows, _ in parts]
    merged = parts[0][1]
    for name in (*_ROW_FIELDS, *target.answer_fields):
        setattr(merged, name, _in_row_order([getattr(part, name) for _, part in parts], places))
    return merged
