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

    found = list(reviews.verdicts(database, model, min_confidence))
    if not found:
        sure = f" with a confidence of {min_confidence:g} or more" * (min_confidence > 0)
        raise NotFoundError(f"The queue of {model!r} holds no reviewed rows{sure}.")
    # Versions may differ in their columns: the latest one's come first.
    names = dict.fromkeys(name for one in reversed(found) for name in one["row"])
    columns = {name: _column([one["row"].get(name) for one in found]) for name in names}
    added = {found[-1]["target"] or "label": [one["verdict"]["label"] for one in found]}
    if details:
        fields = {"confidence": "confidence", "reviewer": "reviewer", "reviewed_at": "at"}
        added["review_id"] = [one["review_id"] for one in found]
        added |= {name: [one["verdict"][f] for one in found] for name, f in fields.items()}
    for name, values in added.items():
        while name in columns:
            name += "_"
        columns[name] = _column(values)
    return safe_csv(columns)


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
