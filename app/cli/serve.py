"""`demur serve` and `demur demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.core.errors import OptionError

if TYPE_CHECKING:
    from demur.app.settings import Settings

commands = typer.Typer()

Host = Annotated[str, typer.Option(envvar="DEMUR_HOST", help="The address to listen on.")]
Port = Annotated[
    int, typer.Option(min=0, max=65535, envvar="DEMUR_PORT", help="0 picks a free one.")
]
Workers = Annotated[int, typer.Option(min=1, max=256, envvar="DEMUR_WORKERS", help="Processes.")]
DataDir = Annotated[
    Path | None,
    typer.Option(help="Holds the registry and the admin key.", show_default="demur-data"),
]
Open = Annotated[bool, typer.Option("--open-predictions", help="Answer predictions without a key.")]
DemoOn = Annotated[
    bool,
    typer.Option("--on/--off", envvar="DEMUR_DEMO", help="Off serves all but the demo's models."),
]


@commands.command()
def demo(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Workers = 1,
    data_dir: DataDir = None,
    on: DemoOn = True,
) -> None:
    """Train on bundled data, serve it, and print requests to try."""
    from demur.app.serving import launch

    settings = launch.configure(data_dir=data_dir)
    with launch.listening(host, port, workers) as listener:
        url = launch.address_of(listener)
        if on:
            from demur.app import demo as examples

            files = examples.train(settings.data_dir / "demo")
            _announce(url, settings, launch.register(settings, files, demo=True))
            typer.echo(examples.instructions(url, settings, files))
        else:
            _announce(url, settings, launch.register(settings, {}, demo=False))
        launch.run(listener, workers)


@commands.command()
def serve(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Models to register, each under its stem.")
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Workers = 1,
    data_dir: DataDir = None,
    open_predictions: Open = False,
) -> None:
    """Serve the registry's models over HTTP."""
    from demur.app.serving import launch

    named = {path.stem: path for path in files or ()}
    if len(named) < len(files or ()):
        raise OptionError("Two of the files have the same name. Rename one.")
    settings = launch.configure(data_dir=data_dir, open_predictions=open_predictions)
    with launch.listening(host, port, workers) as listener:
        _announce(launch.address_of(listener), settings, launch.register(settings, named))
        launch.run(listener, workers)


def _announce(url: str, settings: "Settings", live: dict[str, int]) -> None:
    from demur.app.registry.keys import admin_key_file

    models = ", ".join(f"{name} (version {number})" for name, number in live.items())
    typer.echo(f"Serving {models or 'no models yet'} at {url}")
    typer.echo(f"Console: {url}/console   API: {url}/docs")
    typer.echo(
        f"Admin key: in {'DEMUR_ADMIN_KEY' if settings.admin_key else admin_key_file(settings)}"
    )
