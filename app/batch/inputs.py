"""Where a command's rows come from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from demur.app.tables.read_options import WAVEFORM_OPTIONS, ReadOptions
from demur.app.tables.reading import errors_prefixed
from demur.app.tables.sheet import Sheet
from demur.app.waveforms.folder import Recording, holds_waveforms, recordings, windows
from demur.core.arrays import Array, Flags
from demur.core.data.encoding import encode_traces
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.data.traces import Traces
from demur.core.errors import InputError, OptionError


@dataclass(frozen=True)
class Inputs:
    """A table, a waveform file or a folder of them, and perhaps a meta file about its rows."""

    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    meta: Path | None = None
    start: str | None = None
    channel: str | None = None  # or several, with commas between
    notes: list[str] = field(default_factory=list)  # remarks for the user, added while reading

    @classmethod
    def of(cls, path: Path, options: Mapping[str, Any]) -> "Inputs":
        """From a command's options, or the client's."""
        meta, start, channel, channels = (
            None if options.get(name) is None else str(options[name])
            for name in ("meta", *WAVEFORM_OPTIONS)
        )
        if channel and channels:
            raise OptionError("Give --channel or --channels, and not both.")
        meta_path = Path(meta) if meta else None
        return cls(path, ReadOptions.of(options), meta_path, start, channel or channels)

    def are_waveforms(self) -> bool:
        waveforms = holds_waveforms(self.path)
        if not waveforms and (self.start or self.channel):
            raise OptionError(f"--start and --channel are for waveforms, and {self.path} is none.")
        return waveforms

    def recordings(
        self, label: str, schema: Schema | None = None
    ) -> tuple[list[Recording], Sheet | None]:
        """For a model that names no channels, each file is a recording of its own."""
        joined = schema is None or bool(schema.channels or self.channel)
        expected = ("file", label, "start", "group")
        meta = Sheet.read(self.meta, self.options, expected) if self.meta else None
        return recordings(self.path, meta, self.start, self.notes, joined), meta

    def sheets(self, expected: Sequence[str], label: str) -> tuple[Sheet, Sheet | None]:
        """The table, and the meta file that has a row for each of its rows."""
        sheet = Sheet.read(self.path, self.options, expected)
        if self.meta is None:
            return sheet, None
        meta = Sheet.read(self.meta, ReadOptions(), (label, "group"))
        if meta.block.height != sheet.block.height:
            raise InputError(
                f"{self.meta} has {meta.block.height:,} rows, and {self.path} has "
                f"{sheet.block.height:,}. Give one row for each, in the same order."
            )
        return sheet, meta

    def collect_notes(self, *sheets: Sheet | None) -> None:
        self.notes[:0] = [note for sheet in sheets if sheet for note in sheet.source.notes]

    def check_outputs(self, *outputs: Path | None, also: Path | None = None) -> None:
        """Refuse, before any work, an output that cannot be written or would replace an input."""
        written = [path for path in outputs if path]
        for at, path in enumerate(written):
            others = filter(None, (self.path, self.meta, also, *written[:at]))
            if path.is_dir() or not path.resolve().parent.is_dir():
                raise OptionError(f"Cannot write {path}: name a file in a folder that exists.")
            if any(path.resolve() == other.resolve() for other in others):
                raise OptionError(f"Writing {path} would replace another file of this command.")


def subfolder_labels(found: Sequence[Recording]) -> list[str]:
    for one in found:
        if one.subfolder is None:
            raise InputError(
                f"{one.path} has no label. Put each file in a subfolder named after its class, "
                "or pass --meta FILE with the columns file and label."
            )
    return [str(one.subfolder) for one in found]


def waveform_groups(
    found: Sequence[Recording], meta: Sheet | None, column: str | None
) -> tuple[Array, str]:
    """The groups and their column's name. By default, the windows of one file form a group."""
    if meta and (column or meta.has("group")):
        return meta.groups(column or "group")[[one.meta_row for one in found]], column or "group"
    if column not in (None, "file"):
        raise OptionError("For waveforms, --group names a column of a --meta file.")
    return np.array([one.name for one in found], object), "file"


def labelled(labels: Array, name: str, notes: list[str]) -> Flags:
    known = np.array([label is not None and label == label for label in labels.tolist()])
    if not known.any():
        raise InputError(f"The column {name!r} holds no labels.")
    if not known.all():
        notes.append(
            f"Left out {(~known).sum():,} of {len(known):,} rows, which have no {name!r}; "
            f"the first is row {np.argmin(known) + 1}."
        )
    return known


def waveform_rows(
    found: Sequence[Recording], meta: Sheet | None, schema: Schema, channel: str | None
) -> tuple[Rows, Sequence[dict[str, Any]]]:
    """With the model's further columns, from the meta file, and the window that each came from."""
    samples, used = zip(*windows(found, schema, channel), strict=True)
    rows, beside = np.array([one.meta_row for one in found]), Table([], [], len(found))
    if schema.extras:
        names = schema.beside_trace.names
        if meta is None:
            raise OptionError(
                f"The model also reads {', '.join(names)}. Give them in a --meta file."
            )
        with errors_prefixed(meta.path):
            table = meta.source.inputs(meta.block, schema.beside_trace, None)
        beside = replace(table.take(rows), names=list(names))
    return encode_traces(schema, Traces(np.array(samples), (), beside)), used
