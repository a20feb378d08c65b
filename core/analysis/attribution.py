"""The columns that weighed most in one row's answer.

A column's weight is how far the answer falls when that column alone is made typical. A stretch of
a signal is replaced by the trace's quietest one: a flat line is so unlike any recording that even
background noise would seem to matter. Free text is left out, whole and then word by word.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.core.analysis.blocks import STRETCHES, most_blocks_tried, strongest_blocks
from demur.core.arrays import Floats, Ints
from demur.core.data.kinds.free_text import WORD
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.base import COMMITTEE
from demur.core.free_text.terms import MOST_CHARACTERS
from demur.core.model import Model
from demur.core.tasks.decision import Decision

_FIRST_BLOCKS = 64  # each costs the scoring of one altered row
_MOST_WORDS_TRIED = 96  # in all of a row's free text; each costs as much
_MOST_SHOWN = 8  # columns, and words of a column; a longer list would not be read
_LEAST_EFFECT = 1e-5  # of the target's spread; less may be rounding


class Weight(NamedTuple):
    """How much a column, or a stretch of a signal, added to a row's answer."""

    first: int  # the position of the column
    last: int  # the same, or where a stretch ends in the first channel
    effect: float  # on the label's probability, or on the value
    words: tuple[tuple[str, float], ...] = ()  # of free text: the strongest, with their effects


def most_trials(schema: Schema) -> int:
    """Return a bound on the number of altered rows that `weigh` scores for one row."""
    trials = most_blocks_tried(schema, _FIRST_BLOCKS, _MOST_SHOWN)
    if schema.free_text:
        trials += _MOST_WORDS_TRIED
    return trials


def weigh(model: Model, row: Rows, decision: Decision, position: int) -> list[Weight]:
    """Return the weights of the columns that mattered most to one row, the strongest first.

    `row` holds that row alone, and `position` is its place in `decision`. The list is empty if a
    remote ensemble answered, since those are not sent altered rows.
    """
    schema = model.schema
    trials = _Trials(model, row, decision, position)
    if np.isnan(trials.original_answer):
        return []
    weights = []
    for block, effect in strongest_blocks(schema, trials.block_effects, _FIRST_BLOCKS, _MOST_SHOWN):
        if abs(effect) > _LEAST_EFFECT * model.target.spread:
            first = int(block[0])
            last = int(block[(len(block) - 1) // schema.channel_count])
            weights.append(Weight(first, last, effect, trials.strongest_words(first)))
    return weights


class _Trials:
    """Scores altered copies of one row, and tells how far its answer falls.

    The answer is the value, or the probability of the row's label. The ensembles that gave it are
    held fixed, and so is the row's rule, so that a change of either is not taken for a column's
    effect.
    """

    def __init__(self, model: Model, row: Rows, decision: Decision, position: int) -> None:
        self._model = model
        self._row = row
        self._output = decision.label_index[position]
        self._ranks = np.flatnonzero(decision.shares[position])
        self._shares = decision.shares[position, self._ranks]
        rule_name = decision.rule_names()[position]
        self._scorer = model.scorers.get(rule_name, model.scorer)  # groups have none of their own
        order = model.policy.order
        if len(self._ranks) == 1 and order[self._ranks[0]] in model.policy.early:
            # An early ensemble only stands in for the committee, so that is weighed.
            self._ranks = np.array([order.index(COMMITTEE)])
        self._neutral_cells = _neutral_cells(model.schema, row.cells[0])
        self.original_answer = self._answers(row)[0]

    def block_effects(self, blocks: Sequence[Ints]) -> Floats:
        """Return how far the answer falls when each set of columns in turn is made neutral."""
        copies = self._copies(len(blocks))
        for copy, block in enumerate(blocks):
            copies.cells[copy, block] = self._neutral_cells[block]
            if copies.unseen is not None:
                copies.unseen[copy, block] = None
        return np.asarray(self.original_answer - self._answers(copies))

    def strongest_words(self, column: int) -> tuple[tuple[str, float], ...]:
        """Return the words whose removal moves the answer most, if the column is free text."""
        schema = self._model.schema
        if column not in schema.free_text_columns or self._row.unseen is None:
            return ()
        text = self._row.unseen[0, column] or ""
        text_without = _without_each_word(text, _MOST_WORDS_TRIED // len(schema.free_text))
        copies = self._copies(len(text_without))
        assert copies.unseen is not None
        copies.unseen[:, column] = list(text_without.values())
        effects = (self.original_answer - self._answers(copies)).tolist()
        word_effects = zip(text_without, effects, strict=True)
        return tuple(sorted(word_effects, key=lambda pair: -abs(pair[1]))[:_MOST_SHOWN])

    def _copies(self, count: int) -> Rows:
        """Return so many copies of the row, which may be altered."""
        return self._row[np.zeros(count, np.int64)]

    def _answers(self, rows: Rows) -> Floats:
        """Return the answer to each of the rows, by the ensembles that answered the original."""
        means = self._scorer.local(rows).means
        return np.asarray(means[:, self._ranks, self._output] @ self._shares)


def _without_each_word(text: str, most_words: int) -> dict[str, str]:
    """Map each of a text's first distinct words to the text without it, all in lower case."""
    pieces = re.split(f"({WORD.pattern})", text[:MOST_CHARACTERS].lower())
    words = list(dict.fromkeys(pieces[1::2]))[:most_words]  # every second piece is a word
    return {word: "".join(piece for piece in pieces if piece != word) for word in words}


def _neutral_cells(schema: Schema, cells: Floats) -> Floats:
    """Return what replaces each of a row's cells [columns]: a typical value, or quiet signal."""
    if not schema.signal:
        return schema.typical
    traces = cells[: schema.trace_width].reshape(-1, schema.samples)
    return np.concatenate([*map(_quiet_trace, traces), schema.typical[schema.trace_width :]])


def _quiet_trace(trace: Floats) -> Floats:
    """Return a trace [samples] in which every stretch repeats the one nearest to its median."""
    present = trace[~np.isnan(trace)]
    median = float(np.median(present)) if len(present) else 0.0
    stretches = np.array_split(np.nan_to_num(trace, nan=median), min(STRETCHES, len(trace)))
    quietest = min(stretches, key=lambda stretch: float(np.abs(stretch - median).mean()))
    return np.concatenate([np.resize(quietest, len(stretch)) for stretch in stretches])
