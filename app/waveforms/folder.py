"""Many waveform files: which there are, what a meta file says of each, and their rows."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from demur.app.tables.reading import errors_prefixed
from demur.app.tables.sheet import Sheet
from demur.app.waveforms.records import first_channels
from demur.app.waveforms.trace import ALL, format_of, parse_traces
from demur.app.waveforms.window import read_trace
from demur.core.arrays import Floats
from demur.core.data.schema import MAX_COLUMNS, Schema
from demur.core.errors import InputError, LimitError, OptionError

_SUFFIXES = (".wav", ".sac", ".mseed", ".miniseed", ".ms")
_FILE_COLUMNS = ("file", "filename", "file name", "file_name", "path")


@dataclass(frozen=True)
class Recording:
    """One window of one file, or of the files that hold its channels."""

    paths: tuple[Path, ...]
    name: str  # within the folder
    start: str | None
    meta_row: int

    @property
    def path(self) -> Path:
        return self.paths[0]

    def read(self) -> list[bytes]:
        return [path.read_bytes() for path in self.paths]

    @property
    def subfolder(self) -> str | None:
        return self.name.partition("/")[0] if "/" in self.name else None


def holds_waveforms(path: Path) -> bool:
    return path.is_dir() or (path.is_file() and _is_waveform(path))


def _is_waveform(path: Path) -> bool:
    """By suffix too, so that a damaged one is reported and not skipped."""
    with path.open("rb") as file:
        return path.suffix.lower() in _SUFFIXES or format_of(file.read(632)) is not None


def recordings(
    source: Path, meta: Sheet | None, start: str | None, notes: list[str], joined: bool
) -> list[Recording]:
    """Sorted by name, or in the order of `meta`, which may name a file once for each window.

    If `joined`, files that are the channels of one recording count as one, under the first's name.
    """
    files = waveform_files(source, notes)
    leader = first_channels(files) if joined and len(files) > 1 else {name: name for name in files}
    paths = defaultdict[str, tuple[Path, ...]](tuple)
    for own, path in files.items():
        paths[leader[own]] += (path,)
    if meta is None:
        return [
            Recording(each, first, start, row) for row, (first, each) in enumerate(paths.items())
        ]
    starts = meta.text("start") if meta.has("start") else [None] * meta.block.height
    with errors_prefixed(meta.path):
        names = _named_by(meta, leader)
    if None in names:
        notes.append(f"{names.count(None)} rows of {meta.path} name files that are not here.")
    found: list[Recording] = []
    named_as: dict[tuple[str, str | None], str] = {}  # a row for each channel makes one window
    for row, name in enumerate(names):
        if name is not None and named_as.setdefault((leader[name], starts[row]), name) == name:
            found.append(
                Recording(paths[leader[name]], leader[name], _seconds(starts[row]) or start, row)
            )
    return found


def _seconds(start: str | None) -> str | None:
    return start and start.replace(",", ".")


def waveform_files(folder: Path, notes: list[str]) -> dict[str, Path]:
    """By name within the folder. A file stands for itself."""
    if not folder.is_dir():
        return {folder.name: folder}
    every: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        paths = [Path(parent, name) for name in names if not name.startswith(".")]
        every |= {path.relative_to(folder).as_posix(): path for path in paths}
    files = {name: every[name] for name in sorted(every) if _is_waveform(every[name])}
    if not files:
        raise InputError(f"{folder} holds no WAV, SAC or miniSEED files.")
    if skipped := sorted(every.keys() - files.keys()):
        notes.append(f"Skipped {len(skipped)} of another format, such as {skipped[0]}.")
    return files


def _named_by(meta: Sheet, leader: dict[str, str]) -> list[str | None]:
    """The file that each row is about."""
    column, files = next(filter(meta.has, _FILE_COLUMNS), None), list(leader)
    if column is None:
        files = files if meta.block.height == len(files) else [*dict.fromkeys(leader.values())]
        if meta.block.height != len(files):
            raise InputError(
                f"There are {meta.block.height} rows for {len(files)} files. Give one row for "
                "each, in the order of their names, or add a column called file."
            )
        return list(files)
    known = defaultdict(set)
    for name in files:
        for spelling in (PurePosixPath(name).name, PurePosixPath(name).stem):
            known[spelling].add(name)
    known |= {name: {name} for name in files}
    found: list[str | None] = []
    for row, cell in enumerate(meta.text(column, missing_words=False).tolist(), 1):
        parts = PurePosixPath((cell or "").replace("\\", "/")).parts
        ends = ("/".join(parts[at:]) for at in range(len(parts)))
        fitting = [known[end] for end in ends if end in known][:1]
        names = sorted(n for group in fitting for n in group if _may_be(parts, n))
        if names[1:]:
            raise InputError(f"Row {row}: {cell!r} may be {' or '.join(names[:2])}. Say which.")
        found.append(names[0] if names else None)
    if absent := sorted({*leader.values()} - {leader[name] for name in found if name}):
        raise InputError(f"No row names the file {absent[0]}. Add one, or move the file away.")
    return found


def _may_be(parts: tuple[str, ...], name: str) -> bool:
    """noise/1.wav is not quake/1.wav."""
    folders = zip(parts[-2::-1], PurePosixPath(name).parts[-2::-1], strict=False)
    return all(given == actual for given, actual in folders)


def common_channels(found: Sequence[Recording], given: tuple[str, ...]) -> tuple[str, ...]:
    """A new model's: those named, or else all, by their last letter where that tells them apart."""
    if given and ALL not in given:
        return given
    kinds = set()
    for one in found:
        with errors_prefixed(one.path):
            traces = parse_traces(one.read(), given)
        codes = [trace.channel.rpartition(".")[2] for trace in traces if trace.began or traces[1:]]
        letters = [code[-1:] for code in codes]
        kinds.add(tuple(letters if len(set(letters)) == len(codes) else codes))
    most = max(sorted(kinds), key=len)
    if len(most) < 2 and (len(kinds) > 1 or not all(most)):  # single traces of any channel
        return ()
    return tuple(
        sorted(most, key=lambda name: (name[-1:] != "Z", name[-1:] != "N", len(name), name))
    )


def common_window(
    found: Sequence[Recording], rate: float | None, seconds: float | None, channels: Sequence[str]
) -> tuple[float, int]:
    """A new model's sample rate and length. The lowest rate, so bandwidth leaks no label."""
    if rate is None or seconds is None:
        shapes = []
        for one in found:
            with errors_prefixed(one.path):
                traces = parse_traces(one.read(), channels)
            shapes += [(len(trace.samples) / trace.rate, trace.rate, one.name) for trace in traces]
        lowest = min(shape[1] for shape in shapes)
        shortest, longest = min(shapes), max(shapes)
        uneven = longest[0] - shortest[0] > 1.001 / lowest
        if seconds is None and (uneven or any(one.start for one in found)):
            raise OptionError(
                f"The traces last from {shortest[0]:g} s ({shortest[2]}) to {longest[0]:g} s "
                f"({longest[2]}). Give the length to use with --window SECONDS, and where it "
                "begins with --start, or with a start column in --meta."
            )
        rate, seconds = rate or lowest, seconds or shortest[0]
    length = round(seconds * rate)
    if not 2 <= length <= (most := MAX_COLUMNS // (len(channels) or 1)):
        raise LimitError(
            f"{seconds:g} s at {rate:g} Hz are {length:,} samples, and a model takes 2 to "
            f"{most:,}. Change --window or --sample-rate."
        )
    return rate, length


def windows(
    found: Sequence[Recording], schema: Schema, channel: str | None
) -> Iterator[tuple[Floats, dict[str, Any]]]:
    for one in found:
        options = {"start": one.start or "", "channel": channel or ""}
        with errors_prefixed(one.path):
            row, window = read_trace(one.read(), schema, options, in_url=False)
        yield row, window
