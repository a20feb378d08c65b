"""The routes that turn a live model's dials, or set its policy by hand."""

from typing import Annotated, Any

from fastapi import APIRouter, Body

from demur.app.api.dependencies import EditDep, JsonRoute, ServiceDep
from demur.app.api.inference import check_count
from demur.app.schemas.models import ChangedModel
from demur.app.schemas.policy import Calibration, PolicyChange
from demur.app.serving.recalibration import calibrate_from_log
from demur.app.serving.verdicts import refuse_as_evidence
from demur.core.errors import OptionError
from demur.core.model import Model

router = APIRouter(prefix="/v1/admin/models/{name}", tags=["policy"], route_class=JsonRoute)

_MAX_SUMMARY_LENGTH = 500  # characters in the history; a policy can name a thousand classes


@router.post("/calibrate")
def calibrate(
    name: str,
    calibration: Annotated[Calibration, Body(examples=[{"reject_rate": 0.1}])],
    edit: EditDep,
    service: ServiceDep,
) -> ChangedModel:
    """Turn one dial. A dial that certifies needs fresh rows and their labels, or `from_log`."""
    rows = calibration.rows
    check_count(len(rows or ()), service.settings.max_rows)
    # The dials, and switches such as `per_group`. Each is a keyword of `Model.calibrate`.
    sources = {"rows", "labels", "groups", "from_log"}
    settings = calibration.model_dump(exclude=sources, exclude_defaults=True)
    change = f"calibrated: {_summary(settings)}" if settings else "recalibrated"
    if calibration.from_log:
        return calibrate_from_log(service, name, edit._replace(change=change), calibration)
    if rows:
        change += f" on {len(rows)} rows"

    def calibrated(model: Model) -> Model:
        """Return the base version with the dial turned."""
        if calibration.dials().certifies:
            refuse_as_evidence(service.database, name, model, rows)
        return model.calibrate(
            rows, calibration.labels, groups=calibration.groups, ask=service.ask, **settings
        )

    return service.change(name, edit._replace(change=change), calibrated)


@router.patch("/policy")
def change_policy(
    name: str,
    policy_change: Annotated[PolicyChange, Body(examples=[{"strategy": "wta"}])],
    edit: EditDep,
    service: ServiceDep,
) -> ChangedModel:
    """Set any of the policy's fields. That voids a certificate, and the reply says so."""
    fields = policy_change.model_dump(exclude_unset=True)
    for field, value in fields.items():
        if value is None and field != "ultimate":
            raise OptionError(f"{field} cannot be null. Leave it out to keep it as it is.")
    edit = edit._replace(change=f"policy: {_summary(fields)}")
    return service.change(name, edit, lambda model: model.with_policy(**fields))


def _summary(fields: dict[str, Any]) -> str:
    """Write a request's fields as name=value, for the model's history."""
    text = ", ".join(f"{name}={value!r}" for name, value in fields.items())
    return text[:_MAX_SUMMARY_LENGTH]
