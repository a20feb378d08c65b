"""Where a command writes its CSV: to the file that --output names, or to standard output."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

import typer

CsvOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="By default, standard output."),
]


@contextmanager
def open_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Yield a binary stream to a file that is written whole or not at all, or standard output."""
    from demur.core.files import write_whole

    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with write_whole(path) as draft, draft.open("wb") as out:
            yield out
