"""`demur predict` and `demur evaluate`, which run a model file on a file of rows."""

import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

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
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, standard output."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy it to the output. By default, the id columns."),
    ] = None,
    per: Per = None,
    reading: InputOptions,
) -> None:
    """Answer or reject every row of a file, as CSV in the same order."""
    from demur.app.batch.scoring import score, score_groups
    from demur.app.cli.summary import remote_lines, tally_lines
    from demur.app.cli.terminal import progress_bar, say
    from demur.core.files import write_whole
    from demur.core.formats.model_file import load

    if per and keep:
        raise OptionError(
            "--per writes a line for each group, which has no other columns to --keep."
        )
    inputs = reading.of(data)
    inputs.check_outputs(output, also=model_file)
    model = load(model_file)
    with ExitStack() as stack:
        out = sys.stdout.buffer
        if output:
            out = stack.enter_context(stack.enter_context(write_whole(output)).open("wb"))
        bar = stack.enter_context(progress_bar(hidden=out.isatty()))
        task = bar.add_task("Scoring", total=1)
        run = (
            partial(score_groups, model, inputs, per)
            if per
            else partial(score, model, inputs, keep or ())
        )
        tally = run(out, lambda done: bar.update(task, completed=done))
        out.flush()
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
        wanted = ColumnNames(target, per or group, model.dependence.grouped_by, tuple(by or ()))
        rows, labels, groups, slices = read_labelled(inputs, model.schema, model.target, wanted)
        quality = model.evaluate(rows, labels, groups=groups, by=slices, per_group=bool(per))
    lines = evaluation_lines(model, model.per_group if per else model.row_rule, quality)
    say([*inputs.notes, *remote_lines(model), *lines])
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
            model_name=model_file.name,
            data_name=data.name,
        )
        say(["", f"Wrote {report}."])
