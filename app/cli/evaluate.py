"""`demur evaluate`."""

from typing import Annotated

import typer

from demur.app.cli import file_options as shared

commands = typer.Typer()


@commands.command()
def evaluate(
    context: typer.Context,
    model_file: shared.ModelFile,
    data: shared.Data,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The labels. By default, named as in training."),
    ] = None,
    report: shared.Report = None,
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
    """Measure a model's errors and rejections on labelled rows."""
    from demur.app.batch.evaluation import read_labelled
    from demur.app.cli.summary import evaluation_lines, progress_bar, remote_lines, say
    from demur.core.model import load

    inputs = shared.inputs_of(context)
    inputs.protect(report, also=model_file)
    model = load(model_file)
    with progress_bar() as bar:
        bar.add_task("Scoring", total=None)
        rows, labels = read_labelled(model, inputs, target)
        quality = model.evaluate(rows, labels)
    trained_on = model.was_trained_on(rows)
    say([*inputs.notes, *remote_lines(model), *evaluation_lines(model, quality, trained_on)])
    if report:
        from demur.app.report import write_report

        write_report(report, model, rows, labels, trained_on=trained_on)
        say(["", f"Wrote {report}."])
