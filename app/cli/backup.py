"""`demur backup`."""

import typer

commands = typer.Typer()
