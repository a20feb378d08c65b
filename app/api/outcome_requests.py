"""Read a request that gives the true outcomes of logged decisions, as JSON or as a table."""

import asyncio
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from fastapi import Request

from demur.app.api.dependencies import validated
from demur.app.api.inference import check_count
from demur.app.api.json_bodies import parse_json
from demur.app.api.predict import is_json
from demur.app.registry import decision_logs, outcomes
from demur.app.registry.cases import Scope
from demur.app.registry.decisions import key_text
from demur.app.registry.outcomes import Outcome
from demur.app.schemas.decisions import NewOutcomes, OutcomeOptions
from demur.app.serving.service import Service
from demur.core.data.validation import check_options
from demur.core.errors import InputError

if TYPE_CHECKING:
    from demur.app.tables.sheet import Sheet

_ID_COLUMN = "decision_id"


def outcomes_body() -> dict[str, Any]:
    """Describe the body for the OpenAPI document. FastAPI cannot, since it has two formats."""
    schema = NewOutcomes.model_json_schema()
    # A reference to `$defs` would lead nowhere once the schema is inside the document.
    schema["properties"]["outcomes"]["items"] = schema.pop("$defs")["NewOutcome"]
    content = {"application/json": {"schema": schema}, "text/csv": {"schema": {"type": "string"}}}
    return {"requestBody": {"content": content}}


def outcome_parameters() -> list[dict[str, Any]]:
    """Describe the fields of `OutcomeOptions` as query parameters, for the OpenAPI document."""
    return [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in OutcomeOptions.model_json_schema()["properties"].items()
    ]


def outcome_options(query: Mapping[str, str]) -> OutcomeOptions:
    """Return the options in a query that are not about how to read a table."""
    values = {name: query[name] for name in OutcomeOptions.model_fields if name in query}
    return validated(OutcomeOptions, values)


def scope_of(options: OutcomeOptions) -> Scope:
    """Return which decisions a request's keys refer to."""
    scope = Scope(options.caller, options.version, options.unit)
    if options.decided_after:
        scope = scope._replace(decided_after=_seconds(options.decided_after))
    if options.decided_before:
        scope = scope._replace(decided_before=_seconds(options.decided_before))
    return scope


def _seconds(moment: datetime) -> float:
    """Return a time in seconds since 1970. One with no zone is in UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


async def read_outcomes(service: Service, model_name: str, request: Request) -> list[Outcome]:
    """Return the outcomes in a request. If any label names no decision, all are refused."""
    body = await request.body()
    query = {
        name: value
        for name, value in request.query_params.items()
        if name not in OutcomeOptions.model_fields
    }
    if is_json(request.headers.get("content-type", "").encode("latin-1"), body):
        check_options(query, list(OutcomeOptions.model_fields))
        return await asyncio.to_thread(_from_json, body, service.settings.max_rows)
    return await asyncio.to_thread(outcomes_in_table, service, model_name, body, query)


def _identified(new_outcomes: list[Outcome]) -> list[Outcome]:
    """Return the outcomes, or refuse them all if any label names no decision."""
    for row, outcome in enumerate(new_outcomes, 1):
        if outcome.label is not None and not (outcome.decision_id or outcome.key):
            raise InputError(f"Outcome {row} has no decision_id and no key. None was recorded.")
    return new_outcomes


def _from_json(body: bytes, max_rows: int) -> list[Outcome]:
    """Return the outcomes in a JSON body. They are counted first, since validating takes long."""
    document = parse_json(body)
    if isinstance(document, dict) and isinstance(document.get("outcomes"), list):
        check_count(len(document["outcomes"]), max_rows)
    new_outcomes = [
        Outcome(outcome.decision_id, key_text(outcome.key), outcome.label)
        for outcome in validated(NewOutcomes, document).outcomes
    ]
    return _identified(new_outcomes)


def outcomes_in_table(
    service: Service, model_name: str, body: bytes, query: Mapping[str, str]
) -> list[Outcome]:
    """Return the outcomes in an uploaded table.

    It needs a column of decision ids or one of keys, and one of labels. `query` holds the options
    for reading the file, and may name the column of labels as `target`.
    """
    from demur.app.tables.sheet import Sheet  # polars loads only when it is needed

    with service.database.reading() as connection:
        *_, latest_target = outcomes.targets_of(connection, model_name).values()
        logged_key = decision_logs.settings_of(connection, model_name).key
    key_names = ["key", logged_key] if logged_key else ["key"]
    read_options = dict(query)
    if "target" in read_options:
        label_names = [read_options.pop("target")]
    else:
        label_names = ["outcome", latest_target.column, "label"]

    wanted_names = [_ID_COLUMN, *key_names, *label_names]
    sheet = Sheet.of_upload("outcomes", body, wanted_names, service.settings.max_rows, read_options)
    id_column = _first_present(sheet, [_ID_COLUMN])
    key_column = _first_present(sheet, key_names)
    label_column = _first_present(sheet, label_names)
    if label_column is None or not (id_column or key_column):
        raise InputError(
            f"The table needs a column decision_id or {key_names[-1]!r}, and one of labels: "
            f"{' or '.join(map(repr, dict.fromkeys(label_names)))}, or as --target names it."
        )

    ids = _texts(sheet, id_column)
    keys = _texts(sheet, key_column)
    labels = sheet.labels_for(label_column, latest_target).tolist()
    new_outcomes = [
        Outcome(decision_id, key_text(key), None if label != label else label)  # NaN: missing
        for decision_id, key, label in zip(ids, keys, labels, strict=True)
    ]
    return _identified(new_outcomes)


def _first_present(sheet: "Sheet", names: Iterable[str]) -> str | None:
    """Return the first of these names that the table has a column for, however it is spelt."""
    return next((name for name in names if sheet.has(name)), None)


def _texts(sheet: "Sheet", column: str | None) -> Iterable[str | None]:
    """Return a column as text, in which "NA" is not missing. With no column, all are None."""
    if column is None:
        return [None] * sheet.block.height
    return list(sheet.text(column, missing_words=False))
