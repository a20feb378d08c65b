"""`demur predict`."""

import typer

commands = typer.Typer()
