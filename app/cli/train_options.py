"""The options of `demur train`, and what they ask of the reader and of training."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from demur.app.cli.shared_options import WAVEFORMS, WHEN_TO_REJECT, named_numbers, option
from demur.core.calibration.dials import Dials
from demur.core.errors import OptionError

if TYPE_CHECKING:
    from demur.app.batch.training_data import ColumnChoices
    from demur.core.training.plan import Plan

# The panels of `demur train --help`.
_COLUMNS = "Columns"
_MODEL = "The model"


@dataclass(frozen=True)
class RoleOptions:
    """The options that say what to predict, and what part each column plays."""

    target: Annotated[str, typer.Option(metavar="COLUMN", help="What to predict.")] = "label"
    task: Annotated[
        Literal["classification", "regression"] | None,
        typer.Option(help="By default, told from the target."),
    ] = None
    ignore: Annotated[list[str] | None, option(_COLUMNS, "COLUMN", "Leave it out. Repeatable.")] = (
        None
    )
    use: Annotated[
        list[str] | None,
        option(_COLUMNS, "COLUMN", "Use it as it is: an id, a -9999, or beside a trace."),
    ] = None
    text: Annotated[list[str] | None, option(_COLUMNS, "COLUMN", "Read it as categories.")] = None
    prose: Annotated[list[str] | None, option(_COLUMNS, "COLUMN", "Read it as free text.")] = None
    group: Annotated[
        str | None,
        option(_COLUMNS, "COLUMN", "Rows that share it stay together. Found by default."),
    ] = None
    time: Annotated[
        str | None, option(_COLUMNS, "COLUMN", "New rows come later by it. Found by default.")
    ] = None
    independent: Annotated[
        bool,
        typer.Option(
            "--independent",
            help="New rows come from the same entities and period: look for no groups or time.",
            rich_help_panel=_COLUMNS,
        ),
    ] = False
    weight: Annotated[str | None, option(_COLUMNS, "COLUMN", "How much each row counts.")] = None
    signal: Annotated[
        bool,
        typer.Option(
            "--signal",
            help="A row's columns are the samples of one waveform.",
            rich_help_panel=_COLUMNS,
        ),
    ] = False
    window: Annotated[
        float | None, option(WAVEFORMS, "SECONDS", "The length that the model reads.")
    ] = None
    sample_rate: Annotated[
        float | None, option(WAVEFORMS, "HZ", "By default the lowest among the files.")
    ] = None

    def choices(self, plan: "Plan") -> "ColumnChoices":
        """Return what these options ask of the reader of the training data."""
        from demur.app.batch.training_data import ColumnChoices
        from demur.core.tasks import Classification, Regression, Target

        task: type[Target] | None = None  # the reader then tells it from the labels
        if self.task is not None:
            task = Regression if self.task == "regression" else Classification
        elif plan.costs or plan.dials.certifies:  # only classes have these
            task = Classification
        return ColumnChoices(
            target=self.target,
            task=task,
            group=self.group,
            time=self.time,
            independent=self.independent,
            weight=self.weight,
            ignore=tuple(self.ignore or ()),
            use=tuple(self.use or ()),
            text=tuple(self.text or ()),
            prose=tuple(self.prose or ()),
            signal=self.signal,
            sample_rate=self.sample_rate,
            window=self.window,
        )


@dataclass(frozen=True)
class PlanOptions:
    """The options that say what to train, and when the model is to reject."""

    dials: Dials  # `grouped` makes an option of each
    cost: Annotated[
        list[str] | None,
        option(WHEN_TO_REJECT, "CLASS=N", "Missing this class costs N times more. Repeatable."),
    ] = None
    strategy: Annotated[
        str, option(WHEN_TO_REJECT, "cra|wta|weighted", "Who answers. By default cra.")
    ] = "cra"
    no_committee: Annotated[
        bool,
        typer.Option(
            "--no-committee", help="Rank the ensembles without their blend.", rich_help_panel=_MODEL
        ),
    ] = False
    no_cascade: Annotated[
        bool,
        typer.Option(
            "--no-cascade", help="Let the committee answer every row.", rich_help_panel=_MODEL
        ),
    ] = False
    ensemble: Annotated[
        str | None,
        option(
            _MODEL,
            "REPRESENTATION",
            "Train a single ensemble, such as standard or ranks, to add to a model.",
        ),
    ] = None
    solver: Annotated[
        str | None,
        option(
            _MODEL,
            "NAME",
            "For --ensemble: a learner, such as adam, bfgs, ridge, trees or boosting.",
        ),
    ] = None
    encoder: Annotated[
        str | None,
        option(
            _MODEL,
            "NAME_OR_FOLDER",
            "An ONNX sentence encoder for free text, such as Xenova/all-MiniLM-L6-v2.",
        ),
    ] = None
    monotonic: Annotated[
        list[str] | None,
        option(
            _MODEL,
            "COLUMN=EFFECT",
            "A higher value never makes this class less likely. For regression: up or down.",
        ),
    ] = None
    members: Annotated[
        int | None, option(_MODEL, "N", "Members of each ensemble. By default, up to 30.")
    ] = None
    bootstrap: Annotated[
        bool,
        typer.Option(
            "--bootstrap",
            help="Draw members' rows with replacement, as in the paper, at any size.",
            rich_help_panel=_MODEL,
        ),
    ] = False
    seed: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="One seed gives one model.", rich_help_panel=_MODEL),
    ] = 0

    def plan(self) -> "Plan":
        """Return the plan of training that these options ask for."""
        from demur.core.training.encoding import named_encoder
        from demur.core.training.plan import Plan
        from demur.core.training.recipes import default_recipes

        if self.solver and self.ensemble is None:
            raise OptionError("--solver is for a single ensemble: give --ensemble too.")
        recipes = default_recipes
        if self.ensemble is not None:
            # Imported here, so that the default model does not wait for scikit-learn to load.
            from demur.core.estimators.ensemble import EnsembleEstimator

            recipes = EnsembleEstimator(self.ensemble, solver=self.solver or "adam").sole_recipe
        return Plan(
            recipes,
            "auto" if self.members is None else self.members,
            self.bootstrap or "auto",
            committee=not self.no_committee,
            cascade=not self.no_cascade,
            strategy=self.strategy,
            costs=named_numbers("--cost", self.cost),
            dials=self.dials,
            seed=self.seed,
            encoder=named_encoder(self.encoder),
        )

    def effects(self, columns: Collection[str]) -> dict[str, str]:
        """Return the monotonic effects by column, given the names of the file's columns."""
        effects: dict[str, str] = {}
        for pair in self.monotonic or ():
            column, effect = _column_and_effect(pair, columns)
            if column in effects:
                raise OptionError(f"--monotonic names {column!r} twice. Give it one effect.")
            effects[column] = effect
        return effects


def _column_and_effect(pair: str, columns: Collection[str]) -> tuple[str, str]:
    """Split COLUMN=EFFECT after the column's name. Either may hold "=", as <=50K does."""
    if "=" not in pair:
        raise OptionError(f"--monotonic takes COLUMN=EFFECT, such as debt=bad, not {pair!r}.")
    fitting_names = [name for name in columns if pair.startswith(f"{name}=")]
    column = max(fitting_names, key=len, default=pair.partition("=")[0])
    return column, pair.removeprefix(f"{column}=")
