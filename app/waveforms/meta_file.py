"""Match the rows of a meta file, the table that `--meta` names, to the waveform files."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from demur.app.tables.sheet import Sheet
from demur.core.errors import InputError

_FILE_COLUMNS = ("file", "filename", "file name", "file_name", "path")


def files_of_rows(meta: Sheet, recording_of: Mapping[str, str]) -> list[str | None]:
    """Return the name of the file that each row is about, or None if that file is not there.

    `recording_of` gives, for each file's name in order, the name of the recording that it is a
    part of. Every recording must have a row. Without a column of files, rows are matched in order.
    """
    column = next((name for name in _FILE_COLUMNS if meta.has(name)), None)
    if column is None:
        return list(_files_in_order(meta.block.height, recording_of))
    files_by_spelling = _files_by_spelling(recording_of.keys())
    files: list[str | None] = []
    for row_number, cell in enumerate(meta.text(column, missing_words=False).tolist(), 1):
        matches = _matching_files(cell or "", files_by_spelling)
        if len(matches) > 1:
            raise InputError(
                f"Row {row_number}: {cell!r} may be {' or '.join(matches[:2])}. Say which."
            )
        files.append(matches[0] if matches else None)
    without_row = set(recording_of.values()) - {recording_of[name] for name in files if name}
    if without_row:
        raise InputError(
            f"No row names the file {min(without_row)}. Add one, or move the file away."
        )
    return files


def _files_in_order(row_count: int, recording_of: Mapping[str, str]) -> list[str]:
    """Return a file for each row, if there is one row for each file or for each recording."""
    if row_count == len(recording_of):
        return list(recording_of)
    recordings = list(dict.fromkeys(recording_of.values()))
    if row_count != len(recordings):
        raise InputError(
            f"There are {row_count} rows for {len(recordings)} files. Give one row for "
            "each, in the order of their names, or add a column called file."
        )
    return recordings


def _files_by_spelling(names: Collection[str]) -> dict[str, set[str]]:
    """Return the files that each spelling may mean: "quake/1.wav" is also "1.wav" and "1".

    A file's whole name means that file alone.
    """
    files = defaultdict(set)
    for name in names:
        path = PurePosixPath(name)
        files[path.name].add(name)
        files[path.stem].add(name)
    return {**files, **{name: {name} for name in names}}


def _matching_files(cell: str, files_by_spelling: Mapping[str, set[str]]) -> list[str]:
    """Return the sorted files that a cell may mean.

    The cell may be a path from another machine, so its longest ending that is known counts.
    """
    parts = PurePosixPath(cell.replace("\\", "/")).parts
    for skipped in range(len(parts)):
        ending = "/".join(parts[skipped:])
        if ending in files_by_spelling:
            return sorted(name for name in files_by_spelling[ending] if _same_folders(parts, name))
    return []


def _same_folders(parts: tuple[str, ...], name: str) -> bool:
    """Say whether a path's folders agree with a file's, as far up as both go.

    So noise/1.wav is not taken for quake/1.wav.
    """
    written_folders = reversed(parts[:-1])
    actual_folders = reversed(PurePosixPath(name).parts[:-1])
    pairs = zip(written_folders, actual_folders, strict=False)
    return all(written == actual for written, actual in pairs)
