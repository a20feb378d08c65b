"""Score a file of any length a block at a time, so that memory stays bounded."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from demur.app.batch.inputs import Inputs, waveform_rows
from demur.app.tables.grid import Block, Request
from demur.app.tables.reading import Source, open_table
from demur.app.tables.writing import safe_csv
from demur.core.arrays import Ints
from demur.core.data.cells import fold
from demur.core.data.groups import checked_groups
from demur.core.data.rows import Rows
from demur.core.datasets.identifiers import is_named_like_one
from demur.core.deciding.answers import Answers
from demur.core.ensembles.base import BLEND
from demur.core.errors import OptionError
from demur.core.model import Model
from demur.core.scorer import usable_cores
from demur.core.tasks.decision import REASONS, Decision

BLOCK_CELLS = 400_000
_MOST = 6_000_000  # cells in a block, and answers of all ensembles on it
_ROWS_PER_CORE = 256
_TRACES = 256
_EXAMPLES = 5


class Batch(NamedTuple):
    rows: Rows
    own: dict[str, Any]  # the user's columns that go into the output
    share_read: float


@dataclass
class Tally:
    unit: str = "rows"
    rows: int = 0
    reasons: Counter[str] = field(default_factory=Counter)  # of the rejected rows
    unknown: Counter[str] = field(default_factory=Counter)  # cells, by column
    examples: dict[str, dict[str, int]] = field(default_factory=dict)  # texts, and their first rows

    def add(self, decision: Decision) -> None:
        for row, cells in decision.unknown_categories.items():
            self.unknown.update(cells.keys())
            for column, text in cells.items():
                if len(examples := self.examples.setdefault(column, {})) < _EXAMPLES:
                    examples.setdefault(text, self.rows + row + 1)
        self.rows += len(decision)
        self.reasons.update(decision.reason[decision.rejected].tolist())


def score(
    model: Model,
    inputs: Inputs,
    keep: Sequence[str],
    out: IO[bytes],
    progress: Callable[[float], None],
) -> Tally:
    """Writes CSV in the input's order. The next block is read while this one is scored."""
    tally, header = Tally(), True
    read = _waveform_batches if inputs.are_waveforms() else _table_batches
    batches = read(model, inputs, keep)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            decision = model.decide(batch.rows)
            answer = decision_columns(model, decision)
            own = {f"input_{n}" if n in answer else n: v for n, v in batch.own.items()}
            out.write(safe_csv(own | answer, header))
            header = False
            tally.add(decision)
            progress(batch.share_read)
    return tally


def score_groups(
    model: Model, inputs: Inputs, per: str, out: IO[bytes], progress: Callable[[float], None]
) -> Tally:
    """One line a group. A group's rows may stand anywhere, so their answers are kept to the end."""
    waveforms = inputs.are_waveforms()
    read, keep = (
        _waveform_batches if waveforms else _table_batches,
        [per] * (per != "file" or not waveforms),
    )
    parts, groups, names = [], [], list[str]()
    for batch in read(model, inputs, keep):
        parts.append(model.scorer.local(batch.rows, -1))
        column = batch.own[per] if waveforms else next(iter(batch.own.values()))
        groups += [text or None for text in column]
        names += batch.own["file"] if waveforms else []
        progress(batch.share_read)
    checked = checked_groups(np.array(groups, object), len(groups))
    _, decision = model.decide_answers(Answers.join(parts), checked)
    left_out = [
        "; ".join(
            names[row] if waveforms else f"row {row + 1}" for row in decision.left_out.get(k, ())
        )
        for k in range(len(decision))
    ]
    own = {"group": decision.group.tolist(), "rows": decision.rows}
    answer = decision_columns(model, decision)
    out.write(safe_csv(own | answer | {"left_out": [text or None for text in left_out]}, True))
    tally = Tally(unit="groups")
    tally.add(decision)
    return tally


def decision_columns(model: Model, decision: Decision) -> dict[str, Any]:
    def named(names: Sequence[str | None], places: Ints) -> pl.Series:
        return pl.Series(names, dtype=pl.String).gather(places)

    verdict = {
        "rejected": decision.rejected,
        "reason": named(REASONS, decision.reason_index),
        "winner": named(
            [*model.rule_named(decision.rule).policy.order, BLEND], decision.winner_index
        ),
        "conf": decision.conf.astype(np.float32),
        "variance": decision.variance.astype(np.float32),
    }
    if decision.regression:
        return {"value": decision.value, "lower": decision.lower, "upper": decision.upper} | verdict
    keys, shares = model.target.keys, decision.probabilities.T.astype(np.float32)
    probabilities = {f"p_{key}": share for key, share in zip(keys, shares, strict=True)}
    return {"label": named(keys, decision.label_index)} | verdict | probabilities


def _table_batches(model: Model, inputs: Inputs, keep: Sequence[str]) -> Iterator[Batch]:
    if inputs.meta:
        raise OptionError("In predict, --meta gives the starts of waveforms; a table needs none.")
    request = Request(inputs.options, model.schema.names, _block_cells(model))
    with open_table(inputs.path, request) as source:
        inputs.notes.extend(source.notes)
        blocks = source.blocks()
        first = next(blocks, None) or Block.of_rows([], len(source.names))
        kept = [source.find(name) for name in keep] or _identifiers(source, first, model)
        for block in chain([first], blocks):
            own = {source.names[j]: block.column(j).str.strip_chars() for j in kept}
            yield Batch(source.rows_of(block, model.schema), own, source.share_read)


def _block_cells(model: Model) -> int:
    """Enough rows for every core, but never so many cells or answers that memory suffers."""
    width = len(model.schema.names)
    wanted = max(BLOCK_CELLS, _ROWS_PER_CORE * usable_cores() * width)
    answered = _MOST // (len(model.ensembles) * model.target.outputs)
    return min(wanted, _MOST, answered * width)


def _identifiers(source: Source, block: Block, model: Model) -> list[int]:
    """Of the columns that the model does not read, the first and those that look like an id."""
    used, found = set(source.places(model.schema)), []
    for j, name in enumerate(source.names):
        if j in used or fold(name) == fold(model.target.column):
            continue
        cells = block.column(j)
        whole = not cells.str.contains(r"^\s*[+-]?[0-9]*[.,][0-9]+\s*$").any()
        distinct = whole and cells.drop_nulls().n_unique() == block.height > 0
        if j == 0 or is_named_like_one(name) or distinct:
            found.append(j)
    return found


def _waveform_batches(model: Model, inputs: Inputs, keep: Sequence[str]) -> Iterator[Batch]:
    found, meta = inputs.recordings(model.target.column, model.schema)
    if keep and meta is None:
        raise OptionError("For waveforms, --keep names columns of a --meta file.")
    kept = {name: meta.text(name, missing_words=False) for name in keep if meta}
    for at in range(0, len(found), _TRACES):
        part = found[at : at + _TRACES]
        rows, used = waveform_rows(part, meta, model.schema, inputs.channel)
        own: dict[str, Any] = {"file": [one.name for one in part]}
        own |= {name: texts[[one.meta_row for one in part]] for name, texts in kept.items()}
        own |= {f"window_{key}": [w[key] for w in used] for key in ("start", "seconds", "time")}
        yield Batch(rows, own, (at + len(part)) / len(found))
