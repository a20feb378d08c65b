"""`demur evaluate`."""

import typer

from demur.app.cli.shared_options import (
    Data,
    Group,
    InputOptions,
    ModelFile,
    Report,
    Target,
    grouped,
)

commands = typer.Typer()


@commands.command()
@grouped
def evaluate(
    model_file: ModelFile,
    data: Data,
    *,
    target: Target = None,
    group: Group = None,
    report: Report = None,
    reading: InputOptions,
) -> None:
    """Measure a model's errors and rejections on labelled rows."""
    from demur.app.batch.evaluation_data import ColumnNames, read_labelled
    from demur.app.cli.summary import evaluation_lines, remote_lines
    from demur.app.cli.terminal import say, waiting
    from demur.core.model import load

    inputs = reading.of(data)
    inputs.check_outputs(report, also=model_file)
    model = load(model_file)
    with waiting("Scoring"):
        wanted = ColumnNames(target, group, model.dependence.grouped_by)
        rows, labels, groups = read_labelled(inputs, model.schema, model.target, wanted)
        quality = model.evaluate(rows, labels, groups=groups)
    say([*inputs.notes, *remote_lines(model), *evaluation_lines(model, quality)])
    if report:
        from demur.app.report import write_report

        write_report(report, model, rows, labels, trained_on=False, groups=groups)
        say(["", f"Wrote {report}."])
