"""`demur evaluate`."""

import typer

commands = typer.Typer()
