"""Lines, tables and progress bars on the terminal."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from demur.app.formatting import NOTHING


def progress_bar(hidden: bool = False) -> Progress:
    """Return a progress bar on standard error, which shows only if that is a terminal."""
    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    return Progress(
        label,
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=hidden or not console.is_terminal,
    )


@contextmanager
def waiting(task: str) -> Iterator[None]:
    """Show the name of a task of unknown length, and the time that it has taken so far."""
    with progress_bar() as bar:
        bar.add_task(task, total=None)
        yield


def say(lines: Iterable[str], err: bool = False) -> None:
    """Print lines to standard output, or to standard error if `err`.

    A user's text may hold control codes, or letters that the terminal lacks. Both are escaped.
    """
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        printable = "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
        encodable = printable.encode(encoding, "backslashreplace").decode(encoding)
        print(encodable, file=stream, flush=True)


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """Lay out rows of cells in columns, and return one indented line for each row.

    `sides` has a character for each column: "<" aligns it to the left, and ">" to the right.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = zip(row, sides, widths, strict=True)
        lines.append("".join(f"  {cell:{side}{width}}" for cell, side, width in cells).rstrip())
    return lines


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print a table whose columns are aligned to the left, with a dash in each empty cell."""
    cells = [[NOTHING if cell in (None, "") else str(cell) for cell in row] for row in rows]
    say(aligned([header, *cells], "<" * len(header)))


def as_json(reply: Any) -> None:
    """Print a reply of the service as indented JSON."""
    print(json.dumps(reply, indent=2))
