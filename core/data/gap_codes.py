"""Numbers that stand for a missing value, such as -200 or 9999.

A code is a round negative number or a run of nines, which piles up far outside the rest of its
column. A pile at zero, or at a cap that the other values come up to, is a real value.
"""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.cells import as_text

_FEWEST_ROWS = 3  # that make a pile
_MOST_CODES = 3  # at one end of a column; surveys tell reasons apart, as with -9, -8 and -7
_NEIGHBOURS = 10  # the nearest other values, whose spacing shows how a column thins out
_FAR_IN_STEPS = 4  # a code lies at least so many of those spacings beyond them
_NINES = re.compile(r"9+(\.9+)?")
_BEGINS_WITH_NINES = re.compile(r"-99.*|-9\.9+")  # such as -999.25, the code of well logs
_NOTED_COLUMNS = 6  # for each code; so many fit on a line


def find_gap_codes(cells: Floats, columns: Sequence[int]) -> dict[int, tuple[float, ...]]:
    """Return the codes of each of these columns of cells [rows, columns] that has any.

    A code that piles up in one column needs no pile in the others.
    """
    lowest = np.fmin.reduce(cells, axis=0)
    highest = np.fmax.reduce(cells, axis=0)
    suspects = [j for j in columns if _is_negative_code(lowest[j]) or _is_nines(highest[j])]
    piled = {code for j in suspects for code in gap_codes_among(cells[:, j])}
    if not piled:
        return {}
    codes = {j: gap_codes_among(cells[:, j], piled) for j in suspects}
    return {j: found for j, found in codes.items() if found}


def gap_codes_among(values: Floats, known: Collection[float] = ()) -> tuple[float, ...]:
    """Return the codes among a column's values [rows]. Those that are `known` need no pile."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    counts[np.isin(distinct, list(known))] += _FEWEST_ROWS
    low = high = 0  # how many values at each end are codes
    for count in range(1, min(_MOST_CODES, len(distinct) - 2) + 1):
        are_negative = all(map(_is_negative_code, distinct[:count]))
        is_sign_odd = distinct[count] >= 0
        # Among other negative values, -1 is the floor of a correlation, a return or a scale.
        is_floor = distinct[0] == -1 and not is_sign_odd
        if are_negative and not is_floor and _stand_apart(distinct, counts, count, is_sign_odd):
            low = count
        are_nines = _are_nines(distinct[-count:])
        if are_nines and _stand_apart(-distinct[::-1], counts[::-1], count, is_sign_odd=False):
            high = count
    return (*distinct[:low].tolist(), *distinct[len(distinct) - high :].tolist())


def _stand_apart(distinct: Floats, counts: Ints, count: int, is_sign_odd: bool) -> bool:
    """Say whether the first `count` of some rising values make a pile far below the others.

    The distance to the others must be several of the steps between those. Unless the pile alone is
    negative, it must also exceed the distance from there to their median.
    """
    if counts[:count].max() < _FEWEST_ROWS:
        return False
    others, other_counts = distinct[count:], counts[count:]
    distance = others[0] - distinct[count - 1]
    steps = np.diff(others[:_NEIGHBOURS])
    if is_sign_odd:
        return bool(distance >= _FAR_IN_STEPS * np.median(steps))
    median = others[np.searchsorted(other_counts.cumsum(), other_counts.sum() / 2)]
    return bool(distance >= max(_FAR_IN_STEPS * steps.max(), median - others[0]))


def _is_negative_code(value: float) -> bool:
    """Say whether a value is a negative number that someone might have chosen as a code."""
    return bool(value < 0 and (value % 1 == 0 or _BEGINS_WITH_NINES.fullmatch(_written(value))))


def _is_nines(value: float) -> bool:
    """Say whether a value is positive, and written with nines alone."""
    return bool(value >= 9 and _NINES.fullmatch(_written(value)))


def _are_nines(values: Floats) -> bool:
    """Say whether some rising values are all nines, or lead up to nines as 97, 98 and 99 do."""
    is_run = values[-1] - values[0] < _MOST_CODES and not (values[:-1] % 1).any()
    return _is_nines(values[-1]) and (is_run or all(map(_is_nines, values)))


def _written(value: float) -> str:
    """Return a number as it was typed, even if it has since been a float32."""
    return as_text(value) if value % 1 == 0 else str(np.float32(value))


def without_codes(cells: Floats, columns: Ints, codes: Floats) -> Floats:
    """Return cells [rows, columns] with NaN wherever one of `columns` has its entry in `codes`.

    The cells may be the user's own array, so they are copied before any is changed.
    """
    # A code such as -999.9 is another number once it has been a float32.
    rows, places = np.nonzero(np.isclose(cells[:, columns], codes, rtol=2**-24, atol=0))
    if len(rows):
        cells = cells.copy()
        cells[rows, columns[places]] = np.nan
    return cells


def listed_codes(codes: Sequence[float]) -> str:
    """Return codes as a user would type them, with commas between."""
    return ",".join(map(_written, codes))


def notes_on_gap_codes(codes_by_column: Mapping[str, tuple[float, ...]]) -> list[str]:
    """Return a sentence for the user on each set of codes, which names its columns."""
    columns_by_codes: dict[tuple[float, ...], list[str]] = {}
    for name, codes in codes_by_column.items():
        columns_by_codes.setdefault(codes, []).append(name)
    notes = []
    for codes, names in columns_by_codes.items():
        listed = ", ".join(map(repr, names[:_NOTED_COLUMNS]))
        if len(names) > _NOTED_COLUMNS:
            listed += f" and {len(names) - _NOTED_COLUMNS:,} more"
        numbers = " or ".join(map(_written, codes))
        notes.append(f"In {listed}, {numbers} is read as a missing value, now and in new rows.")
    return notes
