"""`demur predict`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from demur.app.cli.shared_options import Data, InputOptions, ModelFile, grouped

commands = typer.Typer()


@commands.command()
@grouped
def predict(
    model_file: ModelFile,
    data: Data,
    *,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, standard output."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy it to the output. By default, the id columns."),
    ] = None,
    reading: InputOptions,
) -> None:
    """Answer or reject every row of a file, as CSV in the same order."""
    from demur.app.batch.scoring import score
    from demur.app.cli.summary import remote_lines, tally_lines
    from demur.app.cli.terminal import progress_bar, say
    from demur.core.files import write_whole
    from demur.core.model import load

    inputs = reading.of(data)
    inputs.check_outputs(output, also=model_file)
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
