"""The requests that add an ensemble to a model, and their reply."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from demur.app.schemas.base import Label, ReplyModel, RequestModel
from demur.app.schemas.models import ChangedModel
from demur.app.schemas.quality import Quality

DEFAULT_REMOTE_SECONDS = 2.0  # a request waits this long for a remote ensemble that is down


class NewEnsemble(RequestModel):
    """How an ensemble is to join a model, wherever it comes from."""

    rank: int | None = Field(default=None, description="1 is first. By default last, or as it was.")
    ensemble_reject_rate: float | None = Field(
        default=None, description="The share that it rejects by CONF. By default, labels decide."
    )
    fresh: bool = Field(
        default=False, description="It was not trained on the rows, whatever it seems."
    )
    columns: list[str] | None = Field(
        default=None, description="The columns it reads, in its order."
    )
    classes: list[Label] | None = Field(default=None, description="The classes, in its order.")
    output: str | None = Field(default=None, description="The output that holds the probabilities.")


class ThresholdRows(RequestModel):
    """The rows on which a joining ensemble's threshold is set."""

    rows: list[Any] | None = Field(default=None, description="The rows, as in a prediction.")
    labels: list[Label] | None = Field(default=None, description="Each row's true label.")
    groups: str | list[str | int] | None = Field(
        default=None, description="Each row's group, or the column of the rows that holds it."
    )


class RemoteAddress(RequestModel):
    """Where another server's model is, and how to ask it."""

    url: str = Field(description="The server, such as https://host:8000.")
    model: str = Field(description="The model's name there.")
    protocol: Literal["demur", "oip"] = Field(
        default="demur", description="demur's own API, or the Open Inference Protocol."
    )
    timeout: float = Field(
        default=DEFAULT_REMOTE_SECONDS, description="Seconds for the whole exchange."
    )
    key_env: str | None = Field(
        default=None,
        description="The service's environment variable that holds the key to send.",
        examples=["DEMUR_REMOTE_KEY_PARTNER"],
    )
    input: str | None = Field(default=None, description="oip: send one matrix under this name.")
    datatype: Literal["FP32", "FP64"] = Field(
        default="FP64", description="oip: the type of the numbers that are sent."
    )


class NewRemoteEnsemble(RemoteAddress, NewEnsemble, ThresholdRows):
    """Another server's model, which is to join as an ensemble."""


class NewFileEnsemble(NewEnsemble):
    """The fields of a form whose `file` is a .demur file or ONNX files, and `rows` a table."""

    model_config = ConfigDict(strict=False)  # a form holds only text

    target: str | None = Field(default=None, description="The column of labels in `rows`.")


class EnsembleEffect(ReplyModel):
    """How the model did on the request's labelled rows."""

    before: Quality = Field(description="Before the ensemble joined.")
    after: Quality = Field(description="After it joined.")


class AddedEnsemble(ChangedModel):
    """The version that has the new ensemble."""

    effect: EnsembleEffect | None = Field(description="What it changed, given labelled rows.")
    suggested_rank: int | None = Field(description="A rank to consider, given labelled rows.")
    notes: list[str] = Field(description="What the admin should know about it.")
    replaced: bool = Field(description="Whether it replaced an ensemble of the same name.")
