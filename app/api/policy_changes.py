"""Turn a live model's dials, or set its policy."""

from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Body
from pydantic import Field

from demur.app.api.dependencies import EditDep, ServiceDep, StrictModel
from demur.app.api.inference import check_count
from demur.app.api.json_bodies import BoundedRoute
from demur.app.serving.verdicts import refuse_as_evidence
from demur.core.deciding.policy import Strategy
from demur.core.errors import OptionError
from demur.core.model import Model
from demur.core.tasks.target import Label

router = APIRouter(prefix="/v1/admin/models/{name}", tags=["policy"], route_class=BoundedRoute)

T = TypeVar("T")
Many = Annotated[list[T], Field(fail_fast=True)]  # or millions of bad items make as many errors


class Calibration(StrictModel):
    reject_rate: float | Literal["auto"] | None = None
    max_error: float | None = None
    max_miss: dict[str, float] | None = None
    ensemble_reject_rate: float | dict[str, float] | None = None
    rows: Many[dict[str, Any] | list[Any]] | None = None
    labels: Many[Label] | None = None
    groups: str | Many[str | int] | None = Field(None, description="Or a column of the rows.")
    independent: bool = Field(
        False, description="Nothing ties the rows, to each other or to training."
    )
    fresh: bool = Field(False, description="No ensemble was trained on them, whatever it seems.")
    per_group: bool = Field(False, description="Turn the dial of decisions on groups.")


class PolicyChange(StrictModel):
    order: Many[str] | None = None
    thresholds: dict[str, float] | None = None
    floor: float | None = None
    strategy: Strategy | None = None
    costs: dict[str, float] | None = None
    class_weights: dict[str, float] | None = None
    ultimate: str | None = Field(None, description="null takes the ultimate ensemble away.")
    guard: bool | None = None
    priors: dict[str, float] | None = None
    temperature: float | None = None


def _summary(fields: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in fields.items())[:500]


@router.post("/calibrate")
def calibrate(
    name: str,
    given: Annotated[Calibration, Body(examples=[{"reject_rate": 0.1}])],
    edit: EditDep,
    service: ServiceDep,
) -> dict[str, Any]:
    """Turn one dial. `max_error` and `max_miss` need fresh rows and their labels."""
    check_count(len(given.rows or ()), service.settings.max_rows)
    dials = given.model_dump(exclude={"rows", "labels", "groups"}, exclude_defaults=True)
    change = f"calibrated: {_summary(dials)}" + (
        f" on {len(given.rows)} rows" if given.rows else ""
    )

    def compute(model: Model) -> Model:
        if given.max_error is not None or given.max_miss:
            refuse_as_evidence(service.database, name, model, given.rows)
        rows, labels = given.rows, given.labels
        return model.calibrate(rows, labels, groups=given.groups, ask=service.ask, **dials)

    return service.change(name, edit._replace(change=change), compute)


@router.patch("/policy")
def change_policy(
    name: str,
    given: Annotated[PolicyChange, Body(examples=[{"strategy": "wta"}])],
    edit: EditDep,
    service: ServiceDep,
) -> dict[str, Any]:
    """Any of the policy's fields. It voids a certificate, and the answer says so."""
    fields = given.model_dump(exclude_unset=True)
    for field, value in fields.items():
        if value is None and field != "ultimate":
            raise OptionError(f"{field} cannot be null. Leave it out to keep it as it is.")
    edit = edit._replace(change=f"policy: {_summary(fields)}")
    return service.change(name, edit, lambda model: model.with_policy(**fields))
