"""`demur train`."""

from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.app.cli import file_options as shared
from demur.app.cli.file_options import WAVEFORMS, option
from demur.core.errors import DemurError, OptionError

if TYPE_CHECKING:
    from demur.app.client import Client
    from demur.core.data.training_set import TrainingSet
    from demur.core.model import Model

commands = typer.Typer()

_COLUMNS, _POLICY, _MODEL = "Columns", "When to reject", "The model"


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


@commands.command()
def train(
    context: typer.Context,
    data: shared.Data,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="What to predict.")] = "label",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, named after DATA."),
    ] = None,
    push: Annotated[
        str | None, typer.Option(metavar="NAME", help="Upload it to the service at DEMUR_URL.")
    ] = None,
    report: shared.Report = None,
    task: Annotated[Task | None, typer.Option(help="By default, told from the target.")] = None,
    ignore: Annotated[
        list[str] | None, option(_COLUMNS, "COLUMN", "Leave it out. Repeatable.")
    ] = None,
    use: Annotated[
        list[str] | None, option(_COLUMNS, "COLUMN", "Learn from it, though it looks like an id.")
    ] = None,
    text: Annotated[list[str] | None, option(_COLUMNS, "COLUMN", "Read it as categories.")] = None,
    group: Annotated[
        str | None,
        option(_COLUMNS, "COLUMN", "Rows that share it, like a patient's, stay together."),
    ] = None,
    weight: Annotated[str | None, option(_COLUMNS, "COLUMN", "How much each row counts.")] = None,
    signal: Annotated[
        bool,
        typer.Option(
            "--signal",
            help="A row's columns are the samples of one waveform.",
            rich_help_panel=_COLUMNS,
        ),
    ] = False,
    reject_rate: Annotated[
        float | None,
        option(
            _POLICY, "R", "The share of rows to reject. By default twice the error, at most 0.2."
        ),
    ] = None,
    max_error: Annotated[
        float | None,
        option(_POLICY, "E", "Certify this error among accepted rows, on a quarter held out."),
    ] = None,
    ensemble_reject_rate: Annotated[
        float | None, option(_POLICY, "R", "Each ensemble's own rate, as in the paper.")
    ] = None,
    cost: Annotated[
        list[str] | None,
        option(_POLICY, "CLASS=N", "Missing this class costs N times more. Repeatable."),
    ] = None,
    strategy: Annotated[
        str, option(_POLICY, "cra|wta|weighted", "Who answers. By default cra.")
    ] = "cra",
    no_committee: Annotated[
        bool,
        typer.Option(
            "--no-committee", help="Rank the ensembles without their blend.", rich_help_panel=_MODEL
        ),
    ] = False,
    ensemble: Annotated[
        str | None,
        option(
            _MODEL,
            "REPRESENTATION",
            "Train a single ensemble, such as standard or ranks, to add to a model.",
        ),
    ] = None,
    solver: Annotated[
        str | None, option(_MODEL, "NAME", "For --ensemble: adam, ridge, trees or boosting.")
    ] = None,
    members: Annotated[int, option(_MODEL, "N", "Members of each ensemble. By default 30.")] = 30,
    seed: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="One seed gives one model.", rich_help_panel=_MODEL),
    ] = 0,
    cluster: Annotated[
        str | None, option(_MODEL, "ADDRESS", "Train on this Dask scheduler's workers.")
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
    window: Annotated[
        float | None, option(WAVEFORMS, "SECONDS", "The length that the model reads.")
    ] = None,
    sample_rate: Annotated[
        float | None, option(WAVEFORMS, "HZ", "By default the lowest among the files.")
    ] = None,
) -> None:
    """Train a model on a labelled table, or on a folder of waveforms."""
    from demur.app.batch.examples import Roles, read_examples
    from demur.app.batch.plans import parse_costs, recipes_for
    from demur.app.cli.reading_summary import reading_lines
    from demur.app.cli.summary import print_summary, progress_bar, say, train_with_progress
    from demur.core.training.plan import Plan

    inputs = shared.inputs_of(context)
    output = output or (None if push else _default_output(data))
    inputs.protect(output, report)
    service = _service(push) if push else None
    classes_meant = bool(cost) or max_error is not None
    regression = task == Task.regression if task or classes_meant else None
    ignored, used, texts = (tuple(names or ()) for names in (ignore, use, text))
    roles = Roles(
        target, regression, group, weight, ignored, used, texts, signal, sample_rate, window
    )
    plan = Plan(
        recipes_for(ensemble, solver),
        members,
        committee=not no_committee,
        strategy=strategy,
        costs=parse_costs(cost or ()),
        reject_rate="auto" if reject_rate is None else reject_rate,
        max_error=max_error,
        ensemble_reject_rate=ensemble_reject_rate,
        seed=seed,
    )
    with progress_bar() as bar:
        bar.add_task("Reading", total=None)
        examples, left_out = read_examples(inputs, roles)
    say(reading_lines(examples, left_out, inputs.notes, task_given=task is not None))
    with _workers(cluster):
        model = train_with_progress(examples, plan)
    if output:
        model.save(output)
    print_summary(model)
    say(["", f"Wrote {output}."] if output else [""])
    if report:
        _write_report(report, model, examples)
    if service and push:
        say([f"Pushed as {push}, version {_push(service, push, model, saved=bool(output))}."])


def _push(service: "Client", name: str, model: "Model", saved: bool) -> int:
    try:
        return int(service.push(name, model)["version"])
    except DemurError as error:
        if saved:
            raise
        rescue = Path(f"{name}-{model.digest[:8]}.demur")  # so that the training is not lost
        model.save(rescue)
        raise DemurError(f"{error} The model is in {rescue}; demur push can send it.") from error


def _default_output(data: Path) -> Path:
    path = Path(f"{data.resolve().stem if str(data) != '-' else 'model'}.demur")
    if path.exists():
        raise OptionError(f"{path} exists. Pass -o {path} to replace it, or -o with another name.")
    return path


def _service(name: str) -> "Client":
    """Before the wait, not after."""
    from demur.app.cli.connection import connect
    from demur.core.options import NAME

    if not NAME.fullmatch(name):
        raise OptionError(f"A model's name is letters, digits, _ . and -, not {name!r}.")
    service = connect()
    service.models()
    return service


def _workers(cluster: str | None) -> AbstractContextManager[None]:
    if cluster is None:
        return nullcontext()
    from demur.app.batch.cluster import on_cluster

    return on_cluster(cluster)


def _write_report(path: Path, model: "Model", data: "TrainingSet") -> None:
    from demur.app.cli.summary import say
    from demur.app.report import write_report
    from demur.core.data.rows import Rows

    y = data.y if data.target.regression else data.target.labels[data.y]
    write_report(path, model, Rows(data.cells), y, trained_on=True)
    say([f"Wrote {path}."])
