"""`demur predict`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from demur.app.cli import file_options as shared

commands = typer.Typer()


@commands.command()
def predict(
    context: typer.Context,
    model_file: shared.ModelFile,
    data: shared.Data,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, standard output."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy it to the output. By default, the id columns."),
    ] = None,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    header_row: shared.HeaderRow = None,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    missing: shared.Missing = None,
    meta: shared.Meta = None,
    start: shared.Start = None,
    channel: shared.Channel = None,
) -> None:
    """Answer or reject every row of a file, as CSV in the same order."""
    from demur.app.batch.scoring import score
    from demur.app.cli.summary import progress_bar, remote_lines, say, tally_lines
    from demur.core.files import write_whole
    from demur.core.model import load

    inputs = shared.inputs_of(context)
    inputs.protect(output, also=model_file)
    model = load(model_file)
    with ExitStack() as stack:
        out = sys.stdout.buffer
        if output:
            out = stack.enter_context(stack.enter_context(write_whole(output)).open("wb"))
        bar = stack.enter_context(progress_bar(hidden=out.isatty()))
        task = bar.add_task("Scoring", total=1)
        tally = score(model, inputs, keep or (), out, lambda done: bar.update(task, completed=done))
        out.flush()
    say([*inputs.notes, *remote_lines(model), *tally_lines(tally)], err=True)
