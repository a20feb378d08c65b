"""Export verdicts as training data, and refuse them for certificates, since they are biased."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from demur.app.errors import NotFoundError
from demur.app.registry import reviews
from demur.app.registry.database import Database
from demur.app.registry.versions import Registry
from demur.app.schemas.reviews import Review, Verdict
from demur.core.data.encoding import encode
from demur.core.errors import CertificateError
from demur.core.model import Model

_SAMPLED_CELLS = 500_000  # bounds the work of looking for reviewed rows in a large request
_MIN_SAMPLED_ROWS = 100  # however wide the rows are, so that a share can still be judged
_ASSUMED_REJECT_RATE = 0.2  # of a model that has no figures: the most that `auto` rejects
_STANDARD_DEVIATIONS = 3  # a random sample seldom has so many more matches than expected


class _LabelledRecord(NamedTuple):
    """One row of the export, with the review and the verdict that label it."""

    values: dict[str, Any]
    review: Review
    verdict: Verdict


def export(registry: Registry, model_name: str, min_confidence: float, details: bool) -> bytes:
    """Return a model's reviewed rows and their labels as CSV.

    The rows' keys come first, if the training rows had their column too. `details` adds them in
    any case, and columns about the review, none of which must be trained on.
    """
    from demur.app.tables.writing import safe_csv  # polars loads only when it is needed

    records = _labelled_records(registry.database, model_name, min_confidence)
    if not records:
        condition = f" with a confidence of {min_confidence:g} or more" if min_confidence else ""
        raise NotFoundError(f"The queue of {model_name!r} holds no reviewed rows{condition}.")

    # Versions may differ in their columns. Those of the latest row come first.
    names = dict.fromkeys(name for record in reversed(records) for name in record.values)
    columns = {name: [record.values.get(name) for record in records] for name in names}

    label_column = records[-1].review.target or "label"
    added: dict[str, list[Any]] = {label_column: [record.verdict.label for record in records]}
    group_column = _group_column(records)
    if group_column and group_column not in columns:  # so that training keeps a group together
        added[group_column] = [_group_of(record.review) for record in records]
    for name, keys in _key_columns(records).items():
        is_exported = name in columns or name in added
        if not is_exported and (details or _was_left_out(registry, records[-1].review, name)):
            columns = {name: keys} | columns
    if details:
        added |= _detail_columns(records)
    for name, values in added.items():
        while name in columns:
            name += "_"
        columns[name] = values
    return safe_csv({name: _numbers_as_array(values) for name, values in columns.items()})


def _labelled_records(
    database: Database, model_name: str, min_confidence: float
) -> list[_LabelledRecord]:
    """Return the rows that have a verdict, oldest first. A group gives each of its records."""
    records = []
    for stored in reviews.verdicts(database, model_name, min_confidence):
        review = Review.model_validate(stored)
        assert review.row is not None and review.verdict is not None
        if review.group_rows is None:
            rows = [review.row]
        else:  # a record that was left out, such as a dead station's, should teach nothing
            rows = review.group_rows[: counted_records(stored)]
        records += [_LabelledRecord(row, review, review.verdict) for row in rows]
    return records


def counted_records(review: dict[str, Any]) -> int:
    """Return how many records of a queued group took part in its decision. They stand first."""
    prediction = review["prediction"]
    if prediction is None:  # an audit hides the answer, and with it what was left out
        return len(review["group_rows"])
    return int(prediction["rows"] - len(prediction["left_out"]))


def _group_column(records: Sequence[_LabelledRecord]) -> str | None:
    """Return the column by which the latest reviewed group was formed, if there is any group."""
    groups = [record.review for record in records if record.review.group_rows is not None]
    return groups[-1].key_column if groups else None


def _group_of(review: Review) -> Any:
    """Return the name of a reviewed group. A single row is a group of its own, named by its id."""
    return review.review_id if review.group_rows is None else review.key


def _key_columns(records: Sequence[_LabelledRecord]) -> dict[str, list[Any]]:
    """Return each column that the log has kept as the key, with a gap for the rows that lack it."""
    of_records = [record.review for record in records]
    names = dict.fromkeys(review.key_column for review in of_records if review.key)
    return {
        name: [review.key if review.key_column == name else None for review in of_records]
        for name in names
        if name
    }


def _was_left_out(registry: Registry, review: Review, column: str) -> bool:
    """Return whether the version that queued a review had this column in training, as no input."""
    outline = registry.outlines(review.model, review.version).get(review.version)
    return outline is not None and column in outline.schema.unused


def _detail_columns(records: Sequence[_LabelledRecord]) -> dict[str, list[Any]]:
    """Return the columns that say who gave each verdict, when, and how surely."""
    return {
        "review_id": [record.review.review_id for record in records],
        "confidence": [record.verdict.confidence for record in records],
        "reviewer": [record.verdict.reviewer for record in records],
        "reviewed_at": [record.verdict.at for record in records],
    }


def _numbers_as_array(values: list[Any]) -> Any:
    """Return a column of floats and gaps as an array, so that it is written as numbers."""
    if all(value is None or type(value) is float for value in values):
        return np.array(values, np.float64)
    return values


def refuse_as_evidence(database: Database, model_name: str, model: Model, X: Any) -> None:
    """Refuse to certify on the rows `X` if far more were reviewed than chance would explain.

    Even a random sample of traffic has reviewed rows, but only about as many as are rejected.
    """
    reviewed = reviews.reviewed_fingerprints(database, model_name)
    if not reviewed or not X:
        return
    rows = encode(model.schema, X)
    sample_size = max(_MIN_SAMPLED_ROWS, _SAMPLED_CELLS // len(model.schema.names))
    sampled = np.random.default_rng(0).permutation(len(rows))[:sample_size]
    sample = rows[sampled].records(model.schema)
    identifiers = model.schema.identifier_names
    matches = sum(reviews.fingerprint(row, identifiers) in reviewed for row in sample)

    reject_rate = model.quality.reject_rate if model.quality else _ASSUMED_REJECT_RATE
    expected = len(sample) * reject_rate
    plausible = expected + _STANDARD_DEVIATIONS * expected**0.5 + 1  # as for a Poisson count
    if matches == len(sample) or matches > plausible:
        raise CertificateError(
            f"{matches / len(sample):.0%} of these rows came through the review queue. Verdicts "
            "cover rejected rows only, so they cannot certify an error rate. Label a random "
            "sample of all rows."
        )
