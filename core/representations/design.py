"""The design matrix, which every representation starts from."""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.schema import CLOCK, DATE, TEXT
from demur.core.data.times import DAY
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.transforms import Design
from demur.core.ensembles.views import View
from demur.core.kernels import steps as mode
from demur.core.representations.base import Represented

FLAGGED_CATEGORIES = 48  # the commonest of a column get a feature each
_SAMPLED_CELLS = 500_000
_PERIODS = (365.2425, 7.0, 1.0)  # days

Entry = tuple[int, int, float, float]  # a feature's column, mode, centre and scale


def designed(cells: Floats, design: Design, view: View | None = None) -> Represented:
    return Represented(cells, np.empty((len(cells), 0), np.float32), (), view).then(design)


def fit_design(data: TrainingSet) -> Represented:
    """Standardised numbers, flags for gaps and common categories, and the phases of dates."""
    cells, schema = data.cells, data.schema
    entries = standardise(cells, np.flatnonzero(schema.kinds != TEXT))
    time = data.timeline
    if time:  # a trend is not extrapolated: later rows are read as the last ones were
        until = [(j, mode.UNTIL, time.end, scale) for j, _, _, scale in entries if j == time.column]
        entries = [entry for entry in entries if entry[0] != time.column] + until * time.trend
    missing = np.isnan(cells).sum(axis=0)
    incomplete = np.flatnonzero((missing > max(1, len(cells) // 200)) & (missing < len(cells)))
    entries += [(j, mode.MISSING, 0.0, 1.0) for j in incomplete.tolist()]
    for j in schema.of_kind(TEXT).tolist():
        entries += [(j, mode.EQUALS, float(code), 2**0.5) for code in range(flag_count(data, j))]
    for j in schema.of_kind(DATE).tolist():
        days = cells[~np.isnan(cells[:, j]), j]
        for period in _PERIODS:
            # Within one cycle, a phase is only another name for the time.
            least = period * (2.5 if time and j == time.column else 1)
            if len(days) and np.ptp(days) > least and np.ptp(days % period) > 1e-6:
                entries += [(j, mode.CYCLE, at, 2 * np.pi / period) for at in (0.0, period / 4)]
    for j in schema.of_kind(CLOCK).tolist():
        entries += [(j, mode.CYCLE, at, 2 * np.pi / DAY) for at in (0.0, DAY / 4)]
    return designed(cells, design_of(entries))


def flag_count(data: TrainingSet, j: int) -> int:
    """Where categories are many, rare ones are left to their mean outcome and their spelling."""
    count = len(data.schema.categories[data.schema.names[j]])
    if count <= 2 * FLAGGED_CATEGORIES:
        return min(count, FLAGGED_CATEGORIES)
    codes = data.cells[data.cells[:, j] >= 0, j].astype(np.int64)
    return min(int((np.bincount(codes) > len(data) / 150).sum()), FLAGGED_CATEGORIES)


def standardise(cells: Floats, columns: Ints, dense: bool = False) -> list[Entry]:
    """Entries for those of `columns` that vary. Outliers are tamed before the scale is taken.

    Few rows tell the scale of `dense` columns, which have no rare values to miss.
    """
    most = max(_SAMPLED_CELLS // max(len(columns), 1), 128) if dense else 20_000
    sample = cells[:: max(1, len(cells) // most), columns]
    count = (~np.isnan(sample)).sum(axis=0)
    ordered, along = np.sort(sample, axis=0), np.arange(len(columns))
    low, high = (ordered[np.rint((count - 1) * q).astype(int), along] for q in (0.005, 0.995))
    tamed = np.where(high > low, np.clip(sample, 2 * low - high, 2 * high - low), sample)
    centre = np.nansum(tamed, axis=0) / np.maximum(count, 1)
    spread = np.sqrt(np.nansum(np.square(tamed - centre), axis=0) / np.maximum(count, 1))
    varies = np.flatnonzero(spread > 1e-13 * np.abs(centre) + 1e-150)
    own = (columns[varies].tolist(), centre[varies].tolist(), (1 / spread[varies]).tolist())
    return [(j, mode.NUMBER, at, scale) for j, at, scale in zip(*own, strict=True)]


def design_of(entries: list[Entry]) -> Design:
    source, modes, centre, scale = zip(*(entries or [(0, mode.NUMBER, 0.0, 0.0)]), strict=True)
    return Design(
        np.array(source, np.int32), np.array(modes, np.int32), np.array(centre), np.array(scale)
    )


def design_step(design: Represented) -> Design:
    step = design.steps[0]
    assert isinstance(step, Design)
    return step
