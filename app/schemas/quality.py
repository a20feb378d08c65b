"""How a model does on some rows, and what has been certified of it."""

from typing import Annotated, Literal

from pydantic import Field

from demur.app.schemas.base import Figure, ReplyModel

Ranges = Annotated[
    dict[str, list[Figure]],
    Field(description="The lower and upper end of each figure's 95% range, by the figure's name."),
]


class EnsembleQuality(ReplyModel):
    """How one ensemble does."""

    error: Figure = Field(description="Its error if it answers every row alone.")
    wins: float = Field(description="The share of all rows that it answered.")
    ranges: Ranges


class ClassQuality(ReplyModel):
    """How a model does on one class."""

    rows: int = Field(description="The rows of this class.")
    predicted: int = Field(description="The accepted rows that were given this label.")
    missed: int = Field(description="The accepted rows of this class that were given another.")
    reject_rate: Figure = Field(description="The share of the class's rows that were rejected.")
    false_alarms: int | None = Field(
        description="The accepted rows of other classes that were given this label."
    )
    precision: Figure = Field(description="How often this label is right, among accepted rows.")
    recall: Figure = Field(description="The share of the class's accepted rows with this label.")
    auc: Figure = Field(description="The area under its ROC curve against the other classes.")
    ranges: Ranges


class WeightedQuality(ReplyModel):
    """The main figures, with each row counted by its weight. No dial goes by these."""

    effective_rows: float = Field(description="How many rows of equal weight would tell as much.")
    reject_rate: float = Field(description="The share of the weight that was rejected.")
    error: Figure = Field(description="The weighted error if every row is answered.")
    accepted_error: Figure = Field(description="The weighted error among accepted rows.")
    ranges: Ranges


class Quality(ReplyModel):
    """How a model does on some rows.

    An error is a share of wrong labels, or a root mean squared error. It is null without labels.
    """

    source: Literal["out_of_bag", "backtest", "rows"] = Field(
        description="Training rows that were left out, forecasts of later ones, or given rows."
    )
    rows: int = Field(description="How many rows the figures rest on.")
    reject_rate: float = Field(description="The share of rows that were rejected.")
    reasons: dict[str, float] = Field(description="The share of rows with each `reason`.")
    ensembles: dict[str, EnsembleQuality] = Field(description="Each ensemble's figures, by name.")
    classes: dict[str, ClassQuality] = Field(description="Each class's figures.")
    error: Figure = Field(description="The error if every row is answered.")
    accepted_error: Figure = Field(description="The error among accepted rows.")
    baseline: Figure = Field(description="The error of always giving the usual class, or the mean.")
    interval_coverage: Figure = Field(description="The share of values inside their interval.")
    cost: Figure = Field(description="The mean cost of a row's miss, if the policy has costs.")
    accepted_cost: Figure = Field(description="That cost among accepted rows.")
    baseline_cost: Figure = Field(description="That cost under the cheapest constant answer.")
    auc: Figure = Field(description="The mean of the classes' areas under the ROC curve.")
    ranges: Ranges
    warnings: list[str] = Field(description="Where these rows contradict what was promised.")
    slices: dict[str, dict[str, "Quality"]] = Field(
        description="The same figures by column and value, if they were asked for."
    )
    situations: dict[str, "Quality"] = Field(
        default_factory=dict, description="The same figures by situation, for evaluated rows."
    )
    weighted: WeightedQuality | None = Field(
        default=None, description="If the rows had weights. The other figures count each row once."
    )


class Certificate(ReplyModel):
    """Limits that fresh labelled rows have shown to hold."""

    max_error: float | None = Field(description="The most error among accepted rows.")
    confidence: float = Field(description="The confidence with which the limits hold.")
    rows: int = Field(description="How many rows certified it. Each group counts once.")
    coverage: float = Field(description="The share of those rows that were accepted.")
    quality: Quality = Field(description="How the model did on those rows.")
    max_miss: dict[str, float] = Field(
        description="By class, the largest share that is accepted under another label."
    )
