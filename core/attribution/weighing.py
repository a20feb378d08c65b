"""The columns that weighed most in a row's answer.

A column's weight is how far the answer falls when that column alone is made typical. A stretch of
a signal is replaced by the trace's quietest one: a flat line is so unlike any recording that even
background noise would seem to matter. Free text is left out, whole and then word by word.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.attribution.blocks import STRETCHES, most_blocks_tried, strongest_blocks
from demur.core.data.kinds.free_text import WORD
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.deciding.policy import Policy
from demur.core.ensembles.base import COMMITTEE
from demur.core.free_text.terms import MOST_CHARACTERS
from demur.core.scorer import Scorer
from demur.core.tasks import Target
from demur.core.tasks.decision import Decision

MOST_SHOWN = 8  # columns in a reply, and words of a column; a longer list would not be read
_FIRST_BLOCKS = 64  # each costs the scoring of one altered row
_MOST_WORDS_TRIED = 96  # in all of a row's free text; each costs as much
_LEAST_EFFECT = 1e-5  # of the target's spread; less may be rounding
_NUMBERS_AT_ONCE = 1_000_000  # bounds memory: the cells of altered rows, and the answers to them


class Weight(NamedTuple):
    """How much a column, or a stretch of a signal, added to a row's answer."""

    first: int  # the position of the column
    last: int  # the same, or where a stretch ends in the first channel
    effect: float  # on the label's probability, or on the value
    words: tuple[tuple[str, float], ...] = ()  # of free text: the strongest, with their effects


def most_trials(schema: Schema) -> int:
    """Return a bound on the number of altered rows that are scored for one row of a reply."""
    trials = most_blocks_tried(schema, _FIRST_BLOCKS, MOST_SHOWN)
    if schema.free_text:
        trials += _MOST_WORDS_TRIED
    return trials


@dataclass(frozen=True)
class Weigher:
    """Finds the weights of the columns in a model's decisions.

    The answer that is weighed is the value, or the probability of the row's label. The ensembles
    that gave it are held fixed, and so is the row's rule, so that a change of either is not taken
    for a column's effect.
    """

    schema: Schema
    target: Target
    policy: Policy  # of any rule for rows, since they all rank alike
    scorers: Mapping[str, Scorer]  # by the name of the rule

    def __call__(
        self, rows: Rows, decision: Decision, positions: Ints, count: int, n_jobs: int | None
    ) -> list[list[Weight]]:
        """Return the weights of the `count` columns that mattered most to each row, in order.

        `positions` has the place of each of the rows in `decision`. A row's list is empty if a
        remote ensemble answered, since those are not sent altered rows.
        """
        outputs = decision.label_index[positions]
        shares = self._shares_weighed(decision.shares[positions])
        rule_names = decision.rule_names()[positions]
        numbers_per_trial = len(self.schema.names) + shares.shape[1] * self.target.outputs
        rows_at_once = max(1, _NUMBERS_AT_ONCE // (most_trials(self.schema) * numbers_per_trial))
        weights: list[list[Weight]] = [[] for _ in range(len(rows))]
        for rule_name in set(rule_names):
            under_rule = np.flatnonzero(rule_names == rule_name)
            for start in range(0, len(under_rule), rows_at_once):
                part = under_rule[start : start + rows_at_once]
                scorer = self.scorers[rule_name]
                trials = _Trials(
                    self.schema, scorer, rows[part], outputs[part], shares[part], n_jobs
                )
                for row, row_weights in zip(part, self._weigh(trials, count), strict=True):
                    weights[row] = row_weights
        return weights

    def _shares_weighed(self, shares: Floats) -> Floats:
        """Return the ensembles' `shares` [rows, ensembles], with the committee for the early ones.

        An early ensemble only stands in for the committee, so that is weighed in its place.
        """
        order = self.policy.order
        shares = shares.copy()
        for rank, name in enumerate(order):
            if name in self.policy.early:
                answered_alone = shares[:, rank] == 1
                shares[answered_alone, rank] = 0
                shares[answered_alone, order.index(COMMITTEE)] = 1
        return shares

    def _weigh(self, trials: "_Trials", count: int) -> list[list[Weight]]:
        """Return the weights of the `count` strongest columns in each of the trials' rows."""
        schema = self.schema
        # The search is as wide for a short list, so that it begins as a reply's list does.
        strongest_by_row = strongest_blocks(
            schema, trials.block_effects, _FIRST_BLOCKS, max(count, MOST_SHOWN), len(trials.rows)
        )
        weights_by_row = []
        for row, strongest in enumerate(strongest_by_row):
            weights = []
            for block, effect in strongest[:count]:
                if abs(effect) > _LEAST_EFFECT * self.target.spread:  # false for NaN too
                    first = int(block[0])
                    last = int(block[(len(block) - 1) // schema.channel_count])
                    weights.append(Weight(first, last, effect, trials.strongest_words(row, first)))
            weights_by_row.append(weights)
        return weights_by_row


class _Trials:
    """Scores altered copies of some rows, and tells how far each row's answer falls."""

    def __init__(
        self,
        schema: Schema,
        scorer: Scorer,
        rows: Rows,
        outputs: Ints,
        shares: Floats,
        n_jobs: int | None,
    ) -> None:
        """A row's answer is its entry of `outputs`, blended by `shares` [rows, ensembles]."""
        self.rows = rows
        self._schema = schema
        self._scorer = scorer
        self._outputs = outputs
        self._shares = shares
        self._n_jobs = n_jobs
        self._neutral_cells = _neutral_cells(schema, rows.cells)
        self._original_answers = self._answers(rows, np.arange(len(rows)))

    def block_effects(self, blocks: Sequence[Ints], originals: Ints) -> Floats:
        """Return how far an answer falls when each block is made neutral in its original row."""
        copies = self.rows[originals]
        altered_copies = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        columns = np.concatenate(blocks)
        neutral_cells = self._neutral_cells[originals[altered_copies], columns]
        copies.cells[altered_copies, columns] = neutral_cells
        if copies.unseen is not None:
            copies.unseen[altered_copies, columns] = None
        return self._falls(copies, originals)

    def strongest_words(self, row: int, column: int) -> tuple[tuple[str, float], ...]:
        """Return the words whose removal moves a row's answer most, if the column is free text."""
        if column not in self._schema.free_text_columns or self.rows.unseen is None:
            return ()
        text = self.rows.unseen[row, column] or ""
        text_without = _without_each_word(text, _MOST_WORDS_TRIED // len(self._schema.free_text))
        originals = np.full(len(text_without), row)
        copies = self.rows[originals]
        assert copies.unseen is not None
        copies.unseen[:, column] = list(text_without.values())
        word_effects = zip(text_without, self._falls(copies, originals).tolist(), strict=True)
        return tuple(sorted(word_effects, key=lambda pair: -abs(pair[1]))[:MOST_SHOWN])

    def _falls(self, copies: Rows, originals: Ints) -> Floats:
        """Return how far each altered copy's answer lies below that of the row it was made from."""
        return np.asarray(self._original_answers[originals] - self._answers(copies, originals))

    def _answers(self, copies: Rows, originals: Ints) -> Floats:
        """Return the answer to each copy, by the ensembles that answered its original row."""
        means = self._scorer.local(copies, self._n_jobs).means
        by_ensemble = means[np.arange(len(copies)), :, self._outputs[originals]]
        shares = self._shares[originals]
        # An ensemble that has no share may have given no answer, which is NaN.
        return np.asarray(np.where(shares != 0, by_ensemble * shares, 0).sum(axis=1))


def _without_each_word(text: str, most_words: int) -> dict[str, str]:
    """Map each of a text's first distinct words to the text without it, all in lower case."""
    pieces = re.split(f"({WORD.pattern})", text[:MOST_CHARACTERS].lower())
    words = list(dict.fromkeys(pieces[1::2]))[:most_words]  # every second piece is a word
    return {word: "".join(piece for piece in pieces if piece != word) for word in words}


def _neutral_cells(schema: Schema, cells: Floats) -> Floats:
    """Return what replaces each of the cells [rows, columns]: a typical value, or quiet signal."""
    neutral = np.tile(schema.typical, (len(cells), 1))
    if schema.signal:
        traces = cells[:, : schema.trace_width].reshape(-1, schema.samples)
        quiet_traces = np.array([_quiet_trace(trace) for trace in traces])
        neutral[:, : schema.trace_width] = quiet_traces.reshape(len(cells), -1)
    return neutral


def _quiet_trace(trace: Floats) -> Floats:
    """Return a trace [samples] in which every stretch repeats the one nearest to its median."""
    present = trace[~np.isnan(trace)]
    median = float(np.median(present)) if len(present) else 0.0
    stretches = np.array_split(np.nan_to_num(trace, nan=median), min(STRETCHES, len(trace)))
    quietest = min(stretches, key=lambda stretch: float(np.abs(stretch - median).mean()))
    return np.concatenate([np.resize(quietest, len(stretch)) for stretch in stretches])
