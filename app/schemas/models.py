"""The list of models, and the description of one version of a model."""

from typing import Any

from pydantic import Field

from demur.app.schemas.base import Cell, Figure, Label, ReplyModel, TaskName
from demur.app.schemas.policy import Policy
from demur.app.schemas.quality import Certificate, Quality


class ListedModel(ReplyModel):
    """A model's name and where its aliases point."""

    name: str = Field(description="The model's name.")
    version: int | None = Field(description="The live version, if there is one.")
    aliases: dict[str, int] = Field(description="The version that each alias points at.")


class ModelList(ReplyModel):
    """Every model in the registry."""

    models: list[ListedModel] = Field(description="The models, ordered by name.")


class Column(ReplyModel):
    """A column that a model reads."""

    name: str = Field(description="The column's name.")
    type: str = Field(description="Its kind, such as number, text or date.")
    categories: list[str] | None = Field(
        default=None, description="Only for text: the values that the model knows."
    )
    prose: bool = Field(default=False, description="Present only if the column is free text.")
    words: list[str] | None = Field(
        default=None, description="Present only if these words may stand among the column's values."
    )


class Identifier(ReplyModel):
    """A column that is no input, and only tells whether a row's entity is known."""

    name: str = Field(description="The column's name.")
    position: int = Field(description="Its place, from 0, in a list of columns and identifiers.")


class InputSchema(ReplyModel):
    """The rows that a model reads."""

    columns: list[Column] = Field(description="The columns, in training order.")
    identifiers: list[Identifier] | None = Field(
        default=None, description="Present only if there are any. Rows may have them or lack them."
    )
    signal: bool = Field(description="Whether the columns are the samples of a waveform.")
    sample_rate: float | None = Field(description="A signal's samples per second, if known.")
    channels: list[str] = Field(description="A signal's channels, if they have names.")
    extras: int = Field(description="How many ordinary columns follow a signal's samples.")


class Dependence(ReplyModel):
    """What tied the training rows together, and so which new rows the figures are for."""

    grouped_by: str | None = Field(description="The column whose rows were kept together.")
    copies: bool = Field(description="Whether copies of a row were kept together.")
    time: str | None = Field(description="The column by which new rows come later.")
    until: Figure = Field(description="The last time in training. A date is in days since 1970.")
    found: bool = Field(description="Whether demur took any of this from the rows, unasked.")
    runs: list[str] = Field(
        default=[], description="The columns that mark the groups together, if no one column does."
    )
    knows_entities: bool = Field(
        default=False, description="Whether a row's cells show if its entity was trained on."
    )
    summary: list[str] = Field(description="The same in sentences.")


class Monotonic(ReplyModel):
    """The columns whose effect on the answer goes one way only, with all else equal."""

    effects: dict[str, str] = Field(
        description="By column, the class that a higher value never makes less likely, or for a "
        "number `up` or `down`."
    )
    summary: list[str] = Field(description="The same in sentences.")


class EnsembleDescription(ReplyModel):
    """One of a model's ensembles. The fields after `error` are each for one kind of ensemble."""

    name: str = Field(description="The ensemble's name in this model.")
    rank: int = Field(description="Its place in the order. 1 is first.")
    early: bool = Field(description="Whether it takes easy rows ahead of the committee.")
    threshold: float = Field(description="The CONF that it needs to accept a row.")
    floor: float = Field(description="The top probability that it needs.")
    kind: str = Field(description="What it is, such as trained, committee, onnx or remote.")
    digest: str = Field(description="The SHA-256 of its content.")
    error: Figure = Field(description="Its error if it answers every row alone, if known.")
    members: int | None = Field(default=None, description="How many members it has.")
    settings: dict[str, Any] | None = Field(default=None, description="How it was trained.")
    weights: dict[str, float] | None = Field(
        default=None, description="A committee's weight for each of its parts."
    )
    url: str | None = Field(default=None, description="A remote ensemble's server.")
    remote_model: str | None = Field(default=None, description="Its model's name on that server.")
    protocol: str | None = Field(default=None, description="The protocol in which it is asked.")


class RuleDescription(ReplyModel):
    """A policy, with the figures that are expected under it and any certificate."""

    name: str = Field(description="`known`, `later` or `new` for single rows, or `groups`.")
    policy: Policy = Field(description="How decisions are made under this rule.")
    reject_rate: float | None = Field(description="Where its dial stands, if a rate set it.")
    quality: Quality | None = Field(description="The figures to expect on new rows or groups.")
    certificate: Certificate | None = Field(description="What has been certified of it.")
    notes: list[str] = Field(
        default_factory=list, description="What training did for it, in sentences."
    )


class SituationDescription(ReplyModel):
    """A situation that a row can be in, and how such a row is decided."""

    rows: str = Field(description="Which rows are in it, in a few words.")
    rule: str = Field(description="The rule that decides them: its own, or a more cautious one.")
    uncertified: bool = Field(
        description="Whether they are all rejected, since only other situations are certified."
    )


class GroupFigures(ReplyModel):
    """The figures for decisions on groups. Here a group counts as one row."""

    quality: Quality = Field(description="The figures to expect on new groups.")
    certificate: Certificate | None = Field(description="What has been certified for groups.")


class ModelDescription(ReplyModel):
    """One version of a model: what it reads, what it predicts, how it decides, and how well."""

    model: str = Field(description="The model's name.")
    version: int = Field(description="The version's number.")
    task: TaskName = Field(description="Whether it predicts a class or a number.")
    target: str | None = Field(description="The name of the labels in training.")
    grouped_by: str | None = Field(description="The column whose rows were kept together.")
    dependence: Dependence = Field(description="Which new rows the figures are for.")
    monotonic: Monotonic | None = Field(default=None, description="Its monotonic effects, if any.")
    classes: list[Label] = Field(description="The classes. A regression model has none.")
    # Pydantic keeps the name `schema` for a method.
    inputs: InputSchema = Field(alias="schema", description="The rows that it reads.")
    ensembles: list[EnsembleDescription] = Field(description="Its ensembles, in rank order.")
    policy: Policy = Field(description="How single rows are decided.")
    reject_rate: float | None = Field(description="Where their dial stands, if a rate set it.")
    expected_reject_rate: float | None = Field(description="The reject rate of `quality`.")
    quality: Quality | None = Field(description="The figures to expect on new rows.")
    work_saved: Figure = Field(description="The share of the committee's work that is spared.")
    certificate: Certificate | None = Field(description="What has been certified for single rows.")
    per_group: GroupFigures | None = Field(description="The figures for groups, if it has any.")
    rules: dict[str, RuleDescription] = Field(
        description="Each rule under which it decides, by name."
    )
    situations: dict[str, SituationDescription] = Field(
        default_factory=dict,
        description="Only if its predictions have a `situation`: each one, most cautious first.",
    )
    example: dict[str, Cell] = Field(description="A typical row.")


class ChangedModel(ModelDescription):
    """The version that a change has made."""

    certificate_voided: bool = Field(description="Whether any rule lost its certificate.")
    voided_rules: list[str] = Field(description="The names of the rules that lost theirs.")
