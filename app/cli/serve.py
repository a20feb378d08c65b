"""`demur serve` and `demur demo`, which start the service."""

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


_DEFAULT_PORT = 8000


def _parse_port(value: str | int) -> int:
    """Return the port that --port or DEMUR_PORT names, or fail with a usage error."""
    text = str(value).strip()
    if text.startswith(("tcp://", "udp://")):  # Kubernetes sets that for a Service named demur
        return _DEFAULT_PORT
    if not (text.isdecimal() and int(text) <= 65535):
        raise typer.BadParameter(f"{text!r} is not a number from 0 to 65535.")
    return int(text)


@dataclass(frozen=True)
class ListenOptions:
    """The options that say where the service listens, and with how many processes."""

    host: Annotated[str, typer.Option(envvar="DEMUR_HOST", help="The address to listen on.")] = (
        "127.0.0.1"
    )
    port: Annotated[
        int,
        typer.Option(
            parser=_parse_port, metavar="N", envvar="DEMUR_PORT", help="0 picks a free one."
        ),
    ] = _DEFAULT_PORT
    workers: Annotated[
        int, typer.Option(min=1, max=256, envvar="DEMUR_WORKERS", help="Processes.")
    ] = 1


@commands.command()
@grouped
def demo(listen: ListenOptions, data_dir: DataDir = None, on: DemoOn = True) -> None:
    """Train on bundled data, serve it, and print requests to try."""
    from demur.app.cli import demo as examples
    from demur.app.server import launch

    settings = launch.configure(data_dir=data_dir)
    with launch.listening(listen.host, listen.port, listen.workers) as listener:
        url = launch.address_of(listener)
        files = examples.train(settings.data_dir / "demo") if on else {}
        _register_and_report(url, settings, files, demo=on)
        if on:
            typer.echo(examples.instructions(url, settings, files))
        launch.run(listener, listen.workers)


@commands.command()
@grouped
def serve(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Models to register, each under its stem.")
    ] = None,
    *,
    listen: ListenOptions,
    data_dir: DataDir = None,
    open_predictions: Open = False,
) -> None:
    """Serve the registry's models over HTTP."""
    from demur.app.server import launch

    files_by_name = {path.stem: path for path in files or ()}
    if len(files_by_name) < len(files or ()):
        raise OptionError("Two of the files have the same name. Rename one.")
    settings = launch.configure(data_dir=data_dir, open_predictions=open_predictions)
    with launch.listening(listen.host, listen.port, listen.workers) as listener:
        _register_and_report(launch.address_of(listener), settings, files_by_name)
        launch.run(listener, listen.workers)


def _register_and_report(
    url: str, settings: "Settings", files: dict[str, Path], demo: bool | None = None
) -> None:
    """Register model files under their names, and print what is served and where.

    `demo` says whether the demonstration's models are to be served. It is None for `demur serve`.
    """
    # These import the metrics, which must wait until `launch.listening` has given them a folder.
    from demur.app.registry.keys import admin_key_file
    from demur.app.server.startup import register

    live_versions = register(settings, files, demo)
    models = ", ".join(f"{name} (version {number})" for name, number in live_versions.items())
    key_source = "DEMUR_ADMIN_KEY" if settings.admin_key else admin_key_file(settings)
    typer.echo(f"Serving {models or 'no models yet'} at {url}")
    typer.echo(f"Console: {url}/console   API: {url}/docs")
    typer.echo(f"Admin key: in {key_source}")
