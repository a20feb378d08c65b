"""Describe a version of a model, as the API and the console show it."""

from dataclasses import asdict
from typing import Any

from demur.app.schemas import policy as policy_schemas
from demur.app.schemas import quality as quality_schemas
from demur.app.schemas.models import (
    Column,
    Dependence,
    EnsembleDescription,
    GroupFigures,
    Identifier,
    InputSchema,
    ModelDescription,
    Monotonic,
    RuleDescription,
    SituationDescription,
)
from demur.core.data.schema import Schema
from demur.core.deciding.rule import GROUPS, Rule
from demur.core.model import Model
from demur.core.router import deciding_rule


def describe(name: str, number: int, model: Model) -> ModelDescription:
    """Describe the model that is version `number` of `name`."""
    rules = _describe_rules(model)
    row_rule = rules[model.row_rule.name]
    dependence = Dependence(
        **asdict(model.dependence), summary=model.dependence.sentences(model.schema)
    )
    description = ModelDescription(
        model=name,
        version=number,
        task=model.target.task,
        target=model.target.name,
        grouped_by=model.dependence.grouped_by,
        dependence=dependence,
        monotonic=_describe_monotonic(model),
        classes=list(model.target.classes),
        schema=_describe_inputs(model.schema),
        ensembles=_describe_ensembles(model),
        policy=row_rule.policy,
        reject_rate=row_rule.reject_rate,
        expected_reject_rate=row_rule.quality.reject_rate if row_rule.quality else None,
        quality=row_rule.quality,
        work_saved=model.work_saved,
        certificate=row_rule.certificate,
        per_group=_group_figures(rules.get(GROUPS)),
        rules=rules,
        example=model.schema.example(),
    )
    if model.has_situations:
        description.situations = describe_situations(model)
    return description


def _describe_monotonic(model: Model) -> Monotonic | None:
    """Describe the model's monotonic effects, if it has any."""
    if model.monotonic is None:
        return None
    summary = model.monotonic.sentences(model.target)
    return Monotonic(effects=model.monotonic.effects, summary=summary)


def describe_situations(model: Model) -> dict[str, SituationDescription]:
    """Describe each situation that a row can be in, by name and the most cautious first."""
    descriptions = {}
    for situation, rows in _rows_by_situation(model).items():
        rule_name, may_accept = deciding_rule(model.rules, situation)
        descriptions[situation] = SituationDescription(
            rows=rows, rule=rule_name, uncertified=not may_accept
        )
    return descriptions


def _rows_by_situation(model: Model) -> dict[str, str]:
    """Say in a few words which rows are in each situation, the most cautious first."""
    situations, dependence = model.predictor.situations, model.dependence
    if situations is None:
        return {model.row_rule.name: "any row"}
    entity = repr(dependence.grouped_by)
    if dependence.runs:
        entity = "entity"
    elif dependence.grouped_by in model.schema.stems:
        entity = f"stem of {entity}"
    new = f"a new {entity}"
    known = f"a known {entity}"
    if situations.time_column is None:
        return {"new": new, "known": known}
    last_time = dependence.last_time(model.schema)
    after = f"{dependence.time!r} after {last_time}"
    within = f"{dependence.time!r} up to {last_time}"
    if not situations.entity_columns:
        return {"later": after, "known": within}
    return {"new": new, "later": f"{known}, {after}", "known": f"{known}, {within}"}


def signal_layout(schema: Schema) -> dict[str, Any]:
    """Return the JSON fields that say whether a row is a signal, and how it is laid out."""
    return {
        "signal": schema.signal,
        "sample_rate": schema.sample_rate,
        "channels": schema.channels,
        "extras": schema.extras,
    }


def _describe_inputs(schema: Schema) -> InputSchema:
    """Describe the columns that every row needs, and apart from them any identifiers."""
    inputs = schema.of_inputs
    description = InputSchema(columns=_describe_columns(inputs), **signal_layout(inputs))
    if schema.identifier_columns:
        description.identifiers = [
            Identifier(name=schema.names[j], position=j) for j in schema.identifier_columns
        ]
    return description


def _describe_columns(schema: Schema) -> list[Column]:
    """Describe each column. Only text has `categories`, and only free text has `prose`."""
    columns = []
    for name, kind in zip(schema.names, schema.column_kinds, strict=True):
        column = Column(name=name, type=kind.name)
        if name in schema.categories:
            column.categories = list(schema.categories[name])
        if name in schema.free_text:
            column.prose = True
        if name in schema.words:
            column.words = list(schema.words[name])
        columns.append(column)
    return columns


def _describe_ensembles(model: Model) -> list[EnsembleDescription]:
    """Describe each ensemble, in rank order, with what it needs to accept a single row."""
    names_by_digest = {ensemble.digest: name for name, ensemble in model.ensembles.items()}
    descriptions = []
    for rank, name in enumerate(model.policy.order, 1):
        ensemble = model.ensembles[name]
        threshold, floor = model.policy.limits(name, model.target)
        description = EnsembleDescription(
            name=name,
            rank=rank,
            early=name in model.policy.early,
            threshold=threshold,
            floor=floor,
            kind=ensemble.kind,
            digest=ensemble.digest,
            error=ensemble.profile.error,
            **ensemble.describe(names_by_digest),
        )
        descriptions.append(description)
    return descriptions


def _describe_rules(model: Model) -> dict[str, RuleDescription]:
    """Describe each rule, by name. The most cautious comes first, and that for groups last."""
    rules = model.row_rules
    if GROUPS in model.rules:
        rules.append(model.per_group)
    return {rule.name: _describe_rule(rule) for rule in rules}


def _describe_rule(rule: Rule) -> RuleDescription:
    """Describe a rule. The models of its parts have the same fields as core's records."""
    quality = None
    if rule.quality is not None:
        quality = quality_schemas.Quality(**asdict(rule.quality))
    certificate = None
    if rule.certificate is not None:
        certificate = quality_schemas.Certificate(**asdict(rule.certificate))
    return RuleDescription(
        name=rule.name,
        policy=policy_schemas.Policy(**asdict(rule.policy)),
        reject_rate=rule.reject_rate,
        quality=quality,
        certificate=certificate,
        notes=list(rule.notes),
    )


def _group_figures(group_rule: RuleDescription | None) -> GroupFigures | None:
    """Return the figures and certificate of the rule for groups, if the model has any."""
    if group_rule is None or group_rule.quality is None:
        return None
    return GroupFigures(quality=group_rule.quality, certificate=group_rule.certificate)
