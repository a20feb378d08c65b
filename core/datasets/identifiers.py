"""Tell a column that names its rows, or whom they are about, from one that describes them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.frames import is_row_names
from demur.core.data.groups import own_groups

_ID = re.compile(r"(?i:^id[_ .-]|(^|[_ .-])(id|uuid|guid)$)|[a-z](Id|ID)$")
_PERHAPS = re.compile(r"(^|[_ .-])(key|index|nr|no|number)\.?$", re.IGNORECASE)  # or price_index
_WHO = (
    "patient|subject|subj|participant|respondent|person|individual|customer|cust|client|user|"
    "member|account|employee|student|household|applicant|borrower|sample|specimen|animal|device"
)
_ENTITY = re.compile(rf"(id|uuid|guid|{_WHO})[_ .-]?(id|code|key|nr|no|num|number)?\.?", re.I)
# A place or a kind, whose values new rows will share.
_CATEGORY = re.compile(
    r"(^|[^a-z])(zip(code)?|post(al)?[_ .-]?code|postal|plz|cep|fips|region|district|county|city|"
    r"town|state|country|area|zone|location|category|type|class|brand)(id)?([^a-z]|$)"
)
_ENOUGH = 20  # rows or values, for a pattern among them to mean anything
_CANDIDATES, _PROBED_COLUMNS, _PAIRS = 64, 48, 600
_ALIKE = 0.3  # the share of two rows' usual difference that sharing an identifier takes away


def words_of(name: str) -> str:
    """In lower case, with camelCase parted."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def is_named_like_one(name: str) -> bool:
    return bool(_ID.search(name) or _PERHAPS.search(name))


def names_an_entity(name: str) -> bool:
    return bool(_ENTITY.fullmatch(name.strip()))


def is_identifier(name: str, values: Array) -> bool:
    """Text that differs in nearly every row, a row counter, or many values under a name like id."""
    if is_row_names(name):
        return True
    if values.dtype.kind in "MmU":  # dates, durations and times of day
        return False
    if values.dtype.kind == "O":
        present = [text for text in values.tolist() if text is not None]
        distinct = len(set(present))
        unique = distinct >= max(0.95 * len(present), _ENOUGH)
    else:
        if (values % 1 > 0).any():
            return False
        distinct = len(np.unique(values))
        unique = distinct == len(values) >= _ENOUGH and (
            np.ptp(values) == distinct - 1 or is_named_like_one(name)
        )
    return bool(unique or (_ID.search(name) and distinct > max(len(values) / 5, 2)))


class Columns(NamedTuple):
    """A table as numbers. Text is coded in alphabetical order, and a missing value is NaN."""

    names: tuple[str, ...]
    cells: Floats
    is_text: Flags

    def codes(self, j: int) -> Ints:
        """In the order of the values. Each missing one has a code of its own."""
        return np.unique(self.cells[:, j], return_inverse=True, equal_nan=False)[1]

    def is_label(self, j: int) -> bool:
        """Whether its values can be names, and not amounts."""
        values = self.cells[~np.isnan(self.cells[:, j]), j]
        if self.is_text[j]:
            return True
        if not len(values) or (values % 1 > 0).any():
            return False
        distinct = np.unique(values)
        even = np.linspace(distinct[0], distinct[-1], len(distinct))
        handed_out = np.abs(distinct - even).max() <= 0.15 * np.ptp(distinct)
        return bool(self.is_named(j) or handed_out or j == 0 or (np.diff(values) >= 0).all())

    def is_fine(self, j: int) -> bool:
        """Whether it is recorded so finely that strangers seldom share a value, as with births."""
        distinct = np.unique(self.cells[~np.isnan(self.cells[:, j]), j])
        return bool(np.ptp(distinct) > 30 * len(distinct) * np.diff(distinct).min())

    def is_named(self, j: int) -> bool:
        return is_named_like_one(self.names[j]) or names_an_entity(self.names[j])


def find_identifiers(columns: Columns, y: Floats, classes: bool, distinct: Ints) -> list[int]:
    """The columns whose repeated values mark one entity, likeliest first.

    `distinct` lists the rows that are not copies of earlier ones.
    """
    kept, scores = columns._replace(cells=columns.cells[distinct]), {}
    probed = None
    for j in _candidates(columns):
        probed = probed or _Probe.of(kept, y[distinct], classes)
        name, sizes = columns.names[j], np.bincount(columns.codes(j))
        if not (label := columns.is_label(j)) and not (_are_regular(sizes) and columns.is_fine(j)):
            continue
        named = label and _is_named(name)
        alike = _evidence(probed, j, kept.codes(j), named)
        many = len(sizes) >= min(30, len(y) ** 0.5)
        if alike or (named and many and (names_an_entity(name) or sizes.mean() <= _ENOUGH)):
            scores[j] = alike + 2 * named + names_an_entity(name) + label
    return sorted(scores, key=lambda j: -scores[j])


def _candidates(columns: Columns) -> Iterator[int]:
    """Columns with many values, of which some repeat and none fills a quarter of the rows."""
    rows, named = len(columns.cells), np.array([*map(_is_named, columns.names)])
    order = np.lexsort((~columns.is_text, ~named))[:2048]
    ordered = np.sort(columns.cells[:, order], axis=0)
    repeats = (ordered[1:] == ordered[:-1]).sum(axis=0)
    crowded = (ordered[rows // 4 + 1 :] == ordered[: rows - rows // 4 - 1]).any(axis=0)
    values = (~np.isnan(ordered)).sum(axis=0) - repeats
    fits = ~crowded & (values >= np.where(named[order], 8, _ENOUGH))
    fits &= repeats >= np.where(named[order], 0.01, 0.1) * rows
    for j in order[fits][:_CANDIDATES].tolist():
        if not _CATEGORY.search(words_of(columns.names[j])):
            yield j


def _is_named(name: str) -> bool:
    return names_an_entity(name) or bool(_ID.search(name))


def _are_regular(sizes: Ints) -> bool:
    return bool(sizes.std() <= 1.1 * sizes.mean())


class _Probe(NamedTuple):
    """Some of the columns and then the outcome, as ranks or as codes."""

    places: Ints
    values: Floats  # [rows, places + 1]
    unordered: Flags

    @classmethod
    def of(cls, columns: Columns, y: Floats, classes: bool) -> "_Probe":
        places = np.random.default_rng(0).permutation(len(columns.names))[:_PROBED_COLUMNS]
        values = np.column_stack([columns.cells[:, places], y])
        ranks = [np.searchsorted(np.sort(column), column) for column in values.T]
        return cls(
            places, np.transpose(ranks) / len(y), np.append(columns.is_text[places], classes)
        )

    def differences(self, rows: Ints, others: Ints) -> Floats:
        apart = self.values[rows] - self.values[others]
        return np.where(self.unordered, apart != 0, np.square(apart))


def _evidence(probe: _Probe, j: int, codes: Ints, named: bool) -> float:
    """Above 0 if rows that share a value are about one entity.

    They are compared with rows of the next value, which for an amount are just as alike. A
    category fixes a few columns at most, and some of its values are far commoner than others.
    """
    rng, sizes = np.random.default_rng(0), np.bincount(codes)
    order = np.lexsort((rng.random(len(codes)), codes))
    starts = rng.permutation(np.flatnonzero(np.diff(codes[order]) == 0))[:_PAIRS]
    if len(starts) < _ENOUGH or len(sizes) < 2:
        return 0.0
    rows = order[starts]
    beside = np.where(codes[rows] + 1 < len(sizes), codes[rows] + 1, codes[rows] - 1)
    others = order[(sizes.cumsum() - sizes)[beside] + rng.integers(sizes[beside])]
    within, between = probe.differences(rows, order[starts + 1]), probe.differences(rows, others)
    # Neighbours may be nearly equal in a column by which the values were handed out.
    usual = probe.differences(rows, rng.integers(len(codes), size=len(rows))).mean(axis=0)
    gains = (between - within) / (np.maximum(between.mean(axis=0), usual) + 1e-12)
    inputs = np.append(probe.places != j, False) & (usual > 0)

    def shown(which: Flags) -> float:
        """The mean gain in those columns, less three standard errors."""
        each = gains[:, which].mean(axis=1) if which.any() else np.zeros(1)
        return float(each.mean() - 3 * each.std() / len(each) ** 0.5)

    regular = _are_regular(sizes)
    varying = inputs & (within.mean(axis=0) > 0.02 * usual)
    alike = max(shown(inputs) * regular, shown(varying) * (varying.sum() >= 3))
    if alike >= _ALIKE * (0.5 if named else 1):
        return alike
    tied = shown(own_groups(len(usual)) == len(usual) - 1)
    together = np.count_nonzero(np.diff(codes)) < 1.2 * len(sizes)
    planned = together or sizes.var() < 0.5 * sizes.mean()
    many = named or len(sizes) >= len(codes) ** 0.5 / 2
    fixed = regular and sizes.mean() <= _ENOUGH and within[:, -1].mean() < 0.2 * usual[-1]
    return 0.1 * (tied > 0.05 and many and (named or planned or fixed))
