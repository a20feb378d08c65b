"""`demur serve` and `demur demo`."""

import typer

commands = typer.Typer()
