"""`demur train`, which makes a model file from labelled data."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.app.cli.shared_options import Data, InputOptions, Report, grouped
from demur.app.cli.train_options import PlanOptions, RoleOptions
from demur.core.errors import DemurError, OptionError

if TYPE_CHECKING:
    from demur.app.client import Client
    from demur.core.datasets.roles import Role
    from demur.core.datasets.training_set import TrainingSet
    from demur.core.model import Model

commands = typer.Typer()


@commands.command()
@grouped
def train(
    data: Data,
    *,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, named after DATA."),
    ] = None,
    push: Annotated[
        str | None, typer.Option(metavar="NAME", help="Upload it to the service at DEMUR_URL.")
    ] = None,
    report: Report = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask scheduler's workers.")
    ] = None,
    columns: RoleOptions,
    training: PlanOptions,
    reading: InputOptions,
) -> None:
    """Train a model on a labelled table, or on a folder of waveforms."""
    from demur.app.batch.training_data import read_training_data
    from demur.app.cli.encoder_summary import encoder_lines
    from demur.app.cli.reading_summary import reading_lines
    from demur.app.cli.summary import print_summary, train_with_progress
    from demur.app.cli.terminal import say, waiting

    inputs = reading.of(data)
    plan = training.plan()
    if output is None and not push:
        output = _default_output(data)
    inputs.check_outputs(output, report)
    service = _service(push) if push else None
    with waiting("Reading"):
        examples, left_out = read_training_data(inputs, columns.choices(plan))
    plan = replace(plan, monotonic=training.effects([*examples.schema.names, *left_out]))
    say(reading_lines(examples, left_out, inputs.notes, task_given=columns.task is not None))
    say(encoder_lines(examples, plan.encoder))
    with _workers(cluster):
        model = train_with_progress(examples, plan)
    # Everything is stored before the summary is printed, since a closed pipe ends the command.
    if output:
        model.save(output)
    if report:
        _write_report(report, model, examples, left_out, output.name if output else push, data.name)
    version = _push(service, push, model, output) if service and push else None
    print_summary(model)
    say([""])
    if output:
        say([f"Wrote {output}."])
    if report:
        say([f"Wrote {report}."])
    if version is not None:
        say([f"Pushed as {push}, version {version}."])


def _push(service: "Client", name: str, model: "Model", saved: Path | None) -> int:
    """Upload the model under `name`, and return its version number.

    `saved` is the file that it was written to, if any. If there is none and the upload fails, the
    model is saved in the current folder, so that the training is not lost.
    """
    try:
        return int(service.push(name, saved if saved and saved.is_file() else model)["version"])
    except DemurError as error:
        if saved:
            raise
        rescue = Path(f"{name}-{model.digest[:8]}.demur")
        model.save(rescue)
        raise DemurError(f"{error} The model is in {rescue}; demur push can send it.") from error


def _default_output(data: Path) -> Path:
    """Return a file in the current folder that is named after the data, unless it exists."""
    from_standard_input = str(data) == "-"
    path = Path("model.demur" if from_standard_input else f"{data.resolve().stem}.demur")
    if path.exists():
        raise OptionError(f"{path} exists. Pass -o {path} to replace it, or -o with another name.")
    return path


def _service(name: str) -> "Client":
    """Return a client of the service that the model `name` will be pushed to.

    The name and the connection are checked here, so that a mistake shows before training.
    """
    from demur.app.cli.admin.service_options import connect
    from demur.core.data.validation import check_name

    check_name(name)
    service = connect()
    service.models()
    return service


def _workers(cluster: str | None) -> AbstractContextManager[None]:
    """Return a context in which training runs on this Dask cluster, or here if there is none."""
    if cluster is None:
        return nullcontext()
    from demur.app.batch.cluster import on_cluster

    return on_cluster(cluster)


def _write_report(
    path: Path,
    model: "Model",
    data: "TrainingSet",
    left_out: Mapping[str, "Role"],
    model_name: str | None,
    data_name: str,
) -> None:
    """Write the HTML report of a model on the rows that it was trained on."""
    from demur.app.report import write_report

    labels = data.target.decode(data.y)
    write_report(
        path,
        model,
        data.rows,
        labels,
        trained_on=True,
        model_name=model_name,
        data_name=data_name,
        left_out=left_out,
        weightless_rows=data.weightless_rows,
    )
