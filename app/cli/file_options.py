"""The options that `train`, `predict` and `evaluate` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from demur.app.batch.inputs import Inputs

FILES, WAVEFORMS = "Reading a table", "Waveforms"


def option(panel: str, metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .demur file.")]
Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="CSV, TSV, xlsx, Parquet or JSON Lines (- is standard input), or WAV, SAC or "
        "miniSEED files in a folder.",
    ),
]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report too.")]

Encoding = Annotated[str | None, option(FILES, "NAME", "Such as cp1252. Detected by default.")]
Delimiter = Annotated[str | None, option(FILES, "MARK", "Such as ';' or tab. Detected by default.")]
HeaderRow = Annotated[int | None, option(FILES, "N", "The row of column names; 0 if none.")]
Sheet = Annotated[str | None, option(FILES, "NAME", "The sheet of a workbook.")]
Decimal = Annotated[str | None, option(FILES, "point|comma", "The decimal mark.")]
DateOrder = Annotated[str | None, option(FILES, "dmy|mdy", "How to read 01/02/2024.")]
Missing = Annotated[str | None, option(FILES, "WORDS", "More words for a gap, as in 'none,-999'.")]

Meta = Annotated[
    Path | None,
    option(WAVEFORMS, "FILE", "A table of labels, groups and starts, by file name or by row."),
]
Start = Annotated[
    str | None,
    option(WAVEFORMS, "S", "Where the window begins: seconds, a time, or a SAC pick like t0-2."),
]
Channel = Annotated[str | None, option(WAVEFORMS, "NAME", "Such as BHZ, Z, or 1 in a WAV file.")]


def inputs_of(context: typer.Context) -> "Inputs":
    """Gathers the shared options, which each command lists under the same names."""
    from demur.app.batch.inputs import Inputs
    from demur.app.tables.options import ReadOptions

    given = context.params
    meta = given["meta"] and Path(given["meta"])
    return Inputs(
        Path(given["data"]), ReadOptions.of(given), meta, given["start"], given["channel"]
    )
