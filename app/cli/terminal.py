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
    """On standard error, and only if that is a terminal."""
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
    with progress_bar() as bar:
        bar.add_task(task, total=None)
        yield


def say(lines: Iterable[str], err: bool = False) -> None:
    """Users' text may hold control codes, and letters that the terminal lacks."""
    stream = sys.stderr if err else sys.stdout
    for line in lines:
        shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
        encoding = stream.encoding or "utf-8"
        print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "".join(f"  {c:{side}{w}}" for c, side, w in zip(row, sides, widths, strict=True)).rstrip()
        for row in rows
    ]


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    cells = [[NOTHING if cell in (None, "") else str(cell) for cell in row] for row in rows]
    say(aligned([header, *cells], "<" * len(header)))


def as_json(reply: Any) -> None:
    print(json.dumps(reply, indent=2))
