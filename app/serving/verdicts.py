"""Export verdicts as training data, and refuse them for certificates, since they are biased."""

from typing import Any

import numpy as np

from demur.app.errors import NotFoundError
from demur.app.registry import reviews
from demur.app.registry.database import Database
from demur.core.data.encoding import encode
from demur.core.errors import CertificateError
from demur.core.model import Model

_SAMPLED_CELLS = 500_000


def export(database: Database, model: str, min_confidence: float, details: bool) -> bytes:
    """The rows and their labels. `details` adds columns that must not be trained on."""
    from demur.app.tables.writing import safe_csv

    judged = list(reviews.verdicts(database, model, min_confidence))
    if not judged:
        sure = f" with a confidence of {min_confidence:g} or more" * (min_confidence > 0)
        raise NotFoundError(f"The queue of {model!r} holds no reviewed rows{sure}.")
    found, rows = zip(*((one, row) for one in judged for row in _records(one)), strict=True)
    # Versions may differ in their columns: the latest one's come first.
    names = dict.fromkeys(name for row in reversed(rows) for name in row)
    columns = {name: _column([row.get(name) for row in rows]) for name in names}
    added = {found[-1]["target"] or "label": [one["verdict"]["label"] for one in found]}
    by = next((one["key_column"] for one in reversed(judged) if "group_rows" in one), None)
    if by and by not in columns:  # so that training keeps a group's records together
        added[by] = [one["key" if "group_rows" in one else "review_id"] for one in found]
    if details:
        fields = {"confidence": "confidence", "reviewer": "reviewer", "reviewed_at": "at"}
        added["review_id"] = [one["review_id"] for one in found]
        added |= {name: [one["verdict"][f] for one in found] for name, f in fields.items()}
    for name, values in added.items():
        while name in columns:
            name += "_"
        columns[name] = _column(values)
    return safe_csv(columns)


def counted_records(review: dict[str, Any]) -> int:
    """How many of a group's records took part in its decision. They stand first."""
    answer = review["prediction"]
    return int(answer["rows"] - len(answer["left_out"]) if answer else len(review["group_rows"]))


def _records(review: dict[str, Any]) -> list[dict[str, Any]]:
    """A record that was left out of its group, such as a dead station's, should teach nothing."""
    grouped = "group_rows" in review
    return list(review["group_rows"][: counted_records(review)] if grouped else [review["row"]])


def _column(values: list[Any]) -> Any:
    return np.array(values, np.float64) if {*map(type, values)} <= {float, type(None)} else values


def refuse_as_evidence(database: Database, name: str, model: Model, given: Any) -> None:
    """Refuse the rows if far more of them were reviewed than a random sample would explain."""
    known = reviews.reviewed_fingerprints(database, name)
    if not known or not given:
        return
    rows, most = encode(model.schema, given), max(100, _SAMPLED_CELLS // len(model.schema.names))
    sample = rows[np.random.default_rng(0).permutation(len(rows))[:most]].records(model.schema)
    matches = sum(reviews.fingerprint(row) in known for row in sample)
    expected = len(sample) * (model.quality.reject_rate if model.quality else 0.2)
    if matches == len(sample) or matches > expected + 3 * expected**0.5 + 1:
        raise CertificateError(
            f"{matches / len(sample):.0%} of these rows came through the review queue. Verdicts "
            "cover rejected rows only, so they cannot certify an error rate. Label a random "
            "sample of all rows."
        )
