"""The commands of `demur ensembles`, which change the ensembles of a live model."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from demur.app.cli.admin.service_options import (
    ChangeOptions,
    Fresh,
    Name,
    Rows,
    connect,
    split_commas,
)
from demur.app.cli.shared_options import InputOptions, Target, grouped

commands = typer.Typer(help="Add, replace, remove and rank ensembles.", no_args_is_help=True)

Ensemble = Annotated[str, typer.Argument(help="The ensemble's name.")]


@dataclass(frozen=True)
class EnsembleOptions:
    """How an ensemble is to join, whether it comes from files or from another server."""

    target: Target = None
    rank: Annotated[
        int | None, typer.Option(min=1, help="1 is first. By default last, or as it was.")
    ] = None
    ensemble_reject_rate: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="The share that one ensemble rejects by CONF."),
    ] = None
    fresh: Fresh = False
    columns: Annotated[str | None, typer.Option(help="What it reads, in its order: a,b,c.")] = None
    classes: Annotated[str | None, typer.Option(help="The classes, in its order: bad,good.")] = None
    output: Annotated[str | None, typer.Option(help="The output with the probabilities.")] = None

    def as_keywords(self) -> dict[str, Any]:
        """Return the options as the client takes them, with the columns and classes as lists."""
        lists = {"columns": split_commas(self.columns), "classes": split_commas(self.classes)}
        return asdict(self) | lists


@dataclass(frozen=True)
class RemoteOptions:
    """How the service is to ask another server."""

    protocol: Literal["demur", "oip"] = "demur"
    timeout: Annotated[float, typer.Option(help="Seconds for each exchange.")] = 2.0
    key_env: Annotated[
        str | None, typer.Option(help="The service's DEMUR_REMOTE_KEY_... variable to send.")
    ] = None
    input: Annotated[str | None, typer.Option(help="oip: send one matrix by this name.")] = None
    datatype: Literal["FP32", "FP64"] = "FP64"


@commands.command()
@grouped
def add(
    name: Name,
    ensemble: Ensemble,
    files: Annotated[list[Path], typer.Argument(help="One .demur file, or ONNX files.")],
    *,
    rows: Rows = None,
    settings: EnsembleOptions,
    change: ChangeOptions,
    reading: InputOptions,
) -> None:
    """Add an ensemble, or replace the one of that name. Nothing is retrained."""
    options = settings.as_keywords() | asdict(change) | asdict(reading)
    change.print_added(connect().add_ensemble(name, ensemble, files, rows, **options))


@commands.command()
@grouped
def add_remote(
    name: Name,
    ensemble: Ensemble,
    url: Annotated[str, typer.Argument(help="The other server, such as https://host:8000.")],
    model: Annotated[str, typer.Argument(help="The model's name there.")],
    rows: Annotated[Path, typer.Option(help="Rows to set its threshold on. They are sent to it.")],
    remote: RemoteOptions,
    settings: EnsembleOptions,
    change: ChangeOptions,
    reading: InputOptions,
) -> None:
    """Add another server's model. Its host must be in the service's DEMUR_REMOTE_HOSTS."""
    options = asdict(remote) | settings.as_keywords() | asdict(change) | asdict(reading)
    change.print_added(connect().add_remote(name, ensemble, url, model, rows, **options))


@commands.command()
@grouped
def remove(name: Name, ensemble: Ensemble, change: ChangeOptions) -> None:
    """Remove an ensemble."""
    change.print_changed(connect().remove_ensemble(name, ensemble, **asdict(change)))


@commands.command()
@grouped
def rank(
    name: Name,
    ensemble: Ensemble,
    rank: Annotated[int, typer.Argument(min=1, help="1 is first.")],
    change: ChangeOptions,
) -> None:
    """Move an ensemble to another rank."""
    change.print_changed(connect().set_rank(name, ensemble, rank, **asdict(change)))
