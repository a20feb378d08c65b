"""The review queue: its settings, the rows that it holds, and their verdicts."""

from typing import Any, Literal

from pydantic import Field

from demur.app.schemas.base import MAX_RETENTION_DAYS, Cell, Figure, Label, ReplyModel, RequestModel
from demur.app.schemas.predictions import Prediction

# A queue's settings are described and changed under the same names.
_ENABLED = "Whether rejected rows are stored."
_MAX_ROWS = "The most rows that may wait for a verdict."
_MAX_MB = "The most megabytes that they may take."
_RETENTION_DAYS = "The days after which a row is erased."


class QueueChange(RequestModel):
    """Some of a review queue's settings. Absent fields stay as they are."""

    enabled: bool | None = Field(default=None, description=_ENABLED, examples=[True])
    max_rows: int | None = Field(
        default=None, ge=1, le=1_000_000, description=_MAX_ROWS, examples=[10_000]
    )
    max_mb: float | None = Field(
        default=None, gt=0, le=100_000, description=_MAX_MB, examples=[256]
    )
    retention_days: float | None = Field(
        default=None, gt=0, le=MAX_RETENTION_DAYS, description=_RETENTION_DAYS, examples=[30]
    )

    def changes(self) -> dict[str, Any]:
        """Return the settings that are to change, with their new values."""
        return self.model_dump(exclude_none=True)


class QueueState(ReplyModel):
    """A review queue's settings, and how many rows it holds."""

    model: str = Field(description="The model's name.")
    enabled: bool = Field(description=_ENABLED)
    max_rows: int = Field(description=_MAX_ROWS)
    max_mb: float = Field(description=_MAX_MB)
    retention_days: float = Field(description=_RETENTION_DAYS)
    pending: int = Field(description="The rows that wait for a verdict.")
    pending_mb: float = Field(description="The megabytes that they take.")
    reviewed: int = Field(description="The rows that have a verdict and are still held.")


class NewVerdict(RequestModel):
    """A reviewer's label for a queued row."""

    label: Label = Field(description="A class, or for regression a number.")
    confidence: float = Field(ge=0, le=1, description="How sure the reviewer is.")
    replace: bool = Field(default=False, description="Overrule an earlier verdict.")


class Verdict(ReplyModel):
    """The label that a reviewer gave a row."""

    label: Label = Field(description="A class, or for regression a number.")
    confidence: float = Field(description="How sure the reviewer was.")
    reviewer: str = Field(description="The name of the reviewer's key.")
    at: str = Field(description="When it was given, in ISO 8601.")


class Review(ReplyModel):
    """A row that was queued for review.

    The fields from `stake` on are present only while the row is held, for a key of scope review.
    """

    review_id: str = Field(description="The id that its prediction was given.")
    model: str = Field(description="The model's name.")
    version: int = Field(description="The version that decided the row.")
    status: Literal["pending", "reviewed", "dismissed", "expired"] = Field(
        description="Whether it waits, has a verdict, or was erased without one."
    )
    verdict: Verdict | None = Field(description="Its verdict, if it has one.")
    queued_at: str = Field(description="When it was queued, in ISO 8601.")
    expires_at: str | None = Field(description="When it will be erased, or null if it has been.")
    stake: Figure = Field(default=None, description="What a wrong answer is expected to cost.")
    row: dict[str, Any] | None = Field(default=None, description="The row's values, by column.")
    prediction: Prediction | None = Field(
        default=None, description="The model's answer. It is null for an audit."
    )
    target: str | None = Field(default=None, description="The name of the labels in training.")
    classes: list[Label] | None = Field(default=None, description="The labels to choose from.")
    audit: bool = Field(default=False, description="Whether it is an accepted row, drawn by lot.")
    signal: bool = Field(default=False, description="Whether the row is a waveform.")
    sample_rate: float | None = Field(default=None, description="A signal's samples per second.")
    channels: list[str] | None = Field(default=None, description="A signal's channels.")
    extras: int = Field(default=0, description="How many columns follow a signal's samples.")
    key: Cell = Field(default=None, description="The caller's key for the row, or its group.")
    key_column: str | None = Field(default=None, description="The column that held that key.")
    group_rows: list[dict[str, Any]] | None = Field(
        default=None, description="For a group: its first rows, with any unfamiliar ones last."
    )


class ReviewPage(ReplyModel):
    """One page of the rows that a search found."""

    total: int = Field(description="How many rows there are on all pages.")
    reviews: list[Review] = Field(description="This page's rows. Wide rows shorten a page.")
