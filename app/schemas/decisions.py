"""The decision log's settings, and the true outcomes that are given for its decisions."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from demur.app.schemas.base import MAX_RETENTION_DAYS, Label, LongList, ReplyModel, RequestModel
from demur.app.schemas.versions import MAX_VERSION

# A log's settings are described and changed under the same names.
_ENABLED = "Whether decisions are logged."
_KEY = "The column of the rows that is kept with each decision."
_KEEP = "Further columns of the request that are kept with each decision."
_AUDIT_RATE = "The share of accepted rows that are queued for review too."
_STORE_ROWS = "Whether each row's values are kept."
_MAX_ROWS = "The most decisions that may be held, of all versions."
_MAX_MB = "The most megabytes that they may take."
_RETENTION_DAYS = "The days after which a decision is erased."

_MOST_KEPT = 20  # columns; each slows every request, and `store_rows` keeps all the inputs
_ColumnName = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]


class LogChange(RequestModel):
    """Some of a decision log's settings. Absent fields stay as they are."""

    enabled: bool | None = Field(default=None, description=_ENABLED, examples=[True])
    key: str | None = Field(
        default=None,
        max_length=200,
        pattern=r"^[^\x00]*$",  # PostgreSQL cannot store a NUL
        description=f'{_KEY} "" for none.',
    )
    keep: list[_ColumnName] | None = Field(
        default=None, max_length=_MOST_KEPT, description=f"{_KEEP} [] for none.", examples=[[]]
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
        if self.keep:
            settings["keep"] = list(dict.fromkeys(self.keep))
        return settings


class LogState(ReplyModel):
    """A decision log's settings, and how many decisions it holds."""

    model: str = Field(description="The model's name.")
    enabled: bool = Field(description=_ENABLED)
    key: str | None = Field(description=_KEY)
    keep: list[str] = Field(default=[], description=_KEEP)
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
        default=None, description="Names the case that was logged with this key."
    )
    label: Label | None = Field(description="A class or a number. null is passed over.")


class NewOutcomes(RequestModel):
    """True labels for logged decisions."""

    outcomes: LongList[NewOutcome] = Field(description="Of two for one case, the later counts.")


class OutcomeOptions(RequestModel):
    """The query of a request that gives outcomes: its file, and which decisions its keys mean."""

    model_config = RequestModel.model_config | {"strict": False}  # a query's values are texts

    file: str | None = Field(
        default=None,
        max_length=255,
        pattern=r"^[^\x00]*$",
        description="The name to list this upload under.",
    )
    caller: str | None = Field(default=None, description="Those that this API key asked for.")
    version: int | None = Field(
        default=None, ge=1, le=MAX_VERSION, description="Those that this version made."
    )
    unit: Literal["row", "group"] | None = Field(
        default=None, description="Those on single rows, or those on groups."
    )
    decided_after: datetime | None = Field(
        default=None, description="Those made from this date or time on. It is UTC unless it says."
    )
    decided_before: datetime | None = Field(
        default=None, description="Those made before this date or time."
    )


class RecordedOutcomes(ReplyModel):
    """How many of a request's outcomes had each effect."""

    model: str = Field(description="The model's name.")
    upload_id: str | None = Field(description="To withdraw them by. Null if none was stored.")
    recorded: int = Field(description="Those for a case that some version had no outcome for.")
    corrected: int = Field(description="Those that replaced another outcome.")
    unchanged: int = Field(description="Those that were known already.")
    repeated: int = Field(description="Those whose case came again later in the request.")
    without_label: int = Field(description="Those that had no label, and were passed over.")
    unknown: int = Field(description="Those for no decision that is held.")
    unknown_ids: list[str] = Field(description="The ids or keys of the first unknown ones.")
    ambiguous: int = Field(description="Those whose key could mean several cases. None is stored.")
    ambiguous_keys: list[str] = Field(description="The first of those keys.")


class OutcomeUpload(ReplyModel):
    """One request that gave outcomes."""

    upload_id: str = Field(description="What it is withdrawn by.")
    sent_at: str = Field(description="When it came.")
    sender: str = Field(description="The name of the API key that sent it.")
    file: str | None = Field(description="The name of its file, if the sender gave one.")
    outcomes: int = Field(description="How many cases it gave an outcome.")
    withdrawn_at: str | None = Field(description="When it was withdrawn, if it was.")
    withdrawn_by: str | None = Field(description="The name of the API key that withdrew it.")


class OutcomeUploads(ReplyModel):
    """The latest requests that gave a model outcomes."""

    model: str = Field(description="The model's name.")
    uploads: list[OutcomeUpload] = Field(description="The newest comes first.")


class WithdrawnUpload(OutcomeUpload):
    """An upload whose outcomes have been taken back."""

    changed: int = Field(description="The decisions that lost their outcome, or got another.")
