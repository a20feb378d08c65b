"""`demur sample`, which writes data to try the other commands on."""

from pathlib import Path
from typing import Annotated

import typer

from demur.core.errors import OptionError

commands = typer.Typer()


@commands.command()
def sample(folder: Annotated[Path, typer.Argument(help="It is made if it is missing.")]) -> None:
    """Write the made-up loan applications that the tutorial and the guides use."""
    from demur.app.cli.sample_loans import sample_tables
    from demur.app.cli.terminal import say, table
    from demur.core.files import write_whole

    tables = sample_tables()
    for name in tables:
        if (folder / name).exists():
            raise OptionError(f"{folder / name} exists, so nothing was written. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with write_whole(folder / name) as draft:
            rows.write_csv(draft)
    say([f"Wrote made-up loan applications to {folder}:"])
    listing = [(name, f"{len(rows):,}", ", ".join(rows.columns)) for name, rows in tables.items()]
    table(("file", "rows", "columns"), listing)
