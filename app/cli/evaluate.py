"""`demur evaluate`."""

import typer

from demur.app.cli.options import Data, InputOptions, ModelFile, Report, Target, grouped

commands = typer.Typer()


@commands.command()
@grouped
def evaluate(
    model_file: ModelFile,
    data: Data,
    *,
    target: Target = None,
    report: Report = None,
    reading: InputOptions,
) -> None:
    """Measure a model's errors and rejections on labelled rows."""
    from demur.app.batch.evidence import read_labelled
    from demur.app.cli.summary import evaluation_lines, remote_lines
    from demur.app.cli.terminal import say, waiting
    from demur.core.model import load

    inputs = reading.of(data)
    inputs.protect(report, also=model_file)
    model = load(model_file)
    with waiting("Scoring"):
        rows, labels = read_labelled(inputs, model.schema, model.target, target)
        quality = model.evaluate(rows, labels)
    trained_on = model.was_trained_on(rows)
    say([*inputs.notes, *remote_lines(model), *evaluation_lines(model, quality, trained_on)])
    if report:
        from demur.app.report import write_report

        write_report(report, model, rows, labels, trained_on=trained_on)
        say(["", f"Wrote {report}."])
