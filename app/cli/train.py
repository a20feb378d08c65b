"""`demur train`."""

import typer

commands = typer.Typer()
