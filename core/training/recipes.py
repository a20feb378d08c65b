"""The ensembles of the default model, sized by the data's shape."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur.core.data.schema import TEXT
from demur.core.datasets.training_set import TrainingSet
from demur.core.free_text.fitting import words
from demur.core.learners.networks import Networks
from demur.core.learners.ridge import Ridge
from demur.core.learners.trees import Trees
from demur.core.representations import signal, tabular
from demur.core.representations.base import Representation, Represented
from demur.core.representations.design import FLAGGED_CATEGORIES, flag_count
from demur.core.training.search import FEW_ROWS, MANY_ROWS, Recipe, Stage

_WIDE = 1024  # features; beyond, a network on all of them is mostly weights for noise
_MANY_CLASSES = 100
_SKEWNESS = 0.75
_WARY: dict[str, Any] = {"noise": 0.3, "column_decay": 0.08}  # for a signal's many like features

REPRESENTATIONS: dict[str, Representation] = {
    "standard": tabular.standard,
    "scaled": tabular.scaled,
    "ranks": tabular.ranks,
    "sphered": tabular.sphered,
    "selected": tabular.selected,
    "bins": tabular.bins,
    "rbf": tabular.rbf,
    "laplace": tabular.laplace,
    "gaussian": tabular.gaussian,
    "manhattan": tabular.manhattan,
    "components": tabular.components,
    "words": words,
    "trace": signal.trace,
    "spectrum": signal.spectrum,
    "sonogram": signal.sonogram,
    "fine_sonogram": signal.fine_sonogram,
    "envelope": signal.envelope,
    "sonograms": signal.sonograms,
    "intervals": signal.intervals,
    "kernels": signal.kernels,
}


@dataclass(frozen=True)
class Shape:
    rows: int
    features: int
    outputs: int
    skewed: bool = False  # values of 0 or more with a long tail, for which a log link may pay

    @classmethod
    def of(cls, data: TrainingSet) -> "Shape":
        flags = sum(flag_count(data, j) for j in data.schema.of_kind(TEXT).tolist())
        flags += 3 * sum(len(c) > FLAGGED_CATEGORIES for c in data.schema.categories.values())
        features, target = flags + int((data.schema.kinds != TEXT).sum()), data.target
        positive = target.regression and data.y.min() >= 0
        skewed = positive and np.mean(target.matrix(data.y) ** 3) > _SKEWNESS
        return cls(len(data), features, target.outputs, bool(skewed))

    @property
    def links(self) -> list[Stage]:
        return [stage("log_link", True)] * self.skewed

    @property
    def effort(self) -> int:
        """A value has to be fitted everywhere, and a class only along its border."""
        return 3 if self.outputs == 1 and self.rows <= MANY_ROWS else 1

    @property
    def batch_size(self) -> int:
        return 32 if self.rows < 1000 else 64 if self.rows < 10_000 else 128

    @property
    def epochs(self) -> float:
        """25, but never so few steps that a network cannot learn, nor more than it needs."""
        steps = np.clip(25 * self.rows / self.batch_size, 250, 3000) * self.effort
        return round(float(steps * self.batch_size / self.rows), 1)


def stage(setting: str, *values: Any) -> Stage:
    return [{setting: value} for value in values]


def network_recipe(label: str, shape: Shape, hidden: tuple[int, ...] = (64,)) -> Recipe:
    learner = Networks(
        hidden,
        noise=0.2,
        weight_decay=0.1,
        column_decay=0.02,
        epochs=shape.epochs,
        batch_size=shape.batch_size,
        learning_rate=0.02,
    )
    stages = [
        *shape.links,
        [{"noise": 0.0, "weight_decay": 0.01}, {"noise": 0.6, "weight_decay": 0.3}],
        stage("column_decay", 0.0, 0.1),
        stage("epochs", round(shape.epochs / 3, 1), round(shape.epochs * 3, 1)),
    ]
    return Recipe(label, REPRESENTATIONS[label], learner, stages)


def bfgs_recipe(label: str) -> Recipe:
    learner = Networks(noise=0.0, weight_decay=0.1, epochs=100.0, solver="bfgs")
    stages = [stage("weight_decay", 0.003, 1.0, 5.0), stage("noise", 0.2)]
    return Recipe(label, REPRESENTATIONS[label], learner, stages)


def ridge_recipe(label: str) -> Recipe:
    return Recipe(label, REPRESENTATIONS[label], Ridge(0.1), [stage("weight_decay", 0.005, 1.0)])


def forest_recipe(label: str, shape: Shape) -> Recipe:
    learner = Trees(
        36 if shape.rows <= FEW_ROWS else 12, tries=int(np.clip(1.5 * shape.features**0.5, 2, 96))
    )
    stages = [[{"tries": int(np.clip(shape.features, learner.tries, 64))}, {"least_rows": 10}]]
    return Recipe(label, REPRESENTATIONS[label], learner, stages)


def boosting_recipe(label: str, shape: Shape) -> Recipe:
    learner = Trees(80 * shape.effort, 4, int(np.clip(shape.features / 3, 3, 32)), 8, 0.2, 1.0)
    stages = [
        *shape.links,
        [{"depth": 2, "trees": 120 * shape.effort}, {"depth": 7, "trees": 60 * shape.effort}],
        stage("learning_rate", 0.08, 0.4),
    ]
    return Recipe(label, REPRESENTATIONS[label], learner, stages)


def _by_similarity(label: str) -> Recipe:
    def represent(data: TrainingSet, design: Represented, rng: np.random.Generator) -> Represented:
        source = REPRESENTATIONS[label](data, design, rng)
        return tabular.nystroem(tabular.similarities(data, source, rng, "laplace", 1.0))

    return replace(ridge_recipe(label), representation=represent)


def _linear(label: str) -> Recipe:
    def represent(data: TrainingSet, design: Represented, rng: np.random.Generator) -> Represented:
        return tabular.row_span(REPRESENTATIONS[label](data, design, rng))

    return Recipe(label, represent, Ridge(0.03), [stage("weight_decay", 0.001, 1.0)])


def default_recipes(data: TrainingSet) -> dict[str, Recipe]:
    shape = Shape.of(data)
    if data.schema.signal:
        return _for_signals(shape)
    recipes = _for_long_tables(shape) if shape.rows > MANY_ROWS else _for_tables(shape)
    if shape.outputs > _MANY_CLASSES:  # each leaf holds a value for each, and few rows of any
        del recipes["boosted"], recipes["trees"]
    if data.schema.free_text:
        recipes["words"] = replace(ridge_recipe("words"), prior=2.0)
    return recipes


def _for_tables(shape: Shape) -> dict[str, Recipe]:
    wide, deep = shape.features > _WIDE, (64, 32)
    recipes = {
        "sphered": network_recipe("sphered", shape),
        "selected": network_recipe("selected", shape),
        "trees": replace(forest_recipe("scaled", shape), prior=2.0),
        "boosted": replace(boosting_recipe("selected" if wide else "scaled", shape), prior=2.0),
    }
    if wide:
        recipes["components"] = network_recipe("components", shape, deep)
        recipes["linear"] = ridge_recipe("standard")
    else:
        recipes["standard"] = network_recipe("standard", shape, deep)
        recipes |= {label: network_recipe(label, shape) for label in ("ranks", "bins")}
    recipes |= {label: ridge_recipe(label) for label in ("laplace", "manhattan")}
    smooth = [stage("weight_decay", 0.001, 0.5)]
    return recipes | {"gaussian": Recipe("gaussian", tabular.gaussian, Ridge(0.03), smooth)}


def _for_long_tables(shape: Shape) -> dict[str, Recipe]:
    """Fewer ensembles, each with more to learn and less need of noise, and a shorter search."""
    wide, batch = shape.features > _WIDE, 128 if shape.rows < 40_000 else 256
    epochs = round(min(40, 12_000 * batch / shape.rows), 1)

    def networks(label: str, hidden: tuple[int, ...]) -> Recipe:
        learner = Networks(hidden, weight_decay=0.01, column_decay=0.005, learning_rate=0.02)
        learner = replace(learner, epochs=epochs, batch_size=batch)
        wary = {"noise": 0.15, "weight_decay": 0.1, "column_decay": 0.02, "epochs": epochs / 2}
        return Recipe(label, REPRESENTATIONS[label], learner, [[wary], *shape.links])

    tries, leaf = int(np.clip(shape.features / 3, 3, 24)), shape.rows // 700
    boosting = Trees(160, 6, tries, 2 * leaf, 0.2, 4.0)
    shapes: Stage = [
        {"trees": 120, "depth": 3, "learning_rate": 0.15},
        {"trees": 80, "depth": 10, "least_rows": 4 * leaf},
    ]
    source = "selected" if wide else "scaled"
    recipes = {
        "sphered": networks("sphered", (64,)),
        "selected": networks("selected", (96, 48)),
        "trees": Recipe("scaled", tabular.scaled, Trees(6, 32, 2 * tries, leaf)),
        "boosted": Recipe(
            source, REPRESENTATIONS[source], boosting, [shapes, *shape.links], prior=2
        ),
    }
    return recipes | (
        {"linear": ridge_recipe("standard")} if wide else {"bins": networks("bins", (48,))}
    )


def _for_signals(shape: Shape) -> dict[str, Recipe]:
    """Mostly ridge regressions, which need little search and cope with few rows."""
    networks = network_recipe("sonograms", replace(shape, outputs=2))
    networks = replace(networks, learner=replace(networks.learner, **_WARY), stages=())
    recipes = {
        "kernels": replace(_linear("kernels"), prior=16.0),
        "linear": _linear("trace"),
        "trace": _by_similarity("trace"),
        "similar_sonograms": _by_similarity("sonograms"),
        "sonograms": networks,
    }
    if shape.outputs == 1:
        boosting = Trees(100, 4, 16, 8, 0.12, 2.0)
        return recipes | {"boosted": Recipe("sonograms", signal.sonograms, boosting, prior=2.0)}
    forest = Recipe("intervals", signal.intervals, Trees(6, tries=32), prior=2.0)
    return recipes | {"intervals": forest}
