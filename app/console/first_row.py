"""The row that the Try page starts on: as typical as can be, and one that the model accepts."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from demur.core.data.encoding import encode_records
from demur.core.data.histograms import UNUSED
from demur.core.data.kinds import NUMBER
from demur.core.model import Model

_MOST_VARIED = 32  # columns, and classes; it bounds the rows that are scored
_CATEGORIES = 4  # of a column, the commonest
_DIGITS = 2  # of a number, so that it looks like one that somebody typed


class FirstRow(NamedTuple):
    """The values that the form starts with, and whether the model accepts them."""

    values: dict[str, Any]
    accepted: bool


_rows_by_model: WeakKeyDictionary[Model, FirstRow] = WeakKeyDictionary()


def first_row(model: Model) -> FirstRow:
    """Return the typical row, or if the model rejects that, a variation of it that it accepts.

    If it accepts none of them, it is the typical row after all.
    """
    if model not in _rows_by_model:
        _rows_by_model[model] = _search(model)
    return _rows_by_model[model]


def _search(model: Model) -> FirstRow:
    """Decide the typical row and its variations, with no remote ensemble, and choose among them."""
    typical = model.schema.example()
    rows = [typical | change for change in ({}, *_texts(model), *_other_values(model))]
    rejected = model.decide(encode_records(model.schema, rows), n_jobs=1).rejected
    if rejected.all():
        return FirstRow(typical, accepted=False)
    return FirstRow(rows[int(rejected.argmin())], accepted=True)


def _texts(model: Model) -> Iterator[dict[str, Any]]:
    """Yield each class's name as the free text, if it has several words.

    A model keeps none of its training texts, but a topic's name is a text on that topic.
    """
    if not model.schema.free_text:
        return
    for name in model.target.keys[:_MOST_VARIED]:
        words = name.replace("_", " ").split()
        if len(words) > 1:
            yield dict.fromkeys(model.schema.free_text, " ".join(words))


def _other_values(model: Model) -> Iterator[dict[str, Any]]:
    """Yield changes of one column: to a common category, or to a quartile of its numbers."""
    schema, histograms = model.schema, model.histograms
    if schema.signal:
        return
    for name in schema.input_names[:_MOST_VARIED]:
        for category in schema.categories.get(name, ())[:_CATEGORIES]:
            yield {name: category}
    if histograms is None:
        return
    for column, edges in list(zip(histograms.columns, histograms.edges, strict=True))[
        :_MOST_VARIED
    ]:
        used = edges[edges < UNUSED]
        if schema.column_kinds[column] is NUMBER and len(used):
            for quartile in (used[len(used) // 4], used[3 * len(used) // 4]):
                yield {schema.names[column]: float(f"{quartile:.{_DIGITS}g}")}
