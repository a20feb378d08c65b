"""The decision log as a file: whole, or as labelled rows to train and calibrate on."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import orjson
import polars as pl
import sqlalchemy as sa

from demur.app.errors import NotFoundError
from demur.app.registry import decision_logs, decisions
from demur.app.registry.database import Database
from demur.app.registry.decisions import DecisionId, VersionMetadata
from demur.app.tables.writing import safe_csv
from demur.core.data.cells import as_text
from demur.core.kernels.decision import LOW_CONF
from demur.core.tasks.decision import REASONS

_PAGE_ROWS, _PAGE_CELLS = 10_000, 500_000


def export(database: Database, model: str, kind: str, labelled: bool, since: float) -> IO[bytes]:
    """A temporary file, written a page at a time. It is gone once it is closed."""
    with tempfile.TemporaryDirectory(prefix="demur-export-") as folder:
        whole, parts = Path(folder, "whole"), list[Path]()
        for frame in _frames(database, model, labelled, since):
            parts.append(Path(folder, str(len(parts))))
            if kind == "parquet":
                frame.write_parquet(parts[-1])
                continue
            columns = {s.name: s if s.dtype == pl.String else s.to_numpy() for s in frame}
            with whole.open("ab") as file:
                file.write(safe_csv(columns, header=len(parts) == 1))
        if not parts:
            needs = (
                " with a stored row and an outcome. Rows are stored with --store-rows" * labelled
            )
            raise NotFoundError(f"The log of {model!r} holds no such decisions{needs}.")
        if kind == "parquet":
            pl.scan_parquet(parts, glob=False).sink_parquet(whole)
        return whole.open("rb")


def _frames(database: Database, model: str, labelled: bool, since: float) -> Iterator[pl.DataFrame]:
    """Versions may differ in their columns: the latest one's come first."""
    with database.reading() as connection:
        versions = decisions.versions_of(connection, model)
        key = decision_logs.settings_of(connection, model).key
        stored = decisions.versions_with_rows(connection, model)
    numeric: dict[str, bool] = {}
    for about in [versions[version] for version in reversed(versions) if version in stored]:
        for name, own in zip(about.columns, about.numeric, strict=True):
            numeric[name] = numeric.get(name, True) and own
    amounts = not any(about.classes for about in versions.values())
    size = max(1, min(_PAGE_ROWS, _PAGE_CELLS // max(len(numeric), 1)))
    for version, about in versions.items():
        latest = versions[max(versions)]
        for page in decisions.pages(database, model, version, since, labelled, size):
            found = dict(zip(page[0]._fields, zip(*page, strict=True), strict=True))
            added = {latest.target_name: _labels(found["outcome"], about, amounts)}
            if not labelled:
                added = _decision_columns(page, found, about, amounts)
            elif key and key == latest.grouped_by and key not in numeric:
                added = {key: pl.Series(found["key"], dtype=pl.String)} | added
            inputs = _inputs(found["content"], about, numeric)
            added = {_free_name(name, inputs): values for name, values in added.items()}
            yield pl.DataFrame(inputs | added if labelled else added | inputs)


def _free_name(name: str, taken: Mapping[str, Any]) -> str:
    while name in taken:
        name += "_"
    return name


def _labels(codes: Sequence[float | None], about: VersionMetadata, amounts: bool) -> pl.Series:
    values = pl.Series(codes, dtype=pl.Float64).fill_nan(None)
    if about.classes:
        return pl.Series(about.target.keys).gather(values.cast(pl.Int64))
    return values if amounts else values.cast(pl.String)


def _decision_columns(
    page: Sequence[sa.Row[Any]],
    found: Mapping[str, Sequence[Any]],
    about: VersionMetadata,
    amounts: bool,
) -> dict[str, pl.Series]:
    def numbers(name: str) -> pl.Series:
        return pl.Series(found[name], dtype=pl.Float64).fill_nan(None)

    moments, reasons = (numbers("at") * 1e3).cast(pl.Datetime("ms")), pl.Series(found["reason"])
    return {
        "decision_id": pl.Series([str(DecisionId(r.token, r.version, r.number)) for r in page]),
        "version": pl.Series(found["version"]),
        "decided_at": moments.dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"),
        "caller": pl.Series(found["caller"], dtype=pl.String),
        "key": pl.Series(found["key"], dtype=pl.String),
        "answer": _labels(found["answer"], about, amounts),
        **{name: numbers(name) for name in ("score", *["lower", "upper"] * amounts)},
        "rejected": reasons >= LOW_CONF,
        "reason": pl.Series(REASONS, dtype=pl.String).gather(reasons),
        "audit_verdict": _labels(found["verdict"], about, amounts),
        "outcome": _labels(found["outcome"], about, amounts),
    }


def _inputs(
    contents: Sequence[bytes | None], about: VersionMetadata, numeric: Mapping[str, bool]
) -> dict[str, pl.Series]:
    if not numeric:
        return {}
    blank = [None] * len(about.columns)
    rows = (orjson.loads(content) if content else blank for content in contents)
    own, columns = dict(zip(about.columns, zip(*rows, strict=True), strict=True)), {}
    for name, is_number in numeric.items():
        values = own.get(name, [None] * len(contents))
        texts = (None if value is None else as_text(value) for value in values)
        columns[name] = pl.Series(
            values if is_number else list(texts), dtype=pl.Float64 if is_number else pl.String
        )
    return columns
