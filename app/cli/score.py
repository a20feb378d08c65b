"""`demur predict` and `demur evaluate`, which run a model file on a file of rows."""

from typing import Annotated

import typer

from demur.app.cli.output import CsvOutput, open_output
from demur.app.cli.shared_options import (
    Data,
    Group,
    InputOptions,
    ModelFile,
    Report,
    Target,
    grouped,
)
from demur.core.errors import OptionError

commands = typer.Typer()

Per = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="One answer for all the rows that share it.")
]


@commands.command()
@grouped
def predict(
    model_file: ModelFile,
    data: Data,
    *,
    output: CsvOutput = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy it to the output. By default, the id columns."),
    ] = None,
    per: Per = None,
    explain: Annotated[
        int | None,
        typer.Option(min=1, metavar="COUNT", help="Add so many columns that weighed most."),
    ] = None,
    reading: InputOptions,
) -> None:
    """Answer or reject every row of a file, as CSV in the same order."""
    from demur.app.batch.scoring import score, score_groups
    from demur.app.cli.summary import remote_lines, tally_lines
    from demur.app.cli.terminal import progress_bar, say
    from demur.core.formats.model_file import load

    if per and keep:
        raise OptionError(
            "--per writes a line for each group, which has no other columns to --keep."
        )
    if per and explain:
        raise OptionError("--explain explains one row's answer, so it does not go with --per.")
    inputs = reading.of(data)
    inputs.check_outputs(output, also=model_file)
    model = load(model_file)
    with open_output(output) as out, progress_bar(hidden=out.isatty()) as bar:
        task = bar.add_task("Scoring", total=1)

        def show_progress(share_read: float) -> None:
            """Move the bar to the share of the input that has been read."""
            bar.update(task, completed=share_read)

        if per:
            tally = score_groups(model, inputs, per, out, show_progress)
        else:
            tally = score(model, inputs, keep or (), out, show_progress, explain)
    say([*inputs.notes, *remote_lines(model), *tally_lines(tally)], err=True)


@commands.command()
@grouped
def evaluate(
    model_file: ModelFile,
    data: Data,
    *,
    target: Target = None,
    group: Group = None,
    per: Per = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Give the figures for each of its values. Repeatable."),
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also give the figures by this weight.")
    ] = None,
    report: Report = None,
    reading: InputOptions,
) -> None:
    """Measure a model's errors and rejections on labelled rows."""
    from demur.app.batch.evaluation_data import ColumnNames, read_labelled
    from demur.app.cli.summary import evaluation_lines, remote_lines
    from demur.app.cli.terminal import say, waiting
    from demur.core.formats.model_file import load

    if per and (group or report):
        raise OptionError("--per goes with neither --group nor --report.")
    inputs = reading.of(data)
    inputs.check_outputs(report, also=model_file)
    model = load(model_file)
    with waiting("Scoring"):
        columns = ColumnNames(
            labels=target,
            groups=per or group,
            usual_groups=model.dependence.grouped_by,
            slices=tuple(by or ()),
            weights=weight,
        )
        rows, labels, groups, slices, weights = read_labelled(
            inputs, model.schema, model.target, columns
        )
        quality = model.evaluate(
            rows, labels, groups=groups, by=slices, per_group=bool(per), sample_weight=weights
        )
    rule = model.per_group if per else model.row_rule
    say([*inputs.notes, *remote_lines(model), *evaluation_lines(model, rule, quality)])
    if report:
        from demur.app.report import write_report

        write_report(
            report,
            model,
            rows,
            labels,
            trained_on=False,
            groups=groups,
            by=slices,
            sample_weight=weights,
            model_name=model_file.name,
            data_name=data.name,
        )
        say(["", f"Wrote {report}."])
