"""`demur reproduce`."""

import typer

commands = typer.Typer()
