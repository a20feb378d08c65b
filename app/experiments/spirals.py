"""Two spirals (section 3.3.1): what noise, decay and averaging each do for a 2-30-1 network."""

import numpy as np
from matplotlib.figure import Figure

from demur.app.experiments.findings import Findings
from demur.core.analysis.variance import network_answers
from demur.core.arrays import Floats, Ints
from demur.core.estimators.ensemble import EnsembleClassifier

NOISE, DECAY = 0.35, 3e-4
_SETTINGS = {
    "no noise, no decay": (0.0, 0.0),
    f"decay {DECAY}": (0.0, DECAY),
    f"noise {NOISE}": (NOISE, 0.0),
    "noise and decay": (NOISE, DECAY),
}
_EDGE, _PIXELS, _FEW = 7.0, 200, 5


def arms(points: int = 97, outward: float = 0.0) -> tuple[Floats, Ints]:
    steps = np.linspace(0, 96, points)
    angle, radius = steps * np.pi / 16, 6.5 * (104 - steps) / 104 + outward
    arm = np.column_stack([radius * np.sin(angle), radius * np.cos(angle)])
    return np.vstack([arm, -arm]), np.repeat([1, 0], points)


def bands() -> tuple[Floats, Ints]:
    """Dense points along the arms, and 0.25 to either side."""
    points, labels = zip(*(arms(961, outward) for outward in (-0.25, 0, 0.25)), strict=True)
    return np.vstack(points), np.concatenate(labels)


def train(noise: float, decay: float, members: int, seed: int) -> EnsembleClassifier:
    """A sample of 10 N rows holds every point, so no replica is drawn."""
    return EnsembleClassifier(
        representation="raw",
        hidden=(30,),
        activation="logistic",
        loss="squared_single",
        initial_range=0.7,
        solver="bfgs",
        epochs=1000,
        bootstrap=False,
        noise=noise,
        weight_decay=decay,
        n_members=members,
        random_state=seed,
        independent=True,
    ).fit(*arms())


def run(seed: int = 0, members: int = 40) -> Findings:
    (points, labels), table = bands(), {}
    large = {name: train(*setting, members, seed) for name, setting in _SETTINGS.items()}
    for name, ensemble in large.items():
        alone = network_answers(ensemble, points).argmax(axis=-1) == labels
        table[name] = [float(alone.mean()), ensemble.score(points, labels)]
    few = min(_FEW, members)
    small = {f"noise {n / 10}": train(n / 10, DECAY, few, seed) for n in range(9)}
    return Findings(
        ["Accuracy on dense points along the arms and 0.25 to either side."],
        ["training", "one net", f"{members} nets"],
        table,
        {"spirals-figure-4": _draw(small, 3), "spirals-figure-5": _draw(large, 2)},
    )


def _draw(ensembles: dict[str, EnsembleClassifier], side: int) -> Figure:
    figure, ticks = Figure((7, 7.4), layout="constrained"), np.linspace(-_EDGE, _EDGE, _PIXELS)
    grid = np.column_stack([axis.ravel() for axis in np.meshgrid(ticks, ticks)])
    (points, labels), dense = arms(), bands()
    panels = zip(figure.subplots(side, side).flat, ensembles.items(), strict=True)
    for axes, (name, ensemble) in panels:
        chance = ensemble.predict_proba(grid)[:, 1].reshape(_PIXELS, _PIXELS)
        axes.contourf(ticks, ticks, chance, [-1, 0.5, 2], colors=["#cfe0f4", "#fbdcc6"])
        axes.scatter(*points.T, s=16 / side, c=np.where(labels, "#c2410c", "#1f5fa8"))
        axes.set(title=f"{name}: {ensemble.score(*dense):.3f}", xticks=[], yticks=[], aspect=1)
    return figure
