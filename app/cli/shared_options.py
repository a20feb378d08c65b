"""The options that several commands share."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from demur.core.calibration.dials import Dial, Dials
from demur.core.errors import OptionError

if TYPE_CHECKING:
    from demur.app.batch.inputs import Inputs

_FILES, WAVEFORMS = "Reading a table", "Waveforms"
WHEN_TO_REJECT = "When to reject"


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter.

    Typer is shown the dataclass's fields in its place, and the command gets them gathered again.
    A parameter or a field of the type `Dials` stands for an option for each dial.
    """
    parameters = _parameters_of(command)

    @wraps(command)
    def run_with_groups(**values: Any) -> None:
        """Call the command with the values that Typer has parsed, by option."""
        command(**{parameter.name: _gather(parameter, values) for parameter in parameters})

    options = [option for parameter in parameters for option in _flatten(parameter)]
    run_with_groups.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run_with_groups.__annotations__ = {option.name: option.annotation for option in options}
    return run_with_groups


def _parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """Return the parameters of a function, or the fields of a dataclass as parameters."""
    return list(inspect.signature(function).parameters.values())


def _flatten(parameter: Parameter) -> list[Parameter]:
    """Return the plain options that a parameter stands for: itself, unless it is a group."""
    group: Any = parameter.annotation
    if group is Dials:
        return [_dial_option(dial) for dial in Dials.declared()]
    if is_dataclass(parameter.annotation):
        return [option for field in _parameters_of(group) for option in _flatten(field)]
    # Keyword-only parameters may come in any order, whether they have defaults or not.
    return [parameter.replace(kind=Parameter.KEYWORD_ONLY)]


def _gather(parameter: Parameter, values: Mapping[str, Any]) -> Any:
    """Return a parameter's value, given the `values` of the options that `_flatten` made of it."""
    group: Any = parameter.annotation
    if group is Dials:
        return Dials(
            **{dial.name: _read_dial(dial, values[dial.name]) for dial in Dials.declared()}
        )
    if is_dataclass(parameter.annotation):
        return group(**{field.name: _gather(field, values) for field in _parameters_of(group)})
    return values[parameter.name]


def _dial_option(dial: Dial) -> Parameter:
    """Return the option that sets a dial. One that may go by ensemble takes one number for all."""
    annotation: Any
    if dial.form == "by_class":
        help_text = f"{dial.description} Repeatable."
        annotation = Annotated[list[str] | None, option(WHEN_TO_REJECT, "CLASS=R", help_text)]
    elif dial.form == "number_or_auto":
        annotation = Annotated[str | None, option(WHEN_TO_REJECT, "R|auto", dial.description)]
    else:
        annotation = Annotated[float | None, option(WHEN_TO_REJECT, "R", dial.description)]
    return Parameter(dial.name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _read_dial(dial: Dial, value: Any) -> Any:
    """Turn the value of a dial's option into the value that `Dials` takes."""
    if dial.form == "by_class":
        return named_numbers(f"--{dial.name.replace('_', '-')}", value)
    if dial.form == "number_or_auto" and value not in (None, "auto"):
        return number(value)
    return value


def option(panel: str, metavar: str, text: str) -> Any:
    """Declare an option that `--help` explains with `text`, in the named panel."""
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def number(text: str) -> float:
    """Read an option's value as a number, and refuse one that is infinite or no number."""
    from demur.core.data.cells import as_number

    value = as_number(text)
    if value is None or abs(value) == float("inf"):
        raise OptionError(f"{text!r} is not a number.")
    return value


def named_numbers(flag: str, pairs: Sequence[str] | None) -> dict[str, float] | None:
    """Read the NAME=NUMBER values of the repeated option `flag`. Return None if there are none."""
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
    """The options that say how to read a table, or files of waveforms."""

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
        """Return the file or folder `data`, to be read with these options."""
        from demur.app.batch.inputs import Inputs

        return Inputs.of(data, asdict(self))
