"""Find copies and near copies of rows, where they are more than chance would make."""

from collections.abc import Iterator

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.groups import connect, own_groups

_LEAST_ROWS = 30
_LEAST_COPIES, _LEAST_NEAR = 0.02, 0.15  # shares of the rows; fewer could not bend a figure
_BEYOND_CHANCE = 5  # times the equal pairs that chance would give
_NEIGHBOURS, _LARGEST = 64, 48  # looked at, and the most that can be one row's near copies
_DIMENSIONS = 64
_PROBES, _PROBED, _BLOCK = 200, 16_384, 2048  # rows
_SHARED_OUTCOME = 0.7  # near copies' difference in outcome, over that of the next nearest rows
_STRICT, _LENIENT = 4.5, 2.0  # a gap's size, in units of the usual one


def find_copies(cells: Floats, is_text: Flags, y: Array, classes: bool) -> Ints:
    """A group for each row. Text columns hold their categories' codes."""
    rows = len(cells)
    groups = own_groups(rows)
    if rows < _LEAST_ROWS or not cells.shape[1]:
        return groups
    hashes = _block_hashes(cells)
    _, first, equal = np.unique(hashes.sum(axis=0), return_index=True, return_inverse=True)
    near = None
    if _has_room(cells, is_text):
        near = _near_copies(_as_points(cells[first], is_text), y[first], classes)
    found = [equal, near[equal]] if near is not None else [equal] * _beyond_chance(hashes)
    for wider in found:
        # A row that is this common will come again, as an all-zero row does.
        common = np.bincount(wider)[wider] > max(_LARGEST + 1, rows // 50)
        groups = connect(np.where(common, rows + groups, wider))
    return groups


def first_of_equal(cells: Floats) -> Ints:
    """The distinct rows' positions, in order."""
    return np.sort(np.unique(_block_hashes(cells).sum(axis=0), return_index=True)[1])


def nearest_rows(cells: Floats, is_text: Flags) -> Ints:
    """Each row's nearest other row. It compares every pair."""
    return _neighbours(_as_points(cells, is_text), np.arange(len(cells)))[1][:, 0]


def _block_hashes(cells: Floats) -> Array:
    """[up to 32 blocks of columns, rows]. Their sum hashes the row."""
    width, hashes = cells.shape[1], []
    factors = np.asarray(np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64)) | 1
    for block in np.array_split(np.arange(width), min(width, 32)):
        words = (np.nan_to_num(cells[:, block], nan=-1.5e300) + 0.0).view(np.uint64)
        mixed = (words ^ words >> np.uint64(32)) * factors[block]
        hashes.append(((mixed ^ mixed >> np.uint64(29)) * factors[block]).sum(axis=1))
    return np.array(hashes)


def _equal_pairs(hashes: Array) -> float:
    counts = np.unique(hashes, return_counts=True)[1]
    return float(counts @ (counts - 1) / 2)


def _beyond_chance(hashes: Array) -> bool:
    """Where rows are equal by chance, many more pairs are equal in all but a few columns."""
    whole = hashes.sum(axis=0)
    rows, counts = len(whole), np.unique(whole, return_counts=True)[1]
    if len(hashes) < 2 or counts[counts > 1].sum() < _LEAST_COPIES * rows:
        return False
    equal, chance = _equal_pairs(whole), 0.0
    for size in (size for size in (1, 2, 4, 8, 16) if size < len(hashes)):
        for at in range(0, len(hashes), size):
            part = hashes[at : at + size].sum(axis=0)
            agreeing = min(_equal_pairs(part) / (rows * (rows - 1) / 2), 0.8)
            nearly = _equal_pairs(whole - part) - equal
            chance = max(chance, nearly * agreeing / (1 - agreeing))
    return equal > _BEYOND_CHANCE * (chance + 1)


def _has_room(cells: Floats, is_text: Flags) -> bool:
    """Whether rows can be near each other without being equal in nearly every column."""
    if cells.shape[1] >= 20:
        return True
    return sum(len(np.unique(column)) >= 10 for column in cells[:_BLOCK, ~is_text].T) >= 3


def _as_points(cells: Floats, is_text: Flags) -> Floats:
    """Rows in a space of few dimensions, in which every column counts alike."""
    rng, parts = np.random.default_rng(0), []
    for block in np.array_split(np.arange(cells.shape[1]), -(-cells.shape[1] // 512)):
        numbers = cells[:, block[~is_text[block]]]
        missing = np.isnan(numbers)
        numbers[missing] = 0
        numbers -= numbers.sum(axis=0) / np.maximum(len(cells) - missing.sum(axis=0), 1)
        numbers[missing] = 0
        columns = [np.arcsinh(numbers / (numbers.std(axis=0) + 1e-150)).astype(np.float32)]
        for j in block[is_text[block]]:
            codes = np.nan_to_num(cells[:, j], nan=-2).astype(np.int64) + 2
            places = rng.standard_normal((codes.max() + 1, 4), np.float32)
            columns.append((0.7 * places / np.linalg.norm(places, axis=1, keepdims=True))[codes])
        points = np.hstack(columns)
        if points.shape[1] > _DIMENSIONS:
            points = points @ rng.standard_normal((points.shape[1], _DIMENSIONS), np.float32)
        parts.append(points)
    return np.asarray(sum(parts))


def _near_copies(points: Floats, y: Array, classes: bool) -> Ints | None:
    """Groups of rows that lie far closer to each other than to any other row, if they are many."""
    rng, rows = np.random.default_rng(0), len(points)
    if rows < _LEAST_ROWS:
        return None
    probed = next(_blocks(points, np.arange(rows), _PROBED, rng))
    asked = rng.permutation(len(probed))[:_PROBES]
    distances, _ = _neighbours(points[probed], asked)
    if np.mean(_before_gap(distances, rows, _STRICT) > 0) < _LEAST_NEAR / 2:
        return None
    links, closed, apart = [], np.zeros(rows, np.bool_), np.zeros(2)
    for _ in range(1 if rows <= _BLOCK else 3):  # again, for the copies that a cut parted
        for block in _blocks(points, np.arange(rows), _BLOCK, rng):
            distances, nearest = _neighbours(points[block], np.arange(len(block)))
            counts = _before_gap(distances, rows, _STRICT)
            twins = np.unique(_mutual(nearest, counts, closed=True))
            if not len(twins):
                continue
            closed[block[twins]] = True
            others = y[block[[nearest[twins, 0], nearest[twins, counts[twins]]]]]
            steps = others - y[block[twins]]
            apart += (steps != 0 if classes else np.square(steps)).sum(axis=1)
            # A copy that is missed leaks, while a wrong link costs next to nothing.
            close = (distances <= np.median(distances[twins, 0])).sum(axis=1)
            wider = np.maximum(np.maximum(counts, close), _before_gap(distances, rows, _LENIENT))
            links.append(block[_mutual(nearest, wider, closed=False)])
    # Rows that only share a rare category are close too, but their outcomes are their own.
    if closed.mean() < _LEAST_NEAR or apart[0] > _SHARED_OUTCOME * apart[1]:
        return None
    return connect(own_groups(rows), np.hstack(links))


def _blocks(points: Floats, rows: Ints, most: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Halve along random directions, so that the search need not compare every pair of rows."""
    if len(rows) <= most:
        yield rows
        return
    order = np.argsort(points[rows] @ rng.standard_normal(points.shape[1], np.float32))
    for half in np.array_split(rows[order], 2):
        yield from _blocks(points, half, most, rng)


def _neighbours(points: Floats, asked: Ints) -> tuple[Floats, Ints]:
    """The distances and positions of the nearest other rows, nearest first."""
    points, count = points.astype(np.float64), min(_NEIGHBOURS, len(points) - 1)
    norms = np.square(points).sum(axis=1)
    squares = points[asked] @ (-2 * points.T) + norms
    squares[np.arange(len(asked)), asked] = np.inf
    nearest = np.argpartition(squares, count - 1, axis=1)[:, :count]
    squares = np.take_along_axis(squares, nearest, axis=1) + norms[asked, None]
    order = np.argsort(squares, axis=1)
    distances = np.sqrt(np.take_along_axis(squares, order, axis=1).clip(1e-12))
    return distances, np.take_along_axis(nearest, order, axis=1)


def _before_gap(distances: Floats, rows: int, level: float) -> Ints:
    """How many of each row's neighbours come before a gap that chance would seldom leave.

    Among independent rows, j log(d[j+1] / d[j]) is exponential, with the same mean for every j.
    """
    places = np.arange(1, distances.shape[1])
    steps = np.diff(np.log(distances), axis=1)
    gaps = places * steps
    usual = np.median(gaps[:, len(places) // 2 :].mean(axis=1)) + 1e-9
    excess = gaps / usual - 2 * np.log(places) - level
    excess[steps < 0.04 * level] = -1
    excess = excess[:, : min(_LARGEST, max(2, rows // 15))]
    return np.where(excess.max(axis=1) > 0, excess.argmax(axis=1) + 1, 0)


def _mutual(nearest: Ints, counts: Ints, closed: bool) -> Ints:
    """Links [2, pairs] between rows that each have the other before their gap.

    With `closed`, only of rows whose links are all returned, by rows with as many.
    """
    rows, places = np.nonzero(np.arange(nearest.shape[1]) < counts[:, None])
    others, size = nearest[rows, places], len(nearest)
    returned = np.isin(rows * size + others, others * size + rows)
    if closed:
        returned &= counts[rows] == counts[others]
        returned &= np.bincount(rows, returned, size)[rows] == counts[rows]
    return np.array([rows[returned], others[returned]])
