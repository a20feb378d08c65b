"""The decision log as a file: a line for each decision, or labelled rows to train on."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import polars as pl
import sqlalchemy as sa

from demur.app.errors import NotFoundError
from demur.app.registry import decision_logs, decision_queries, logged_versions
from demur.app.registry.database import Database
from demur.app.registry.decisions import id_of, kept_values, stored_rows
from demur.app.registry.logged_versions import LoggedVersion, VersionMetadata
from demur.app.tables.writing import safe_csv
from demur.core.data.cells import as_text
from demur.core.deciding.rule import GROUPS
from demur.core.kernels.decision import LOW_CONF
from demur.core.tasks.decision import REASONS

_PAGE_ROWS = 10_000  # decisions that are in memory at a time
_PAGE_CELLS = 500_000  # and fewer if their rows are wide

Page = Sequence[sa.Row[Any]]  # decisions of one version, as the table `decisions` has them
Columns = dict[str, pl.Series]


class _Layout(NamedTuple):
    """The columns of an export, which are the same for all versions, whatever each one reads."""

    inputs: dict[str, bool]  # each input column, and whether it is of numbers in all versions
    numeric_labels: bool  # whether all versions predict numbers; if not, labels are written as text
    target_name: str
    group_column: str | None  # that labelled rows get, so that training keeps a group together
    keys_are_groups: bool  # whether the key of a single row is the name of its group
    kept: list[str]  # the further columns that were kept, other than the inputs


def export(database: Database, model: str, kind: str, labelled: bool, since: float) -> IO[bytes]:
    """Return the decisions after the time `since` as an open file, of the kind csv or parquet.

    With `labelled`, it has only the stored rows that have an outcome, and that outcome.
    The file is temporary, and is gone once it is closed.
    """
    frames = _frames(database, model, labelled, since)
    first_frame = next(frames, None)
    if first_frame is None:
        message = f"The log of {model!r} holds no such decisions"
        if labelled:
            message += " with a stored row and an outcome. Rows are stored with --store-rows"
        raise NotFoundError(f"{message}.")
    write = _write_parquet if kind == "parquet" else _write_csv
    with tempfile.TemporaryDirectory(prefix="demur-export-") as folder:
        path = Path(folder, "whole")
        write(chain([first_frame], frames), path)
        return path.open("rb")


def _write_csv(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Write frames with the same columns as one CSV file, holding one frame at a time."""
    with path.open("wb") as file:
        for number, frame in enumerate(frames):
            columns = {
                series.name: series if series.dtype == pl.String else series.to_numpy()
                for series in frame
            }
            file.write(safe_csv(columns, header=number == 0))


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Write frames with the same columns as one Parquet file, by way of a part file for each."""
    parts = []
    for number, frame in enumerate(frames):
        parts.append(path.with_name(str(number)))
        frame.write_parquet(parts[-1])
    pl.scan_parquet(parts, glob=False).sink_parquet(path)


def _frames(database: Database, model: str, labelled: bool, since: float) -> Iterator[pl.DataFrame]:
    """Yield the export a page at a time, from the oldest version to the latest."""
    with database.reading() as connection:
        versions = logged_versions.of_model(connection, model)
        key = decision_logs.settings_of(connection, model).key
    if not versions:
        return
    layout = _layout(list(reversed(versions.values())), key)
    size = max(1, min(_PAGE_ROWS, _PAGE_CELLS // max(len(layout.inputs), 1)))
    make_frame = _labelled_frame if labelled else _decision_frame
    exported: dict[int, int] = {}
    for number, version in versions.items():
        for page in decision_queries.pages(database, model, number, since, labelled, size):
            if labelled:
                page = _new_cases(page, exported)
            if page:
                yield make_frame(page, version.metadata, layout)


def _new_cases(page: Page, exported: dict[int, int]) -> Page:
    """Return the decisions whose cases are not in the export yet, and add those to `exported`.

    That has the version that gave each case, by a hash of the case's key and inputs.
    """
    new_cases = []
    for decision in page:
        if decision.key is not None:
            case = hash((decision.key, decision.fingerprint or decision.content))
            version = exported.get(case)
            if version is not None and (decision.is_repeat or version != decision.version):
                continue
            exported[case] = decision.version
        new_cases.append(decision)
    return new_cases


def _layout(latest_first: Sequence[LoggedVersion], key: str | None) -> _Layout:
    """Choose the columns for these versions' decisions, given the log's `key`.

    Versions may differ in their inputs. The latest one's come first.
    """
    with_rows = [version for version in latest_first if version.has_rows]
    inputs: dict[str, bool] = {}
    for version in with_rows:
        for name, numeric in zip(version.metadata.columns, version.metadata.numeric, strict=True):
            inputs[name] = inputs.get(name, True) and numeric
    latest = latest_first[0].metadata
    rules = [rule for version in latest_first for rule in version.rules.values()]
    kept = dict.fromkeys(name for rule in rules for name in rule.kept)
    if latest.grouped_by and latest.grouped_by in (key, *kept):
        group_column: str | None = latest.grouped_by
    else:
        pooled_by = (rule.group_column for version in with_rows for rule in version.rules.values())
        group_column = next(filter(None, pooled_by), None)
    return _Layout(
        inputs,
        numeric_labels=not any(version.metadata.classes for version in latest_first),
        target_name=latest.target_name,
        group_column=None if group_column in inputs else group_column,
        keys_are_groups=key == group_column,
        kept=[name for name in kept if name not in inputs],
    )


def _labelled_frame(page: Page, metadata: VersionMetadata, layout: _Layout) -> pl.DataFrame:
    """Return every row that was stored with these decisions, each with its decision's outcome."""
    rows, outcomes, groups, decision_of_row = [], [], [], []
    for decision in page:
        members = stored_rows(decision)
        rows += members
        decision_of_row += [decision] * len(members)
        outcomes += [decision.outcome] * len(members)
        if layout.group_column:
            groups += [_group_of(decision, layout)] * len(members)
    added = _kept_columns(decision_of_row, layout)
    added.pop(layout.target_name, None)  # only the outcome may stand under that name
    if layout.group_column:
        added[layout.group_column] = pl.Series(groups, dtype=pl.String)
    added[layout.target_name] = _labels(outcomes, metadata, layout)
    inputs = _input_columns(rows, metadata, layout)
    return pl.DataFrame(inputs | _renamed_apart(added, inputs))


def _group_of(decision: sa.Row[Any], layout: _Layout) -> str | None:
    """Name the group of a decision's rows. A single row of no known group is a group by itself."""
    if decision.rule == GROUPS or layout.keys_are_groups:
        return cast(str | None, decision.key)
    return kept_values(decision).get(layout.group_column or "") or str(id_of(decision))


def _kept_columns(decisions: Page, layout: _Layout) -> Columns:
    """Return the layout's further columns, which are empty where a decision lacks them."""
    kept = [kept_values(decision) for decision in decisions] if layout.kept else []
    return {
        name: pl.Series([values.get(name) for values in kept], dtype=pl.String)
        for name in layout.kept
    }


def _decision_frame(page: Page, metadata: VersionMetadata, layout: _Layout) -> pl.DataFrame:
    """Return a line for each decision, with any stored row. Of a group, that is its first row."""
    stored = dict(zip(page[0]._fields, zip(*page, strict=True), strict=True))  # by column
    times = (_numbers(stored["at"]) * 1000).cast(pl.Datetime("ms"))
    reasons = pl.Series(stored["reason"])
    figures = ["score", "lower", "upper"] if layout.numeric_labels else ["score"]
    added = {
        "decision_id": pl.Series([str(id_of(decision)) for decision in page]),
        "version": pl.Series(stored["version"]),
        "decided_at": times.dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"),
        "caller": pl.Series(stored["caller"], dtype=pl.String),
        "key": pl.Series(stored["key"], dtype=pl.String),
        "answer": _labels(stored["answer"], metadata, layout),
        **{name: _numbers(stored[name]) for name in figures},
        "rejected": reasons >= LOW_CONF,
        "reason": pl.Series(REASONS, dtype=pl.String).gather(reasons),
        "audit_verdict": _labels(stored["verdict"], metadata, layout),
        "outcome": _labels(stored["outcome"], metadata, layout),
        "rule": pl.Series([name or None for name in stored["rule"]], dtype=pl.String),
    }
    blank = [None] * len(metadata.columns)
    rows = [stored_rows(decision)[0] if decision.content else blank for decision in page]
    inputs = _kept_columns(page, layout) | _input_columns(rows, metadata, layout)
    return pl.DataFrame(_renamed_apart(added, inputs) | inputs)


def _input_columns(
    rows: Sequence[Sequence[Any]], metadata: VersionMetadata, layout: _Layout
) -> Columns:
    """Turn one version's stored rows into the layout's inputs. Those that it lacks are empty."""
    if not layout.inputs:
        return {}
    by_name = dict(zip(metadata.columns, zip(*rows, strict=True), strict=True))
    columns = {}
    for name, numeric in layout.inputs.items():
        values = by_name.get(name, [None] * len(rows))
        if numeric:
            columns[name] = pl.Series(values, dtype=pl.Float64)
        else:
            texts = [None if value is None else as_text(value) for value in values]
            columns[name] = pl.Series(texts, dtype=pl.String)
    return columns


def _labels(
    stored: Sequence[float | None], metadata: VersionMetadata, layout: _Layout
) -> pl.Series:
    """Turn stored answers or outcomes, which are values or positions of classes, into labels."""
    values = _numbers(stored)
    if metadata.classes:
        return pl.Series(metadata.target.keys).gather(values.cast(pl.Int64))
    return values if layout.numeric_labels else values.cast(pl.String)


def _numbers(values: Sequence[float | None]) -> pl.Series:
    """Return a column of floats, in which NaN is missing just as None is."""
    return pl.Series(values, dtype=pl.Float64).fill_nan(None)


def _renamed_apart(added: Columns, inputs: Mapping[str, Any]) -> Columns:
    """Return the `added` columns, with underscores after each name that an input has already."""
    renamed = {}
    for name, values in added.items():
        while name in inputs:
            name += "_"
        renamed[name] = values
    return renamed
