"""Hold each of a model's ensembles, and any newcomer, to the model's monotonic effects."""

import numpy as np

from demur.core.ensembles.base import Ensemble
from demur.core.ensembles.directions import keeps_directions, output_directions
from demur.core.errors import MismatchError
from demur.core.predictor import Predictor


def check_monotonic(predictor: Predictor, name: str, ensemble: Ensemble) -> None:
    """Refuse one of a predictor's ensembles, unless it is proved to keep to any effects."""
    monotonic, schema, target = predictor.monotonic, predictor.schema, predictor.target
    if monotonic is None:
        return
    columns = monotonic.directions(schema, target)[schema.locate(ensemble.schema)]
    outputs = np.empty(target.outputs)
    outputs[target.locate(ensemble.target)] = output_directions(target.outputs)
    if keeps_directions(ensemble, columns, outputs, predictor.by_digest):
        return
    reason = "its members were not built that way"
    if ensemble.foreign:
        reason = "it was trained elsewhere, and its answers to some rows prove nothing of the rest"
    raise MismatchError(
        f"The model has monotonic effects, and {name!r} cannot show that it keeps to them: "
        f"{reason}. Train it in demur with monotonic={monotonic.effects}, or with --monotonic."
    )
