"""Make a version whose dial is set on the latest logged rows that have outcomes."""

from dataclasses import replace

import numpy as np

from demur.app.errors import ConflictError
from demur.app.registry.database import timestamp
from demur.app.registry.versions import Edit
from demur.app.schemas.models import ChangedModel
from demur.app.schemas.policy import Calibration
from demur.app.serving.logged_rows import LoggedCase, fair_sample, latest_cases
from demur.app.serving.service import Service
from demur.core.calibration.recalibration import recalibrate
from demur.core.calibration.recent_rows import FEWEST_ROWS, first_recent_row
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.errors import OptionError
from demur.core.model import Model


def calibrate_from_log(
    service: Service, name: str, edit: Edit, calibration: Calibration | None = None
) -> ChangedModel:
    """Set the calibration's dial on the log's recent rows, and store and describe the new version.

    With no dial, it restores what the version `edit.base` promised, by rejecting more. The history
    gets `edit.change`, followed by how many rows that took and from when they are.
    """
    calibration = calibration or Calibration()
    gives_groups = calibration.groups is not None and not isinstance(calibration.groups, str)
    if calibration.rows is not None or calibration.labels is not None or gives_groups:
        raise OptionError("from_log takes its rows and their labels from the log. Give none.")
    dials = calibration.dials()
    base = service.registry.load(name, edit.base).model
    cases = _recent_cases(service, name, base, calibration)
    recent = _as_labelled_rows(base, cases, calibration)
    per_group = calibration.per_group or all(case.is_group for case in cases)
    rules = recalibrate(base.predictor, base.rules, dials, recent, per_group, service.ask)

    def calibrated(model: Model) -> Model:
        """Return the base version with the new rules, unless another has taken its place."""
        if model.digest != base.digest:
            raise ConflictError(f"{name!r} changed while it was being calibrated. Ask again.")
        return replace(model, rules=rules)

    change = f"{edit.change} on {len(recent):,} logged rows since {timestamp(cases[0].at)}"
    return service.change(name, edit._replace(change=change), calibrated)


def _recent_cases(
    service: Service, name: str, model: Model, calibration: Calibration
) -> list[LoggedCase]:
    """Return a fair sample of the log's cases since the model's results last changed, or refuse."""
    cases = latest_cases(service.database, name, model)
    if calibration.per_group:
        cases = [case for case in cases if case.is_group]
    elif not all(case.is_group for case in cases):
        cases = [case for case in cases if not case.is_group]
    if len(cases) < FEWEST_ROWS:
        raise ConflictError(
            f"The log of {name!r} holds {len(cases)} such cases with a stored row and an outcome, "
            f"and {FEWEST_ROWS} are needed. Rows are stored after `demur log on {name} "
            "--store-rows`, which sets store_rows."
        )
    labelled = _as_labelled_rows(model, cases, calibration)
    _, decision = model.decide_answers(model.answers(labelled.rows, service.ask))
    times = np.array([case.at for case in cases for _ in case.records])
    first = first_recent_row(model.predictor, labelled, decision, times)
    ends = np.cumsum([len(case.records) for case in cases])
    cases = cases[ends.searchsorted(first, side="right") :]
    if len(cases) < FEWEST_ROWS:
        raise ConflictError("The model was trained on the log's latest rows. Wait for later ones.")
    cases = fair_sample(service.database, name, cases)
    if len(cases) < FEWEST_ROWS:
        raise ConflictError(
            "Nearly all the latest outcomes are of accepted rows, or nearly all of rejected ones, "
            "so they cannot show what another threshold would do. Send outcomes for both."
        )
    return cases


def _as_labelled_rows(
    model: Model, cases: list[LoggedCase], calibration: Calibration
) -> LabelledRows:
    """Encode the cases' rows for a model. The rows of a decision on a group are one group."""
    records = [record for case in cases for record in case.records]
    labels = [case.label for case in cases for _ in case.records]
    groups: object = calibration.groups
    if cases[0].is_group:
        groups = [position for position, case in enumerate(cases) for _ in case.records]
    labelled = model.predictor.read_labelled(
        records, labels, groups, calibration.independent, calibration.fresh
    )
    assert labelled is not None
    return labelled
