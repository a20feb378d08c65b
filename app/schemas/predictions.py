"""A request for predictions, and its reply.

The route reads and writes this JSON by hand, because validation would cost more than the
prediction does. Tests hold what it writes to these models.
"""

from typing import Literal

from pydantic import BaseModel, Field

from demur.app.schemas.base import Cell, Figure, Label, ReplyModel, Situation

Samples = list[float | None]  # one channel of a signal
Row = dict[str, Cell | Samples | list[Samples]] | list[Cell] | list[Samples]


class RowsBody(BaseModel):
    """The rows to predict. Further fields of the body are ignored."""

    rows: list[Row] = Field(description="Each row as an object, or as a list in training order.")
    groups: list[str | int | float] | None = Field(
        default=None, description="Each row's group, for one prediction a group."
    )


class PredictionQuery(BaseModel):
    """The query parameters of a prediction, apart from those that say how to read a file."""

    explain: bool = Field(default=False, description="Add each ensemble's answer.")
    columns: bool = Field(default=False, description="Add the columns that weighed most.")
    queue: bool = Field(default=True, description="False queues no row for review.")
    log: bool = Field(default=True, description="False keeps a trial out of the monitor.")
    per: str = Field(default="", description="A column. The rows that share it get one answer.")


class Vote(ReplyModel):
    """One ensemble's answer to a row. Its figures are null unless it answered."""

    name: str = Field(description="The ensemble's name.")
    probabilities: dict[str, Figure] | None = Field(
        default=None, description="For classification: each class's probability."
    )
    value: Figure = Field(default=None, description="For regression: the value.")
    variance: Figure = Field(description="How far its members disagree.")
    conf: Figure = Field(description="Its CONF, the inverse of that variance.")
    threshold: float = Field(description="The CONF that it needs.")
    floor: float = Field(description="The top probability that it needs.")
    accepted: bool = Field(description="Whether it would accept the row.")
    status: Literal["answered", "not_asked", "failed"] = Field(
        description="A remote ensemble may not have been asked, or may have failed."
    )


class WordWeight(ReplyModel):
    """A word of free text that weighed in an answer."""

    word: str = Field(description="The word.")
    effect: Figure = Field(description="What it adds to the label's probability, or to the value.")


class Weight(ReplyModel):
    """A column, or a stretch of a signal, that weighed in an answer."""

    column: str | None = Field(default=None, description="The column's name.")
    value: Cell = Field(default=None, description="The row's value in that column.")
    typical: Cell = Field(default=None, description="The column's median or mode in training.")
    first: int | None = Field(default=None, description="The stretch's first sample, from 0.")
    last: int | None = Field(default=None, description="The stretch's last sample.")
    effect: Figure = Field(description="What it adds to the label's probability, or to the value.")
    words: list[WordWeight] | None = Field(
        default=None, description="For free text: the words that weighed most."
    )


class Prediction(ReplyModel):
    """The decision on one row, or on one group.

    A regression model gives value, lower and upper in place of label and probabilities.
    """

    label: Label | None = Field(default=None, description="The class. Only a guess if rejected.")
    probabilities: dict[str, Figure] | None = Field(
        default=None, description="Each class's probability."
    )
    value: Figure = Field(default=None, description="The value. Only a guess if rejected.")
    lower: Figure = Field(default=None, description="The lower end of its 90% interval.")
    upper: Figure = Field(default=None, description="The upper end of that interval.")
    variance: Figure = Field(description="How far the winner's members disagree.")
    conf: Figure = Field(description="CONF, the inverse of that variance.")
    winner: str = Field(description="The ensemble that answered.")
    rejected: bool = Field(description="Whether the row should go to a person.")
    reason: Literal["low_conf", "ambiguous", "unfamiliar", "uncertified", "ultimate"] | None = (
        Field(description="Why it was rejected, or `ultimate` if the ultimate ensemble answered.")
    )
    situation: Situation | None = Field(
        default=None, description="For a row, if the model's training rows had entities or a time."
    )
    group: Cell = Field(default=None, description="For a group: its name.")
    rows: int | None = Field(default=None, description="For a group: how many rows it has.")
    left_out: list[int] | None = Field(
        default=None, description="For a group: its unfamiliar rows' places in the request, from 0."
    )
    unknown_categories: dict[str, str] | None = Field(
        default=None, description="Only if it has any: the text that is unknown, by column."
    )
    unfamiliar_texts: dict[str, Literal["empty", "unknown_words", "off_topic"]] | None = Field(
        default=None, description="Only if it is rejected for free text: what is wrong, by column."
    )
    ensembles: list[Vote] | None = Field(
        default=None, description="With `explain`: each ensemble's answer, in rank order."
    )
    unfamiliar_columns: list[str] | None = Field(
        default=None, description="With `explain`: the columns that make the row unfamiliar."
    )
    columns: list[Weight] | None = Field(
        default=None, description="With `columns`: what weighed most, the strongest first."
    )
    review_id: str | None = Field(default=None, description="Present while the review queue is on.")
    not_queued: Literal["queue_full", "unavailable", "queue_off", "relayed"] | None = Field(
        default=None, description="Why a rejected row has no review_id."
    )
    decision_id: str | None = Field(
        default=None, description="Present while the decision log is on."
    )
    not_logged: Literal["log_full", "unavailable", "log_off", "relayed"] | None = Field(
        default=None, description="Why the row has no decision_id."
    )

    @property
    def answer(self) -> Label | None:
        """The label or the value, whichever the model predicts."""
        return self.value if self.label is None else self.label


class Window(ReplyModel):
    """The part of an uploaded waveform that the model read."""

    start: float = Field(description="Where it begins, in seconds from the first sample.")
    seconds: float = Field(description="Its length.")
    time: str | None = Field(description="When it begins, if the file has a time.")
    channel: str | None = Field(description="The channels that were read, with commas between.")
    sample_rate: float = Field(description="The model's samples per second.")
    original_rate: float = Field(description="The file's samples per second.")


class Predictions(ReplyModel):
    """One decision for each row, or for each group."""

    model: str = Field(description="The model's name.")
    version: int = Field(description="The version that answered.")
    window: Window | None = Field(default=None, description="Only for an uploaded waveform.")
    predictions: list[Prediction] = Field(description="The decisions, in the order of the rows.")
