"""`demur ensembles`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from demur.app.cli.admin.service_options import Change, Fresh, Name, OwnRate, Rows, connect, listed
from demur.app.cli.shared_options import InputOptions, Target, grouped

commands = typer.Typer(help="Add, replace, remove and rank ensembles.", no_args_is_help=True)

Ensemble = Annotated[str, typer.Argument(help="The ensemble's name.")]


@dataclass(frozen=True)
class EnsembleOptions:
    target: Target = None
    rank: Annotated[
        int | None, typer.Option(min=1, help="1 is first. By default last, or as it was.")
    ] = None
    ensemble_reject_rate: OwnRate = None
    fresh: Fresh = False
    columns: Annotated[str | None, typer.Option(help="What it reads, in its order: a,b,c.")] = None
    classes: Annotated[str | None, typer.Option(help="The classes, in its order: bad,good.")] = None
    output: Annotated[str | None, typer.Option(help="The output with the probabilities.")] = None

    def fields(self) -> dict[str, Any]:
        return asdict(self) | {"columns": listed(self.columns), "classes": listed(self.classes)}


@dataclass(frozen=True)
class RemoteOptions:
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
    change: Change,
    reading: InputOptions,
) -> None:
    """Add an ensemble, or replace the one of that name. Nothing is retrained."""
    options = settings.fields() | asdict(reading)
    change.make(connect().add_ensemble, name, ensemble, files, rows, **options)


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
    change: Change,
    reading: InputOptions,
) -> None:
    """Add another server's model. Its host must be in the service's DEMUR_REMOTE_HOSTS."""
    options = asdict(remote) | settings.fields() | asdict(reading)
    change.make(connect().add_remote, name, ensemble, url, model, rows, **options)


@commands.command()
@grouped
def remove(name: Name, ensemble: Ensemble, change: Change) -> None:
    """Remove an ensemble."""
    change.make(connect().remove_ensemble, name, ensemble)


@commands.command()
@grouped
def rank(
    name: Name,
    ensemble: Ensemble,
    rank: Annotated[int, typer.Argument(min=1, help="1 is first.")],
    change: Change,
) -> None:
    """Move an ensemble to another rank."""
    change.make(connect().set_rank, name, ensemble, rank)
