"""Tell an identifier, which names a row or whom it is about, from a column that describes it.

This module judges a column by its name and its own values. `entity_search` compares the rows that
share a value.
"""

import re

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.frames import is_row_names

_ID_NAME = re.compile(r"(?i:^id[_ .-]|(^|[_ .-])(id|uuid|guid)$)|[a-z](Id|ID)$")
# These endings are weaker evidence, since price_index is an amount.
_KEY_NAME = re.compile(r"(^|[_ .-])(key|index|nr|no|number)\.?$", re.IGNORECASE)
_ENTITIES = (
    "patient|subject|subj|participant|respondent|person|individual|customer|cust|client|user|"
    "member|account|employee|student|household|applicant|borrower|sample|specimen|animal|device"
)
_ENTITY_NAME = re.compile(
    rf"(id|uuid|guid|{_ENTITIES})[_ .-]?(id|code|key|nr|no|num|number)?\.?", re.IGNORECASE
)
_FEWEST_VALUES = 20  # fewer may all differ by chance
_UNIQUE_SHARE = 0.95  # text is still unique if a few rows were entered twice
_MOST_ROWS_PER_ID = 5  # with more rows to a value, a column such as store_id may be a category
_FIRST_ROWS = 32  # a fraction nearly always shows among these, which spares reading the rest


def words_of(name: str) -> str:
    """Return a column's name in lower case, with the words of camelCase parted by underscores."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def is_named_id(name: str) -> bool:
    """Say whether a name has "id" as its first or last word, as `customerId` has."""
    return bool(_ID_NAME.search(name))


def is_named_like_identifier(name: str) -> bool:
    """Say whether a name may be an identifier's, such as `order_id`, `key` or `invoice_no`."""
    return is_named_id(name) or bool(_KEY_NAME.search(name))


def names_an_entity(name: str) -> bool:
    """Say whether a name says whom the rows are about, such as `patient` or `customer_no`."""
    return bool(_ENTITY_NAME.fullmatch(name.strip()))


def is_identifier(name: str, values: Array) -> bool:
    """Say whether a column looks like an identifier.

    That is a saved index, text that differs in nearly every row, a row counter, or many values
    under a name like `id`. `values` are floats, or objects that are text or None. Arrays of any
    other type hold dates, durations or times of day, which are not identifiers.
    """
    if is_row_names(name):
        return True
    if values.dtype.kind in "MmU":
        return False
    if values.dtype.kind == "O":
        texts = [text for text in values.tolist() if text is not None]
        distinct = len(set(texts))
        if distinct >= max(_UNIQUE_SHARE * len(texts), _FEWEST_VALUES):
            return True
    else:
        if has_fractions(values[:_FIRST_ROWS]) or has_fractions(values):
            return False
        distinct = len(np.unique(values))
        if distinct == len(values) >= _FEWEST_VALUES:
            counts_the_rows = np.ptp(values) == distinct - 1
            if counts_the_rows or is_named_like_identifier(name):
                return True
    return is_named_id(name) and distinct > max(len(values) / _MOST_ROWS_PER_ID, 2)


def has_fractions(values: Floats) -> bool:
    """Say whether any of the values, other than missing ones, is not a whole number."""
    return bool((np.floor(values) < values).any())
