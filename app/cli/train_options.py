"""The options of `demur train`, and what they ask of the reader and of training."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from demur.app.cli.shared_options import WAVEFORMS, named_numbers, option
from demur.core.calibration.dials import Dials
from demur.core.errors import OptionError

if TYPE_CHECKING:
    from demur.app.batch.training_data import Roles
    from demur.core.training.plan import Plan

_COLUMNS, _POLICY, _MODEL = "Columns", "When to reject", "The model"


@dataclass(frozen=True)
class RoleOptions:
    target: Annotated[str, typer.Option(metavar="COLUMN", help="What to predict.")] = "label"
    task: Annotated[
        Literal["classification", "regression"] | None,
        typer.Option(help="By default, told from the target."),
    ] = None
    ignore: Annotated[list[str] | None, option(_COLUMNS, "COLUMN", "Leave it out. Repeatable.")] = (
        None
    )
    use: Annotated[
        list[str] | None, option(_COLUMNS, "COLUMN", "Learn from it: an id, or beside a trace.")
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

    def roles(self, plan: "Plan") -> "Roles":
        from demur.app.batch.training_data import Roles

        classes_meant = bool(plan.costs) or plan.dials.certifies
        return Roles(
            target=self.target,
            regression=self.task == "regression" if self.task or classes_meant else None,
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
    reject_rate: Annotated[
        float | None,
        option(_POLICY, "R", "The share to reject. By default twice the error, at most 0.2."),
    ] = None
    max_error: Annotated[
        float | None,
        option(_POLICY, "E", "Certify this error among accepted rows, on a quarter held out."),
    ] = None
    max_miss: Annotated[
        list[str] | None,
        option(_POLICY, "CLASS=R", "Certify that at most this share of it is missed. Repeatable."),
    ] = None
    ensemble_reject_rate: Annotated[
        float | None, option(_POLICY, "R", "Each ensemble's own rate, as in the paper.")
    ] = None
    cost: Annotated[
        list[str] | None,
        option(_POLICY, "CLASS=N", "Missing this class costs N times more. Repeatable."),
    ] = None
    strategy: Annotated[
        str, option(_POLICY, "cra|wta|weighted", "Who answers. By default cra.")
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
        str | None, option(_MODEL, "NAME", "For --ensemble: adam, ridge, trees or boosting.")
    ] = None
    members: Annotated[
        int | None, option(_MODEL, "N", "Members of each ensemble: 30, or 16 beyond 5,000 rows.")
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
        from demur.core.estimators.ensemble import EnsembleEstimator
        from demur.core.training.plan import Plan
        from demur.core.training.recipes import default_recipes

        if self.solver and self.ensemble is None:
            raise OptionError("--solver is for a single ensemble: give --ensemble too.")
        single = EnsembleEstimator(self.ensemble, solver=self.solver or "adam")
        return Plan(
            default_recipes if self.ensemble is None else single.sole_recipe,
            "auto" if self.members is None else self.members,
            self.bootstrap or "auto",
            committee=not self.no_committee,
            cascade=not self.no_cascade,
            strategy=self.strategy,
            costs=named_numbers("--cost", self.cost),
            dials=Dials(
                reject_rate=self.reject_rate,
                max_error=self.max_error,
                max_miss=named_numbers("--max-miss", self.max_miss),
                ensemble_reject_rate=self.ensemble_reject_rate,
            ),
            seed=self.seed,
        )
