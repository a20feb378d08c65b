"""Where a command's rows come from, and the reading that training and scoring share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from demur.app.tables.read_options import ReadOptions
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

FILE_COLUMN = "file"  # in a meta file, the column that names each waveform file
GROUP_COLUMN = "group"  # in a meta file, the column that holds the groups unless another is named


@dataclass(frozen=True)
class Inputs:
    """A table, a waveform file or a folder of them, and perhaps a meta file about its rows."""

    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    meta: Path | None = None
    start: str | None = None  # where each waveform's window begins
    channel: str | None = None  # or several, with commas between
    notes: list[str] = field(default_factory=list)  # remarks for the user, added while reading

    @classmethod
    def of(cls, path: Path, options: Mapping[str, Any]) -> "Inputs":
        """Make the inputs from a command's options, or the client's."""

        def text_of(option: str) -> str | None:
            return None if options.get(option) is None else str(options[option])

        if text_of("channel") and text_of("channels"):
            raise OptionError("Give --channel or --channels, and not both.")
        meta = text_of("meta")
        return cls(
            path,
            ReadOptions.of(options),
            meta=Path(meta) if meta else None,
            start=text_of("start"),
            channel=text_of("channel") or text_of("channels"),
        )

    def are_waveforms(self) -> bool:
        """Say whether the path holds waveforms. If not, refuse the options that are for those."""
        if holds_waveforms(self.path):
            return True
        if self.start or self.channel:
            raise OptionError(f"--start and --channel are for waveforms, and {self.path} is none.")
        return False

    def recordings(
        self, label: str, schema: Schema | None = None
    ) -> tuple[list[Recording], Sheet | None]:
        """Return the recordings, and any meta file, whose labels are in the column `label`.

        Files that are the channels of one recording are joined, except for a model whose `schema`
        names no channels.
        """
        join_channels = schema is None or bool(schema.channels or self.channel)
        expected = (FILE_COLUMN, label, "start", GROUP_COLUMN)
        meta = Sheet.read(self.meta, self.options, expected) if self.meta else None
        return recordings(self.path, meta, self.start, self.notes, join_channels), meta

    def sheets(self, expected: Sequence[str], label: str) -> tuple[Sheet, Sheet | None]:
        """Return the table, and any meta file, which has a row for each of the table's.

        The names `expected` in the table, and `label` in the meta file, help to find the headers.
        """
        sheet = Sheet.read(self.path, self.options, expected)
        if self.meta is None:
            return sheet, None
        meta = Sheet.read(self.meta, ReadOptions(), (label, GROUP_COLUMN))
        if meta.block.height != sheet.block.height:
            raise InputError(
                f"{self.meta} has {meta.block.height:,} rows, and {self.path} has "
                f"{sheet.block.height:,}. Give one row for each, in the same order."
            )
        return sheet, meta

    def collect_notes(self, *sheets: Sheet | None) -> None:
        """Put the remarks that were made while reading these sheets before all others."""
        self.notes[:0] = [note for sheet in sheets if sheet for note in sheet.source.notes]

    def check_outputs(self, *outputs: Path | None, also: Path | None = None) -> None:
        """Refuse, before any work, an output that cannot be written or would replace another file.

        Those are the inputs, the file `also`, and the other outputs.
        """
        taken = [path.resolve() for path in (self.path, self.meta, also) if path]
        for path in filter(None, outputs):
            if path.is_dir() or not path.resolve().parent.is_dir():
                raise OptionError(f"Cannot write {path}: name a file in a folder that exists.")
            if path.resolve() in taken:
                raise OptionError(f"Writing {path} would replace another file of this command.")
            taken.append(path.resolve())


def sheet_with(column: str, sheet: Sheet, meta: Sheet | None) -> Sheet:
    """Return the sheet to read a column from: the meta file if that has it, or else the table."""
    return meta if meta and meta.has(column) else sheet


def has_label(labels: Array, name: str, notes: list[str]) -> Flags:
    """Say which rows have a label in the column `name`, and note how many have none."""
    labelled = np.array([label is not None and label == label for label in labels.tolist()])
    if not labelled.any():
        raise InputError(f"The column {name!r} holds no labels.")
    if not labelled.all():
        notes.append(
            f"Left out {(~labelled).sum():,} of {len(labelled):,} rows, which have no {name!r}; "
            f"the first is row {np.argmin(labelled) + 1}."
        )
    return labelled


def subfolder_labels(recordings: Sequence[Recording]) -> list[str]:
    """Return the name of each recording's subfolder, which is its label."""
    for recording in recordings:
        if recording.subfolder is None:
            raise InputError(
                f"{recording.path} has no label. Put each file in a subfolder named after its "
                "class, or pass --meta FILE with the columns file and label."
            )
    return [str(recording.subfolder) for recording in recordings]


def waveform_groups(
    recordings: Sequence[Recording], meta: Sheet | None, column: str | None
) -> tuple[Array, str]:
    """Return each recording's group, and the name of the column that the groups come from.

    Unless the meta file has groups, the stretches cut from one file form a group.
    """
    if meta and (column or meta.has(GROUP_COLUMN)):
        column = column or GROUP_COLUMN
        return meta.groups(column)[[recording.meta_row for recording in recordings]], column
    if column not in (None, FILE_COLUMN):
        raise OptionError("For waveforms, --group names a column of a --meta file.")
    return np.array([recording.name for recording in recordings], object), FILE_COLUMN


def waveform_rows(
    recordings: Sequence[Recording], meta: Sheet | None, schema: Schema, channel: str | None
) -> tuple[Rows, Sequence[dict[str, Any]]]:
    """Encode the stretch of each recording that a model reads, and say where each was cut.

    Any columns that the model reads beside the trace come from the meta file.
    """
    samples, cuts = zip(*windows(recordings, schema, channel), strict=True)
    extras = Table(names=[], columns=[], rows=len(recordings))
    if schema.extras:
        names = schema.beside_trace.names
        if meta is None:
            raise OptionError(
                f"The model also reads {', '.join(names)}. Give them in a --meta file."
            )
        with errors_prefixed(meta.path):
            table = meta.source.inputs(meta.block, schema.beside_trace, None)
        meta_rows = np.array([recording.meta_row for recording in recordings])
        extras = replace(table.take(meta_rows), names=list(names))
    return encode_traces(schema, Traces(values=np.array(samples), channels=(), extras=extras)), cuts
