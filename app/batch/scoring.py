"""Score a file of any length a batch of rows at a time, so that memory stays bounded."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from demur.app.batch.inputs import Inputs, waveform_rows
from demur.app.batch.weight_columns import weight_columns
from demur.app.tables.grid import Block, ReadRequest
from demur.app.tables.reading import Source, columns_of_numbers, open_table
from demur.app.tables.writing import safe_csv
from demur.core.arrays import Ints
from demur.core.data.cells import fold
from demur.core.data.groups import checked_groups
from demur.core.data.rows import Rows
from demur.core.datasets.identifiers import is_named_like_identifier
from demur.core.deciding.answers import Answers
from demur.core.ensembles.base import BLEND
from demur.core.errors import OptionError
from demur.core.model import Model
from demur.core.scorer import usable_cores
from demur.core.tasks import Regression
from demur.core.tasks.decision import REASONS, Decision

BLOCK_CELLS = 400_000  # the usual size of a block, over which the cost of each call is spread
_MOST_NUMBERS = 6_000_000  # bounds memory: the cells of a block, and the answers to it
_ROWS_PER_CORE = 256  # a block of a wide table grows until every core has so many rows
_TRACES_PER_BATCH = 256  # bounds memory, since the waveforms of a batch are read whole
_EXAMPLES_PER_COLUMN = 5  # of unknown categories; so many fit in a line of the summary
_DECIMAL_FRACTION = r"^\s*[+-]?[0-9]*[.,][0-9]+\s*$"

Progress = Callable[[float], None]  # is called with the share of the input that has been read


class Batch(NamedTuple):
    """Some consecutive rows of the input, encoded for the model."""

    rows: Rows
    copied_columns: dict[str, Any]  # by name, what goes into the output beside the answers
    share_read: float  # of the whole input, up to the end of this batch


@dataclass
class Tally:
    """Running counts of what was decided, for the summary that follows the output.

    Attributes
    ----------
    unit : str
        What was decided on: "rows", "groups" or "events".
    rows : int
        How many of those there were.
    reasons : Counter
        How many were rejected for each reason.
    situations : Counter
        How many rows were in each situation, if the model has any.
    unknown : Counter
        For each column, how many cells held a category that the model does not know.
    examples : dict
        For each column, the first few such categories, with the row (from 1) of each.
    text_faults : dict
        For each column of free text, how many of its texts had each fault.
    """

    unit: str = "rows"
    rows: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    situations: Counter[str] = field(default_factory=Counter)
    unknown: Counter[str] = field(default_factory=Counter)
    examples: dict[str, dict[str, int]] = field(default_factory=dict)
    text_faults: dict[str, Counter[str]] = field(default_factory=dict)

    def add(self, decision: Decision) -> None:
        """Count the decision on the next rows of the input."""
        for row, cells in decision.unknown_categories.items():
            self.unknown.update(cells.keys())
            for column, text in cells.items():
                examples = self.examples.setdefault(column, {})
                if len(examples) < _EXAMPLES_PER_COLUMN:
                    examples.setdefault(text, self.rows + row + 1)
        for faults in decision.unfamiliar_texts.values():
            for column, fault in faults.items():
                self.text_faults.setdefault(column, Counter())[fault] += 1
        self.rows += len(decision)
        self.reasons.update(decision.reason[decision.rejected].tolist())
        if decision.situation is not None:
            self.situations.update(decision.situation.tolist())


def score(
    model: Model,
    inputs: Inputs,
    keep: Sequence[str],
    out: IO[bytes],
    progress: Progress,
    explain: int | None = None,
) -> Tally:
    """Write a line of CSV to `out` for each row, in the input's order, and return the counts.

    Each line starts with the input's columns that `keep` names, or by default with its
    identifiers. With `explain`, it ends with so many of the columns that weighed most. The next
    batch is read in a thread while the current one is scored.
    """
    tally = Tally()
    needs_header = True
    read_batches = _waveform_batches if inputs.are_waveforms() else _table_batches
    batches = read_batches(model, inputs, keep)
    with ThreadPoolExecutor(1) as reader:
        next_batch = reader.submit(next, batches, None)
        while (batch := next_batch.result()) is not None:
            next_batch = reader.submit(next, batches, None)
            decision = model.decide(batch.rows)
            answer_columns = decision_columns(model, decision)
            if explain:
                answer_columns |= weight_columns(model, batch.rows, decision, explain)
            copied_columns = {
                f"input_{name}" if name in answer_columns else name: values
                for name, values in batch.copied_columns.items()
            }
            out.write(safe_csv(copied_columns | answer_columns, needs_header))
            needs_header = False
            tally.add(decision)
            progress(batch.share_read)
    return tally


def score_groups(
    model: Model, inputs: Inputs, per: str, out: IO[bytes], progress: Progress
) -> Tally:
    """Write a line of CSV to `out` for each value of the column `per`, and return the counts.

    A group's rows may stand anywhere in the input, so all the answers are held until its end.
    """
    are_waveforms = inputs.are_waveforms()
    if are_waveforms:
        # Every batch of waveforms has the column "file". Any other comes from the --meta file.
        batches = _waveform_batches(model, inputs, [] if per == "file" else [per])
    else:
        batches = _table_batches(model, inputs, [per])
    answers = []
    groups: list[str | None] = []
    file_names: list[str] = []
    for batch in batches:
        answers.append(model.answers_to_pool(batch.rows, n_jobs=-1))
        if are_waveforms:
            group_column = batch.copied_columns[per]
            file_names += batch.copied_columns["file"]
        else:
            (group_column,) = batch.copied_columns.values()  # the file may spell `per` otherwise
        groups += [text or None for text in group_column]
        progress(batch.share_read)
    row_groups = checked_groups(np.array(groups, object), len(groups))
    _, decision = model.decide_answers(Answers.join(answers), row_groups)
    columns = {
        "group": decision.group.tolist(),
        "rows": decision.rows,
        **decision_columns(model, decision),
        "left_out": _left_out_column(decision, file_names),
    }
    out.write(safe_csv(columns, header=True))
    tally = Tally(unit="groups")
    tally.add(decision)
    return tally


def decision_columns(model: Model, decision: Decision) -> dict[str, Any]:
    """Return a decision as the output's columns, by name and in their order."""
    columns = _answer_columns(model, decision)
    if decision.situation is not None:
        columns["situation"] = pl.Series(decision.situation.tolist(), dtype=pl.String)
    return columns


def _answer_columns(model: Model, decision: Decision) -> dict[str, Any]:
    """Return the columns that every model of a task writes: the answer, and the verdict on it."""
    winners = [*model.rule_named(decision.rule).policy.order, BLEND]
    verdict = {
        "rejected": decision.rejected,
        "reason": _text_column(REASONS, decision.reason_index),
        "winner": _text_column(winners, decision.winner_index),
        "conf": decision.conf.astype(np.float32),
        "variance": decision.variance.astype(np.float32),
    }
    if isinstance(model.target, Regression):
        return {"value": decision.value, "lower": decision.lower, "upper": decision.upper} | verdict
    labels = model.target.keys
    by_class = decision.probabilities.T.astype(np.float32)  # [classes, rows]
    probabilities = {f"p_{label}": column for label, column in zip(labels, by_class, strict=True)}
    return {"label": _text_column(labels, decision.label_index)} | verdict | probabilities


def _text_column(texts: Sequence[str | None], positions: Ints) -> pl.Series:
    """Return the text at each position, without making a Python string for each row."""
    return pl.Series(texts, dtype=pl.String).gather(positions)


def _left_out_column(decision: Decision, file_names: Sequence[str]) -> list[str | None]:
    """Name the rows that were left out of each group's answer, or give None if none were.

    Waveforms go by their `file_names`. A table has none, and its rows go by their numbers.
    """
    column = []
    for group in range(len(decision)):
        rows = decision.left_out.get(group, ())
        names = [file_names[row] if file_names else f"row {row + 1}" for row in rows]
        column.append("; ".join(names) or None)
    return column


def _table_batches(model: Model, inputs: Inputs, keep: Sequence[str]) -> Iterator[Batch]:
    """Read a table in batches, with the columns in `keep`, or else its identifiers.

    A table without rows gives one empty batch, so that the output still gets its header.
    """
    if inputs.meta:
        raise OptionError("In predict, --meta gives the starts of waveforms; a table needs none.")
    numbers = columns_of_numbers(model.schema, keep)
    request = ReadRequest(inputs.options, model.schema.names, _block_cells(model), numbers=numbers)
    with open_table(inputs.path, request) as source:
        inputs.notes.extend(source.notes)
        blocks = source.blocks()
        first_block = next(blocks, None) or Block.of_rows([], len(source.names))
        if keep:
            positions = [source.find(name) for name in keep]
        else:
            positions = _identifier_positions(source, first_block, model)
        for block in chain([first_block], blocks):
            copied = {source.names[j]: block.column(j).str.strip_chars() for j in positions}
            yield Batch(source.rows_of(block, model.schema), copied, source.share_read)


def _block_cells(model: Model) -> int:
    """Return how many cells to read at once: enough for every core, within the bound on memory."""
    width = len(model.schema.names)
    wanted_cells = max(BLOCK_CELLS, _ROWS_PER_CORE * usable_cores() * width)
    answers_per_row = len(model.ensembles) * model.target.outputs
    most_rows = _MOST_NUMBERS // answers_per_row
    return min(wanted_cells, _MOST_NUMBERS, most_rows * width)


def _identifier_positions(source: Source, block: Block, model: Model) -> list[int]:
    """Return the positions of the columns that seem to identify a row, judging by some rows.

    Such a column is neither an input nor the target. It comes first in the table, is the model's
    identifier or named like one, or has a different value in every row and no fractions.
    """
    places = source.places(model.schema)
    input_positions = {places[column] for column in model.schema.input_columns}
    positions = []
    for position, name in enumerate(source.names):
        if position in input_positions or fold(name) == fold(model.target.column):
            continue
        cells = block.column(position)
        has_fractions = cells.str.contains(_DECIMAL_FRACTION).any()
        is_unique = not has_fractions and cells.drop_nulls().n_unique() == block.height > 0
        if position == 0 or position in places or is_named_like_identifier(name) or is_unique:
            positions.append(position)
    return positions


def _waveform_batches(model: Model, inputs: Inputs, keep: Sequence[str]) -> Iterator[Batch]:
    """Read waveforms in batches, with each one's file, window and `keep` columns of --meta."""
    recordings, meta = inputs.recordings(model.target.column, model.schema)
    if keep and meta is None:
        raise OptionError("For waveforms, --keep names columns of a --meta file.")
    meta_columns = {name: meta.text(name, missing_words=False) for name in keep if meta}
    for start in range(0, len(recordings), _TRACES_PER_BATCH):
        batch = recordings[start : start + _TRACES_PER_BATCH]
        rows, windows = waveform_rows(batch, meta, model.schema, inputs.channel)
        copied: dict[str, Any] = {"file": [recording.name for recording in batch]}
        for name, texts in meta_columns.items():
            copied[name] = texts[[recording.meta_row for recording in batch]]
        for key in ("start", "seconds", "time"):
            copied[f"window_{key}"] = [window[key] for window in windows]
        yield Batch(rows, copied, (start + len(batch)) / len(recordings))
