"""Find near copies: rows that lie far closer to each other than to any other row.

Replicates of one sample are such rows. Among a row's neighbours, sorted by distance, they show as a
gap after the first few.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.groups import connect, own_groups
from demur.core.tasks import Target

FEWEST_ROWS = 30  # in a smaller table, copies cannot be told from chance
MOST_COPIES = 48  # of one row; some neighbours must be left to show the gap after them
_NEIGHBOURS = 64  # how many of a row's nearest rows are looked at
_ROWS_PER_COPY = 15  # a set of near copies is small beside its table, unlike a cluster
_LEAST_SHARE = 0.15  # of the rows; fewer near copies could not bend a figure
_MOST_OUTCOME_DIFFERENCE = 0.7  # between near copies, over that to the next nearest rows

_STRICT_GAP = 4.5  # in usual gaps; chance seldom leaves one so wide
_LENIENT_GAP = 2.0  # in usual gaps; enough once the table is known to have near copies
_LEAST_STEP = 0.04  # in log distance, for each unit of the gap; less is no gap at any scale

_DIMENSIONS = 64  # a random projection to so many keeps the distances well enough
_COLUMNS_AT_ONCE = 512  # bounds the memory that a wide table takes
_CATEGORY_DIMENSIONS = 4  # each category is a random point on a sphere in so many
_CATEGORY_RADIUS = 0.7  # puts two categories about one unit apart, like two numbers

_PROBING_ROWS = 200  # a first look at so many rows spares most tables the full search
_PROBED_ROWS = 16_384  # the most rows among which the first look seeks their neighbours
_BLOCK_ROWS = 2048  # every pair within a block is compared
_PASSES = 3  # with other blocks each time, for the copies that a cut parted


class Neighbours(NamedTuple):
    """Some rows' nearest other rows, nearest first. Both arrays are [rows, neighbours]."""

    distances: Floats
    rows: Ints


def as_points(cells: Floats, is_text: Flags) -> Floats:
    """Place the rows in a space of few dimensions, in which every column counts alike.

    Text columns hold their categories' codes. The result is [rows, dimensions].
    """
    rng = np.random.default_rng(0)
    width = cells.shape[1]
    parts = []
    for columns in np.array_split(np.arange(width), -(-width // _COLUMNS_AT_ONCE)):
        coordinates = [_standardised(cells[:, columns[~is_text[columns]]])]
        coordinates += [_category_points(cells[:, j], rng) for j in columns[is_text[columns]]]
        points = np.hstack(coordinates)
        if points.shape[1] > _DIMENSIONS:
            points = points @ rng.standard_normal((points.shape[1], _DIMENSIONS), np.float32)
        parts.append(points)
    return np.asarray(sum(parts))


def _standardised(numbers: Floats) -> Floats:
    """Centre and scale each column, with NaNs at 0 and outliers drawn in. It changes `numbers`."""
    missing = np.isnan(numbers)
    numbers[missing] = 0
    numbers -= numbers.sum(axis=0) / np.maximum(len(numbers) - missing.sum(axis=0), 1)
    numbers[missing] = 0
    return np.asarray(np.arcsinh(numbers / (numbers.std(axis=0) + 1e-150)), np.float32)


def _category_points(cells: Floats, rng: np.random.Generator) -> Floats:
    """Give each category of a column a random point, and return each row's point."""
    # A missing value becomes 0, and an unseen category 1.
    codes = np.nan_to_num(cells, nan=-2).astype(np.int64) + 2
    directions = rng.standard_normal((codes.max() + 1, _CATEGORY_DIMENSIONS), np.float32)
    points = _CATEGORY_RADIUS * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return np.asarray(points[codes])


def neighbours_of(points: Floats, rows: Ints) -> Neighbours:
    """Find the nearest other points of the points at `rows`, by comparing them with all."""
    points = points.astype(np.float64)
    count = min(_NEIGHBOURS, len(points) - 1)
    norms = np.square(points).sum(axis=1)
    # A row's own norm does not change the order of its neighbours, so it is added afterwards.
    squares = points[rows] @ (-2 * points.T) + norms
    squares[np.arange(len(rows)), rows] = np.inf
    nearest = np.argpartition(squares, count - 1, axis=1)[:, :count]
    squares = np.take_along_axis(squares, nearest, axis=1) + norms[rows, None]
    order = np.argsort(squares, axis=1)
    distances = np.sqrt(np.take_along_axis(squares, order, axis=1).clip(1e-12))
    return Neighbours(distances, np.take_along_axis(nearest, order, axis=1))


def find_near_copies(points: Floats, y: Array, target: Target) -> Ints | None:
    """Return a group for each point, which near copies share.

    Return None unless near copies are many, and tend to share their outcome `y`.
    """
    rng = np.random.default_rng(0)
    rows = len(points)
    if rows < FEWEST_ROWS or not _some_have_gaps(points, rng):
        return None
    links = []
    has_twin = np.zeros(rows, np.bool_)
    outcome_differences = np.zeros(2)  # to the nearest twin, and to the nearest other row
    for _ in range(1 if rows <= _BLOCK_ROWS else _PASSES):
        for block in _blocks(points, np.arange(rows), _BLOCK_ROWS, rng):
            neighbours = neighbours_of(points[block], np.arange(len(block)))
            counts = _count_before_gap(neighbours.distances, rows, _STRICT_GAP)
            twins = np.unique(_mutual_links(neighbours.rows, counts, closed_sets_only=True))
            if not len(twins):
                continue
            has_twin[block[twins]] = True
            compared = block[[neighbours.rows[twins, 0], neighbours.rows[twins, counts[twins]]]]
            outcome_differences += target.loss(y[compared], y[block[twins]]).sum(axis=1)
            links.append(block[_generous_links(neighbours, counts, twins, rows)])
    if has_twin.mean() < _LEAST_SHARE:
        return None
    # Rows that only share a rare category are close too, but their outcomes are their own.
    to_twins, to_others = outcome_differences
    if to_twins > _MOST_OUTCOME_DIFFERENCE * to_others:
        return None
    return connect(own_groups(rows), np.hstack(links))


def _some_have_gaps(points: Floats, rng: np.random.Generator) -> bool:
    """Say whether enough of a small sample of the points have a gap among their neighbours."""
    block = next(_blocks(points, np.arange(len(points)), _PROBED_ROWS, rng))
    sample = rng.permutation(len(block))[:_PROBING_ROWS]
    distances = neighbours_of(points[block], sample).distances
    has_gap = _count_before_gap(distances, len(points), _STRICT_GAP) > 0
    return bool(has_gap.mean() >= _LEAST_SHARE / 2)


def _blocks(points: Floats, rows: Ints, most: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Yield sets of at most `most` nearby rows, by halving them along random directions."""
    if len(rows) <= most:
        yield rows
        return
    order = np.argsort(points[rows] @ rng.standard_normal(points.shape[1], np.float32))
    for half in np.array_split(rows[order], 2):
        yield from _blocks(points, half, most, rng)


def _count_before_gap(distances: Floats, table_rows: int, least_gap: float) -> Ints:
    """Count each row's neighbours that come before a gap which chance would seldom leave.

    `distances` is [rows, neighbours], nearest first. Among independent rows, j log(d[j+1] / d[j])
    is exponential, with the same mean for every j. A gap is that figure over its mean.
    """
    places = np.arange(1, distances.shape[1])
    steps = np.diff(np.log(distances), axis=1)
    gaps = places * steps
    usual_gap = np.median(gaps[:, len(places) // 2 :].mean(axis=1)) + 1e-9
    # A later gap must be wider, or the many later places would offer one by chance.
    excess = gaps / usual_gap - 2 * np.log(places) - least_gap
    excess[steps < _LEAST_STEP * least_gap] = -1
    most_copies = min(MOST_COPIES, max(2, table_rows // _ROWS_PER_COPY))
    excess = excess[:, :most_copies]
    return np.where(excess.max(axis=1) > 0, excess.argmax(axis=1) + 1, 0)


def _generous_links(neighbours: Neighbours, counts: Ints, twins: Ints, table_rows: int) -> Ints:
    """Return links [2, pairs] between those of some nearby rows that may be near copies.

    Beside the `counts` neighbours before a clear gap, it links those before a slighter one, and
    those that are as close as the `twins` are. A copy that is missed leaks, while a wrong link
    costs next to nothing.
    """
    distances = neighbours.distances
    as_close_as_twins = (distances <= np.median(distances[twins, 0])).sum(axis=1)
    before_slight_gap = _count_before_gap(distances, table_rows, _LENIENT_GAP)
    counts = np.maximum(np.maximum(counts, as_close_as_twins), before_slight_gap)
    return _mutual_links(neighbours.rows, counts, closed_sets_only=False)


def _mutual_links(nearest: Ints, counts: Ints, closed_sets_only: bool) -> Ints:
    """Return links [2, pairs] between rows that have each other among their `counts` nearest.

    With `closed_sets_only`, a row keeps its links only if every one of them is returned, by a row
    with the same count.
    """
    size = len(nearest)
    rows, places = np.nonzero(np.arange(nearest.shape[1]) < counts[:, None])
    others = nearest[rows, places]
    is_returned = np.isin(rows * size + others, others * size + rows)
    if closed_sets_only:
        is_returned &= counts[rows] == counts[others]
        is_returned &= np.bincount(rows, is_returned, size)[rows] == counts[rows]
    return np.array([rows[is_returned], others[is_returned]])
