"""The decision log's settings, and the true outcomes that are given for its decisions."""

from typing import Any

from pydantic import Field

from demur.app.schemas.base import MAX_RETENTION_DAYS, Label, LongList, ReplyModel, RequestModel

# A log's settings are described and changed under the same names.
_ENABLED = "Whether decisions are logged."
_KEY = "The column of the rows that is kept with each decision."
_AUDIT_RATE = "The share of accepted rows that are queued for review too."
_STORE_ROWS = "Whether each row's values are kept."
_MAX_ROWS = "The most decisions that may be held, of all versions."
_MAX_MB = "The most megabytes that they may take."
_RETENTION_DAYS = "The days after which a decision is erased."


class LogChange(RequestModel):
    """Some of a decision log's settings. Absent fields stay as they are."""

    enabled: bool | None = Field(default=None, description=_ENABLED, examples=[True])
    key: str | None = Field(
        default=None,
        max_length=200,
        pattern=r"^[^\x00]*$",  # PostgreSQL cannot store a NUL
        description=f'{_KEY} "" for none.',
    )
    audit_rate: float | None = Field(
        default=None, ge=0, le=1, description=_AUDIT_RATE, examples=[0.02]
    )
    store_rows: bool | None = Field(default=None, description=_STORE_ROWS)
    max_rows: int | None = Field(
        default=None, ge=1, le=10**10, description=_MAX_ROWS, examples=[20_000_000]
    )
    max_mb: float | None = Field(default=None, gt=0, le=10**7, description=_MAX_MB, examples=[4096])
    retention_days: float | None = Field(
        default=None, gt=0, le=MAX_RETENTION_DAYS, description=_RETENTION_DAYS, examples=[90]
    )

    def changes(self) -> dict[str, Any]:
        """Return the settings that are to change, with None for a key that is taken away."""
        settings = self.model_dump(exclude_none=True)
        if self.key == "":
            settings["key"] = None
        return settings


class LogState(ReplyModel):
    """A decision log's settings, and how many decisions it holds."""

    model: str = Field(description="The model's name.")
    enabled: bool = Field(description=_ENABLED)
    key: str | None = Field(description=_KEY)
    audit_rate: float = Field(description=_AUDIT_RATE)
    store_rows: bool = Field(description=_STORE_ROWS)
    max_rows: int = Field(description=_MAX_ROWS)
    max_mb: float = Field(description=_MAX_MB)
    retention_days: float = Field(description=_RETENTION_DAYS)
    decisions: int = Field(description="The decisions that are held.")
    mb: float = Field(description="The megabytes that they take.")


class NewOutcome(RequestModel):
    """The true label of a logged decision, which is named by its id or by its key."""

    decision_id: str | None = Field(default=None, description="As its prediction gave it.")
    key: str | int | float | None = Field(
        default=None, description="Names the latest decision that was logged with this key."
    )
    label: Label | None = Field(description="A class or a number. null is passed over.")


class NewOutcomes(RequestModel):
    """True labels for logged decisions."""

    outcomes: LongList[NewOutcome] = Field(description="Of two for one decision, the later counts.")


class RecordedOutcomes(ReplyModel):
    """How many of a request's outcomes had each effect."""

    model: str = Field(description="The model's name.")
    recorded: int = Field(description="Those for a decision that had no outcome.")
    corrected: int = Field(description="Those that replaced another outcome.")
    unchanged: int = Field(description="Those that were known already.")
    repeated: int = Field(description="Those whose decision came again later in the request.")
    without_label: int = Field(description="Those that had no label, and were passed over.")
    unknown: int = Field(description="Those for no decision that is held.")
    unknown_ids: list[str] = Field(description="The ids or keys of the first unknown ones.")
