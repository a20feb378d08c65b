"""Two spirals (section 3.3.1): what noise, decay and averaging each do for a 2-30-1 network."""

import numpy as np
from matplotlib.figure import Figure

from demur.app.experiments.findings import Findings
from demur.core.analysis.variance import network_answers
from demur.core.arrays import Floats, Ints
from demur.core.estimators.ensemble import EnsembleClassifier

NOISE = 0.35  # added to the inputs in training; about a third of the gap between the two arms
DECAY = 3e-4  # the weight decay of the runs that have any
_SETTINGS = {  # (noise, decay) for each panel of figure 5
    "no noise, no decay": (0.0, 0.0),
    f"decay {DECAY}": (0.0, DECAY),
    f"noise {NOISE}": (NOISE, 0.0),
    "noise and decay": (NOISE, DECAY),
}
_NOISE_LEVELS = tuple(tenths / 10 for tenths in range(9))  # one for each panel of figure 4
_SMALL_ENSEMBLE = 5  # the most members in figure 4, which trains nine ensembles
_DENSE_POINTS = 961  # along an arm: ten steps for each step between training points
_BAND_OFFSET = 0.25  # a quarter of the gap between the arms, so a test point's class is clear
_PLOT_EDGE = 7.0  # just beyond the outermost point, whose radius is 6.5
_PLOT_PIXELS = 200  # along each side of a panel


def arms(points: int = 97, outward: float = 0.0) -> tuple[Floats, Ints]:
    """Return points [2 * points, 2] on the two arms, and their classes: first 1, then 0.

    The defaults give the classic benchmark, in which each arm makes three turns. `outward` is
    added to every point's radius.
    """
    steps = np.linspace(0, 96, points)
    angle = steps * np.pi / 16
    radius = 6.5 * (104 - steps) / 104 + outward
    arm = np.column_stack([radius * np.sin(angle), radius * np.cos(angle)])
    return np.vstack([arm, -arm]), np.repeat([1, 0], points)


def bands() -> tuple[Floats, Ints]:
    """Return test points [n, 2] and their classes, densely along the arms and to either side."""
    strands = [arms(_DENSE_POINTS, outward) for outward in (-_BAND_OFFSET, 0, _BAND_OFFSET)]
    points, labels = zip(*strands, strict=True)
    return np.vstack(points), np.concatenate(labels)


def train(noise: float, decay: float, members: int, seed: int) -> EnsembleClassifier:
    """Return an ensemble of 2-30-1 networks, fitted to the two arms.

    The paper's sample of 10 N rows holds every one of the N points, so no bootstrap is drawn.
    """
    points, labels = arms()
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
    ).fit(points, labels)


def run(seed: int = 0, members: int = 40) -> Findings:
    """Compare one network with an ensemble under each setting, and draw figures 4 and 5."""
    points, labels = bands()
    by_setting = {
        name: train(noise, decay, members, seed) for name, (noise, decay) in _SETTINGS.items()
    }
    table = {}
    for name, ensemble in by_setting.items():
        network_is_right = network_answers(ensemble, points).argmax(axis=-1) == labels
        table[name] = [float(network_is_right.mean()), ensemble.score(points, labels)]
    few_members = min(_SMALL_ENSEMBLE, members)
    by_noise = {f"noise {noise}": train(noise, DECAY, few_members, seed) for noise in _NOISE_LEVELS}
    return Findings(
        notes=[f"Accuracy on dense points along the arms and {_BAND_OFFSET} to either side."],
        header=["training", "one net", f"{members} nets"],
        table=table,
        figures={
            "spirals-figure-4": _draw(by_noise, panels_per_side=3),
            "spirals-figure-5": _draw(by_setting, panels_per_side=2),
        },
    )


def _draw(ensembles: dict[str, EnsembleClassifier], panels_per_side: int) -> Figure:
    """Draw each ensemble's two regions under the training points, titled with its accuracy."""
    figure = Figure((7, 7.4), layout="constrained")
    ticks = np.linspace(-_PLOT_EDGE, _PLOT_EDGE, _PLOT_PIXELS)
    pixels = np.column_stack([axis.ravel() for axis in np.meshgrid(ticks, ticks)])
    points, labels = arms()
    point_colours = np.where(labels, "#c2410c", "#1f5fa8")
    test_points, test_labels = bands()
    panels = figure.subplots(panels_per_side, panels_per_side).flat
    for axes, (name, ensemble) in zip(panels, ensembles.items(), strict=True):
        probability = ensemble.predict_proba(pixels)[:, 1].reshape(_PLOT_PIXELS, _PLOT_PIXELS)
        axes.contourf(ticks, ticks, probability, [-1, 0.5, 2], colors=["#cfe0f4", "#fbdcc6"])
        axes.scatter(points[:, 0], points[:, 1], s=16 / panels_per_side, c=point_colours)
        accuracy = ensemble.score(test_points, test_labels)
        axes.set(title=f"{name}: {accuracy:.3f}", xticks=[], yticks=[], aspect=1)
    return figure
