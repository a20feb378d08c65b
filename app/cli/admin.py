"""`demur admin`."""

import typer

commands = typer.Typer()
