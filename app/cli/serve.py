"""`demur serve` and `demur demo`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.app.cli.shared_options import DataDir, grouped
from demur.core.errors import OptionError

if TYPE_CHECKING:
    from demur.app.settings import Settings

commands = typer.Typer()

Open = Annotated[bool, typer.Option("--open-predictions", help="Answer predictions without a key.")]
DemoOn = Annotated[
    bool,
    typer.Option("--on/--off", envvar="DEMUR_DEMO", help="Off serves all but the demo's models."),
]


_PORT = 8000


def _port(given: str | int) -> int:
    text = str(given).strip()
    if text.startswith(("tcp://", "udp://")):  # Kubernetes sets that for a Service named demur
        return _PORT
    if not (text.isdecimal() and int(text) <= 65535):
        raise typer.BadParameter(f"{text!r} is not a number from 0 to 65535.")
    return int(text)


@dataclass(frozen=True)
class ListenOptions:
    host: Annotated[str, typer.Option(envvar="DEMUR_HOST", help="The address to listen on.")] = (
        "127.0.0.1"
    )
    port: Annotated[
        int,
        typer.Option(parser=_port, metavar="N", envvar="DEMUR_PORT", help="0 picks a free one."),
    ] = _PORT
    workers: Annotated[
        int, typer.Option(min=1, max=256, envvar="DEMUR_WORKERS", help="Processes.")
    ] = 1


@commands.command()
@grouped
def demo(at: ListenOptions, data_dir: DataDir = None, on: DemoOn = True) -> None:
    """Train on bundled data, serve it, and print requests to try."""
    from demur.app.cli import demo as examples
    from demur.app.server import launch

    settings = launch.configure(data_dir=data_dir)
    with launch.listening(at.host, at.port, at.workers) as listener:
        url = launch.address_of(listener)
        files = examples.train(settings.data_dir / "demo") if on else {}
        _register_and_report(url, settings, files, demo=on)
        if on:
            typer.echo(examples.instructions(url, settings, files))
        launch.run(listener, at.workers)


@commands.command()
@grouped
def serve(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Models to register, each under its stem.")
    ] = None,
    *,
    at: ListenOptions,
    data_dir: DataDir = None,
    open_predictions: Open = False,
) -> None:
    """Serve the registry's models over HTTP."""
    from demur.app.server import launch

    named = {path.stem: path for path in files or ()}
    if len(named) < len(files or ()):
        raise OptionError("Two of the files have the same name. Rename one.")
    settings = launch.configure(data_dir=data_dir, open_predictions=open_predictions)
    with launch.listening(at.host, at.port, at.workers) as listener:
        _register_and_report(launch.address_of(listener), settings, named)
        launch.run(listener, at.workers)


def _register_and_report(
    url: str, settings: "Settings", files: dict[str, Path], demo: bool | None = None
) -> None:
    # Only now: the metrics must not be imported before `listening` has given them their folder.
    from demur.app.registry.keys import admin_key_file
    from demur.app.server.startup import register

    live = register(settings, files, demo)
    models = ", ".join(f"{name} (version {number})" for name, number in live.items())
    key = "DEMUR_ADMIN_KEY" if settings.admin_key else admin_key_file(settings)
    typer.echo(f"Serving {models or 'no models yet'} at {url}")
    typer.echo(f"Console: {url}/console   API: {url}/docs")
    typer.echo(f"Admin key: in {key}")
