"""`demur scan`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from demur.app.cli.shared_options import ModelFile, Report, option
from demur.core.errors import OptionError

commands = typer.Typer()


@commands.command()
def scan(
    model_file: ModelFile,
    records: Annotated[
        list[Path], typer.Argument(metavar="RECORD...", help="miniSEED or SAC files, or folders.")
    ],
    *,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, standard output."),
    ] = None,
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
    from demur.core.files import write_whole
    from demur.core.formats.model_file import load

    notes: list[str] = []
    paths = [path for one in records for path in waveform_files(one, notes).values()]
    for path in paths:
        Inputs(path).check_outputs(output, report, also=model_file)
    model = load(model_file)
    scanner = Scanner.of(model)
    if unknown := set(model.schema.names[model.schema.trace_width :]) - {"station"}:
        raise OptionError(
            f"The model also reads {min(unknown)!r}, which a record does not hold. To scan, train "
            "one with no --use but station."
        )
    stations = stations_in(paths, channels_for(model.schema, channels))
    drawing = Drawing(stations) if report else None
    with ExitStack() as stack:
        out = sys.stdout.buffer
        if output:
            out = stack.enter_context(stack.enter_context(write_whole(output)).open("wb"))
        tally = write_events(model, scanner, stations, out, drawing.add if drawing else None)
        out.flush()
    if report and drawing:
        write_record_report(report, drawing, model_file.name)
    say([*notes, *tally_lines(tally), *[f"Wrote {report}."] * bool(report)], err=True)
