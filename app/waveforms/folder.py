"""Read a folder of waveforms: list its recordings, settle their shape, and cut their windows."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from demur.app.tables.reading import errors_prefixed
from demur.app.tables.sheet import Sheet
from demur.app.waveforms.meta_file import files_of_rows
from demur.app.waveforms.records import recording_names
from demur.app.waveforms.trace import ALL_CHANNELS, Trace, format_of_file, parse_traces
from demur.app.waveforms.window import SLACK_SAMPLES, read_trace
from demur.core.arrays import Floats
from demur.core.data.schema import MAX_COLUMNS, Schema
from demur.core.errors import InputError, LimitError, OptionError

_SUFFIXES = (".wav", ".sac", ".mseed", ".miniseed", ".ms")
_SKIPPED_FOLDERS = (".", "__MACOSX")  # how hidden folders begin, and the one in a Mac's archives
_FEWEST_SAMPLES = 2  # a single value is no signal


@dataclass(frozen=True)
class Recording:
    """One stretch of time in one file, or of the several files that hold a recording's channels."""

    paths: tuple[Path, ...]
    name: str  # the first file's path within the folder
    start: str | None  # where the window begins, as the user wrote it
    meta_row: int  # its row in the meta file, from 0, or else its place among the recordings

    @property
    def path(self) -> Path:
        """The first of the files, by which messages name the recording."""
        return self.paths[0]

    @property
    def subfolder(self) -> str | None:
        """The top subfolder that holds the recording, which may be named after its class."""
        return self.name.partition("/")[0] if "/" in self.name else None

    def read(self) -> list[bytes]:
        """Return the content of each file."""
        return [path.read_bytes() for path in self.paths]

    def traces(self, channels: Sequence[str]) -> list[Trace]:
        """Return the whole traces of the named channels, or of all. An error names the file."""
        with errors_prefixed(self.path):
            return parse_traces(self.read(), channels)


def holds_waveforms(path: Path) -> bool:
    """Say whether a path is to be read as waveforms, as any folder is, and not as a table."""
    return path.is_dir() or (path.is_file() and _is_waveform(path))


def _is_waveform(path: Path) -> bool:
    """Tell a waveform by its content or its suffix, so a damaged one is reported, not skipped."""
    return format_of_file(path) is not None or path.suffix.lower() in _SUFFIXES


def waveform_files(folder: Path, notes: list[str]) -> dict[str, Path]:
    """Return the waveform files under a folder, by their paths within it, sorted.

    Given a file in place of a folder, return that alone. If files of other formats are skipped, a
    remark is added to `notes`.
    """
    if not folder.is_dir():
        return {folder.name: folder}
    all_files = {path.relative_to(folder).as_posix(): path for path in _visible_files(folder)}
    files = {name: all_files[name] for name in sorted(all_files) if _is_waveform(all_files[name])}
    if not files:
        raise InputError(f"{folder} holds no WAV, SAC or miniSEED files.")
    skipped = all_files.keys() - files.keys()
    if skipped:
        notes.append(f"Skipped {len(skipped)} of another format, such as {min(skipped)}.")
    return files


def _visible_files(folder: Path) -> Iterator[Path]:
    """Yield every file under a folder that is not hidden, following links."""
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        # `os.walk` enters only the subfolders that are left in its list.
        subfolders[:] = [name for name in subfolders if not name.startswith(_SKIPPED_FOLDERS)]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def recordings(
    source: Path, meta: Sheet | None, start: str | None, notes: list[str], joined: bool
) -> list[Recording]:
    """List the recordings in a folder or file: sorted by name, or in the order of `meta`.

    `meta` may name a file once for each of its windows, and its column `start` overrides `start`.
    If `joined`, files that are the channels of one recording count as one. Remarks for the user
    are added to `notes`.
    """
    files = waveform_files(source, notes)
    recording_of = {name: name for name in files}
    if joined and len(files) > 1:
        recording_of = recording_names(files)
    paths_of: dict[str, tuple[Path, ...]] = defaultdict(tuple)
    for file_name, path in files.items():
        paths_of[recording_of[file_name]] += (path,)
    if meta is not None:
        return _recordings_in_meta(meta, recording_of, paths_of, start, notes)
    return [
        Recording(paths, name, start, place) for place, (name, paths) in enumerate(paths_of.items())
    ]


def _recordings_in_meta(
    meta: Sheet,
    recording_of: Mapping[str, str],
    paths_of: Mapping[str, tuple[Path, ...]],
    default_start: str | None,
    notes: list[str],
) -> list[Recording]:
    """Return a recording for each row of a meta file whose file is there.

    `recording_of` gives each file's recording, and `paths_of` each recording's files. Rows that
    name different channels of one recording, with the same start, make one window.
    """
    starts = meta.text("start") if meta.has("start") else [None] * meta.block.height
    with errors_prefixed(meta.path):
        file_names = files_of_rows(meta, recording_of)
    if None in file_names:
        notes.append(f"{file_names.count(None)} rows of {meta.path} name files that are not here.")
    listed = []
    first_file_of_window: dict[tuple[str, str | None], str] = {}
    for row, (file_name, row_start) in enumerate(zip(file_names, starts, strict=True)):
        if file_name is None:
            continue
        name = recording_of[file_name]
        first_file = first_file_of_window.setdefault((name, row_start), file_name)
        if file_name != first_file:
            continue
        # Seconds may be written with a decimal comma.
        start = row_start.replace(",", ".") if row_start else default_start
        listed.append(Recording(paths_of[name], name, start, row))
    return listed


def common_channels(recordings: Sequence[Recording], named: tuple[str, ...]) -> tuple[str, ...]:
    """Return the channels that a new model reads: those named, or else the fullest recording's.

    The vertical component Z comes first, and then N. The result is empty if every recording is a
    single trace and they share no name, so that the model takes a trace of any channel.
    """
    if named and ALL_CHANNELS not in named:
        return named
    layouts = {_channel_names(recording.traces(named)) for recording in recordings}
    fullest = max(sorted(layouts), key=len)
    if len(fullest) < 2 and (len(layouts) > 1 or not all(fullest)):
        return ()
    return tuple(sorted(fullest, key=_channel_rank))


def _channel_names(traces: Sequence[Trace]) -> tuple[str, ...]:
    """Return short names for a recording's channels: the last letter, if that tells them apart."""
    if len(traces) == 1 and traces[0].began is None:
        return ()  # the only channel of a WAV file has no name
    codes = tuple(trace.channel.rpartition(".")[2] for trace in traces)
    letters = tuple(code[-1:] for code in codes)
    return letters if len(set(letters)) == len(codes) else codes


def _channel_rank(name: str) -> tuple[int, int, str]:
    """Return a key that sorts Z before N before the rest, and channel 2 before channel 10."""
    component_rank = {"Z": 0, "N": 1}.get(name[-1:], 2)
    return component_rank, len(name), name


class _Extent(NamedTuple):
    """How long one trace lasts, and how finely it is sampled."""

    seconds: float
    rate: float
    recording_name: str


def common_window(
    recordings: Sequence[Recording],
    rate: float | None,
    seconds: float | None,
    channels: Sequence[str],
) -> tuple[float, int]:
    """Return a new model's sample rate, and the number of samples that it reads at once.

    Whichever of `rate` and `seconds` is None is taken from the recordings. The rate is then their
    lowest, so that a trace's bandwidth cannot give its label away.
    """
    if rate is None or seconds is None:
        extents = [
            _Extent(trace.seconds, trace.rate, recording.name)
            for recording in recordings
            for trace in recording.traces(channels)
        ]
        if seconds is None:
            _check_traces_are_windows(recordings, extents)
        rate = rate or min(extent.rate for extent in extents)
        seconds = seconds or min(extent.seconds for extent in extents)
    length = round(seconds * rate)
    most_samples = MAX_COLUMNS // max(len(channels), 1)
    if not _FEWEST_SAMPLES <= length <= most_samples:
        raise LimitError(
            f"{seconds:g} s at {rate:g} Hz are {length:,} samples, and a model takes "
            f"{_FEWEST_SAMPLES} to {most_samples:,}. Change --window or --sample-rate."
        )
    return rate, length


def _check_traces_are_windows(recordings: Sequence[Recording], extents: list[_Extent]) -> None:
    """Ask how long a stretch to cut, unless all traces are equally long and none has a start."""
    lowest_rate = min(extent.rate for extent in extents)
    shortest = min(extents)
    longest = max(extents)
    are_uneven = longest.seconds - shortest.seconds > SLACK_SAMPLES / lowest_rate
    if are_uneven or any(recording.start for recording in recordings):
        raise OptionError(
            f"The traces last from {shortest.seconds:g} s ({shortest.recording_name}) to "
            f"{longest.seconds:g} s ({longest.recording_name}). Give the length to use with "
            "--window SECONDS, and where it begins with --start, or with a start column in --meta."
        )


def windows(
    recordings: Sequence[Recording], schema: Schema, channel: str | None
) -> Iterator[tuple[Floats, dict[str, Any]]]:
    """Yield the stretch of each recording that a model reads, [channels, samples], and its place.

    `channel` may list channels, with commas between, to read in place of the model's own.
    """
    for recording in recordings:
        options = {"start": recording.start or "", "channel": channel or ""}
        with errors_prefixed(recording.path):
            samples, description = read_trace(recording.read(), schema, options, in_url=False)
        yield samples, description
