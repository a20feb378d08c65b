"""`demur reproduce`, which runs the experiments of the papers."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.app.cli.shared_options import Data

if TYPE_CHECKING:
    from demur.app.experiments.findings import Findings

commands = typer.Typer()
experiments = typer.Typer(no_args_is_help=True)
commands.add_typer(experiments, name="reproduce", help="Run an experiment from the papers.")

Folder = Annotated[
    Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where the figures go.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="One seed gives one result.")]
Members = Annotated[int, typer.Option(min=5, max=1000, metavar="N", help="Of each ensemble.")]


@experiments.command()
def spirals(output: Folder = Path("figures"), seed: Seed = 0, members: Members = 40) -> None:
    """Two spirals with noise, weight decay and averaging: figures 4 and 5."""
    from demur.app.experiments.spirals import run

    _run_and_show(lambda: run(seed, members), output)


@experiments.command()
def sunspots(
    data: Annotated[
        Path | None,
        typer.Argument(help="A table of years and counts. By default, from statsmodels."),
    ] = None,
    output: Folder = Path("figures"),
    seed: Seed = 0,
    members: Members = 40,
) -> None:
    """Sunspots, by training time and ensemble size: figures 1 and 2."""
    from demur.app.experiments.sunspots import read_series, run

    series = read_series(data)
    _run_and_show(lambda: run(series, seed, members), output)


@experiments.command()
def seismic(
    data: Data,
    test: Annotated[
        Path | None, typer.Argument(help="Traces to test on. By default, a third of DATA.")
    ] = None,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The labels.")] = "label",
    output: Folder = Path("figures"),
    seed: Seed = 0,
    members: Members = 30,
) -> None:
    """Ways to combine ensembles on your traces, with error against reject rate."""
    from demur.app.experiments.seismic import read_traces, run

    traces = read_traces(data, test, target, seed)
    _run_and_show(lambda: run(traces, seed, members), output)


def _run_and_show(experiment: Callable[[], "Findings"], folder: Path) -> None:
    """Run an experiment, print its notes and its table, and write its figures into `folder`."""
    from demur.app.cli.terminal import aligned, say, waiting
    from demur.core.files import write_whole

    folder.mkdir(parents=True, exist_ok=True)
    with waiting("Training"):
        findings = experiment()
    sides = "<" + ">" * (len(findings.header) - 1)  # names to the left, numbers to the right
    say([*findings.notes, "", *aligned(findings.lines(), sides), ""])
    for name, figure in findings.figures.items():
        with write_whole(folder / f"{name}.png") as draft:
            figure.savefig(draft, format="png", dpi=100)
        say([f"Wrote {folder / name}.png."])
