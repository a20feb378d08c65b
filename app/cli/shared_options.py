"""The options that several commands share."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from demur.core.errors import OptionError

if TYPE_CHECKING:
    from demur.app.batch.inputs import Inputs

_FILES, WAVEFORMS = "Reading a table", "Waveforms"


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a dataclass of options be one parameter. Typer is shown its fields in its place."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}

    @wraps(command)
    def gather(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    shown = [
        one.replace(kind=one.KEYWORD_ONLY)
        for name in own
        for one in (_options_of(groups[name]) if name in groups else [own[name]])
    ]
    gather.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    gather.__annotations__ = {one.name: one.annotation for one in shown}
    return gather


def _options_of(group: type) -> list[inspect.Parameter]:
    return list(inspect.signature(group).parameters.values())


def option(panel: str, metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def number(text: str) -> float:
    from demur.core.data.cells import as_number

    value = as_number(text)
    if value is None or abs(value) == float("inf"):
        raise OptionError(f"{text!r} is not a number.")
    return value


def named_numbers(flag: str, pairs: Sequence[str] | None) -> dict[str, float] | None:
    parts = [pair.rpartition("=") for pair in pairs or ()]
    if not all(name for name, _, _ in parts):
        raise OptionError(f"{flag} takes NAME=NUMBER, such as bad=10.")
    return {name: number(text) for name, _, text in parts} or None


ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .demur file.")]
Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="CSV, TSV, xlsx, Parquet, JSON Lines or ARFF, gzipped or not (- is standard input), "
        "or WAV, SAC or miniSEED files in a folder.",
    ),
]
Target = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The labels. By default, named as in training.")
]
Group = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="What ties rows together. By default, as in training."),
]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report too.")]
DataDir = Annotated[
    Path | None,
    typer.Option(help="Holds the registry and the admin key.", show_default="demur-data"),
]


@dataclass(frozen=True)
class InputOptions:
    encoding: Annotated[
        str | None, option(_FILES, "NAME", "Such as cp1252. Detected by default.")
    ] = None
    delimiter: Annotated[
        str | None, option(_FILES, "MARK", "Such as ';' or tab. Detected by default.")
    ] = None
    header_row: Annotated[
        int | None, option(_FILES, "N", "The row of column names; 0 if none.")
    ] = None
    sheet: Annotated[str | None, option(_FILES, "NAME", "The sheet of a workbook.")] = None
    decimal: Annotated[str | None, option(_FILES, "point|comma", "The decimal mark.")] = None
    date_order: Annotated[str | None, option(_FILES, "dmy|mdy", "How to read 01/02/2024.")] = None
    missing: Annotated[
        str | None, option(_FILES, "WORDS", "More words for a gap, as in 'none,-999'.")
    ] = None
    meta: Annotated[
        Path | None,
        option(WAVEFORMS, "FILE", "A table of labels, groups and starts, by file name or by row."),
    ] = None
    start: Annotated[
        str | None,
        option(
            WAVEFORMS, "S", "Where the window begins: seconds, a time, or a SAC pick like t0-2."
        ),
    ] = None
    channel: Annotated[
        str | None, option(WAVEFORMS, "NAME", "Such as BHZ, Z, or 1 in a WAV file.")
    ] = None
    channels: Annotated[
        str | None, option(WAVEFORMS, "NAMES", "Such as Z,N,E. A model remembers its own.")
    ] = None

    def of(self, data: Path) -> "Inputs":
        from demur.app.batch.inputs import Inputs

        return Inputs.of(data, asdict(self))
