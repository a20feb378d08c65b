"""The monitor's report on a version, and the comparison of a version with its shadow."""

from typing import Literal

from pydantic import Field

from demur.app.schemas.base import Figure, ReplyModel, TaskName

Status = Literal["holding", "broken", "unknown"]


class Estimate(ReplyModel):
    """A figure that was observed. It and its range are null until there are rows."""

    estimate: Figure = Field(description="A share, or a root mean squared error.")
    lower: Figure = Field(description="The lower end of its 95% range, for one look.")
    upper: Figure = Field(description="The upper end of that range.")
    rows: int = Field(description="How many decisions it rests on.")


class JudgedEstimate(Estimate):
    """An observed figure with the test of its promise, whose fields are null if there is none."""

    promised: Figure = Field(description="The certified value, or else the expected one.")
    limit: Figure = Field(
        description="What is tested: the certified value, or the far end of the expected range."
    )
    source: Literal["certificate", "expected"] | None = Field(
        description="Where the promise comes from."
    )
    status: Status | None = Field(description="Whether this promise is kept.")
    recent: Estimate | None = Field(
        description="The same figure on the latest 500 or so decisions that count for it."
    )
    evidence: Figure = Field(description="Against the promise, from 0 to 1. The alarm is at 1.")
    alarm_after: int | None = Field(description="How many outcomes it took to raise the alarm.")


class RejectRate(Estimate):
    """The share of decisions that were rejections, whether they were logged or not."""

    expected: Figure = Field(description="The share that the rule should reject.")


class DecisionCounts(ReplyModel):
    """How many decisions were logged, and how many of them can be judged."""

    logged: int = Field(description="All that were ever logged, expired ones included.")
    with_outcome: int = Field(description="The cases with an outcome or an audit's verdict.")
    share: Figure = Field(description="Their share of the logged ones, less known retries.")


class _ObservedFigures(ReplyModel):
    """What was observed of some of a rule's decisions."""

    accepted_error: Estimate = Field(description="The error among accepted decisions.")
    audits: Estimate = Field(description="The error among audited decisions.")
    misses: dict[str, Estimate] = Field(description="For each class, the share that was missed.")
    interval_coverage: Estimate | None = Field(
        description="For regression: the share of outcomes inside their interval."
    )
    reject_rate: Estimate = Field(description="The share of decisions that were rejections.")


class Period(_ObservedFigures):
    """The figures of the decisions that were made in one stretch of time."""

    start: str = Field(alias="from", description="When the period begins.")
    drifted_columns: Figure = Field(description="How many columns had drifted, on average.")


class Slice(_ObservedFigures):
    """The figures of the latest decisions that have one value in a column."""

    with_outcome: int = Field(description="The cases with an outcome or an audit's verdict.")


class RuleReport(ReplyModel):
    """How the decisions that were made under one rule compare with that rule's promise."""

    status: Status = Field(description="Whether the promise is kept.")
    notes: list[str] = Field(description="Why, in sentences.")
    decisions: DecisionCounts = Field(description="How many were logged, and have an outcome.")
    accepted_error: JudgedEstimate = Field(description="The error among accepted decisions.")
    audits: JudgedEstimate = Field(description="The error among audited decisions.")
    audits_due: int = Field(default=0, description="The decisions that were drawn for an audit.")
    audits_dropped: int = Field(default=0, description="Those of them that found no room to wait.")
    misses: dict[str, JudgedEstimate] = Field(
        description="For each class, the share that was accepted under another label."
    )
    interval_coverage: JudgedEstimate | None = Field(
        description="For regression: the share of outcomes inside their interval."
    )
    reject_rate: RejectRate = Field(description="The observed and the expected reject rate.")
    history: list[Period] = Field(description="These figures over time, oldest first.")
    slices: dict[str, Slice] = Field(
        default={}, description="With `by`: the latest figures for each value, or range of values."
    )


class ColumnDrift(ReplyModel):
    """How one column differs from training. Its figures are null until there are enough rows."""

    column: str = Field(description="The column's name.")
    drifted: bool = Field(description="Whether it has moved far, and beyond chance.")
    distance: Figure = Field(description="The share of the rows that has moved.")
    shift: Literal["higher", "lower"] | None = Field(description="Which way it has drifted.")
    missing_in_training: Figure = Field(description="The share of training rows with no value.")
    missing: Figure = Field(description="The share of the latest rows with no value.")


class DriftWindow(ReplyModel):
    """The latest rows, on which drift is measured."""

    rows: int = Field(description="How many there are.")
    until: str | None = Field(description="When the last of them were counted.")
    note: str | None = Field(description="Why drift is not judged, if it is not.")


class _MonitoredVersion(ReplyModel):
    """The fields that a report begins with. Pydantic puts those of the last base class first."""

    model: str = Field(description="The model's name.")
    version: int = Field(description="The version's number.")
    task: TaskName = Field(description="What it predicts: classes, or a number.")


class MonitorReport(RuleReport, _MonitoredVersion):
    """Whether a version keeps its promises, and whether its input has drifted.

    `status` and `notes` cover every rule that has logged decisions. The figures beside them are
    those of the rule that `rule` names.
    """

    rule: str = Field(description="The rule for single rows, unless only others have decided.")
    by: str | None = Field(default=None, description="The column of `slices`, if one was named.")
    rules: dict[str, RuleReport] = Field(description="Each rule's status and figures, by name.")
    drift: list[ColumnDrift] = Field(description="The watched columns, the most drifted first.")
    drift_window: DriftWindow = Field(description="The rows that drift was measured on.")
    versions: list[int] = Field(description="The model's versions that have had traffic.")


class ComparedVersion(ReplyModel):
    """One of two versions that decided on the same rows."""

    model: str = Field(description="Its name and number, such as credit@2.")
    reject_rate: Figure = Field(description="The share of the rows that it rejected.")
    accepted_error: Figure = Field(description="Its error on accepted rows that have an outcome.")


class PairedFigure(ReplyModel):
    """One figure of both versions, on the same rows. Lower is better."""

    figure: str = Field(description="What is compared, such as error_at_equal_coverage.")
    label: str | None = Field(alias="class", description="For a miss rate: the class.")
    first: Figure = Field(description="The first version's value.")
    second: Figure = Field(description="The second version's value.")
    rows: int = Field(description="How many rows the values rest on.")
    p_value: Figure = Field(description="Of the difference, corrected for the number of figures.")
    better: Literal["first", "second"] | None = Field(description="Which wins, beyond noise.")


class PairedResults(ReplyModel):
    """Which of two versions does better on the rows that have an outcome."""

    rows: int = Field(description="How many rows have an outcome.")
    coverage: Figure = Field(description="The share of them that both answer, at equal coverage.")
    figures: list[PairedFigure] = Field(description="The figures that were compared.")
    better: Literal["first", "second", "trade_off"] | None = Field(
        description="The version that wins some figure and loses none, or null if neither wins any."
    )


class Comparison(ReplyModel):
    """Two versions' decisions on the same rows, side by side."""

    rows: int = Field(description="How many rows both versions decided on.")
    task: TaskName = Field(description="What they predict: classes, or a number.")
    first: ComparedVersion = Field(description="The first version, which answered any traffic.")
    second: ComparedVersion = Field(description="The second version, or the shadow.")
    counts: dict[str, int] = Field(description="How often they agree, disagree and reject.")
    paired: PairedResults | None = Field(description="Null until some rows have an outcome.")


class ShadowComparison(Comparison):
    """A version beside the one that decided on its traffic in the shadow.

    A group that got one decision counts as one row.
    """

    skipped: int = Field(description="How many more rows the shadow fell behind or failed on.")
