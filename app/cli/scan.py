"""`demur scan`, which runs a model file on continuous seismic records."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.app.cli.output import CsvOutput, open_output
from demur.app.cli.shared_options import ModelFile, Report, option
from demur.core.errors import OptionError

if TYPE_CHECKING:
    from demur.core.data.schema import Schema

commands = typer.Typer()


@commands.command()
def scan(
    model_file: ModelFile,
    records: Annotated[
        list[Path], typer.Argument(metavar="RECORD...", help="miniSEED or SAC files, or folders.")
    ],
    *,
    output: CsvOutput = None,
    channels: Annotated[
        str | None, option("Options", "NAMES", "Such as Z,1,2, in place of the model's own.")
    ] = None,
    report: Report = None,
) -> None:
    """Find the events in continuous records, and answer or reject each, as CSV."""
    from demur.app.batch.events import write_events
    from demur.app.batch.inputs import Inputs
    from demur.app.cli.summary import tally_lines
    from demur.app.cli.terminal import say
    from demur.app.report.record import Drawing, write_record_report
    from demur.app.waveforms.folder import waveform_files
    from demur.app.waveforms.records import stations_in
    from demur.app.waveforms.scanning import Scanner
    from demur.app.waveforms.window import channels_for
    from demur.core.formats.model_file import load

    notes: list[str] = []
    paths = [path for record in records for path in waveform_files(record, notes).values()]
    for path in paths:
        Inputs(path).check_outputs(output, report, also=model_file)
    model = load(model_file)
    scanner = Scanner.of(model)
    _check_scannable(model.schema)
    stations = stations_in(paths, channels_for(model.schema, channels))
    drawing = Drawing(stations) if report else None
    with open_output(output) as out:
        watch = drawing.add if drawing else None
        tally, omissions = write_events(model, scanner, stations, out, watch)
    lines = [*notes, *omissions, *tally_lines(tally)]
    if report and drawing:
        write_record_report(report, drawing, model_file.name, omissions)
        lines.append(f"Wrote {report}.")
    say(lines, err=True)


def _check_scannable(schema: "Schema") -> None:
    """Refuse a model that reads more than a record holds, which is a trace and its station."""
    other_columns = set(schema.input_names[schema.trace_width :]) - {"station"}
    if other_columns:
        raise OptionError(
            f"The model also reads {min(other_columns)!r}, which a record does not hold. To scan, "
            "train one with no --use but station."
        )
