"""Prove from its fitted arrays that an ensemble keeps to monotonic effects, for any row.

Let each constrained column move in the way that should raise the answer, and hold the others. A
value's *direction* is then 1 if it can only rise, -1 if it can only fall, 0 if it cannot change,
and NaN if that is not known. Directions are carried from the cells through each step to the scores.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from demur.core.arrays import Floats
from demur.core.ensembles.base import Ensemble, Parts
from demur.core.ensembles.predictors import Forest, Network
from demur.core.ensembles.steps import Step
from demur.core.ensembles.trained import Committee, Trained
from demur.core.ensembles.transforms import (
    Affine,
    Curves,
    Design,
    Encodings,
    Exponential,
    Ramps,
    SoftClip,
)
from demur.core.ensembles.views import View
from demur.core.kernels.steps import MISSING, NUMBER, UNTIL, WORD
from demur.core.kernels.trees import NEVER

UNKNOWN = np.nan


def keeps_directions(ensemble: Ensemble, columns: Floats, outputs: Floats, parts: Parts) -> bool:
    """Say whether an ensemble's answers are shown to have the directions `outputs`, or none.

    `columns` has the directions of the columns of its own schema. Links, means and a committee's
    weights all keep the directions of the scores. A foreign ensemble cannot be looked into.
    """
    if isinstance(ensemble, Committee):
        return all(
            keeps_directions(parts[digest], columns, outputs, parts)
            for digest in ensemble.part_digests
        )
    if not isinstance(ensemble, Trained):
        return False
    cells = _through_view(ensemble.view, columns)
    shared = _through_steps(ensemble.steps, cells, np.empty(0))
    for member in ensemble.members:
        features = _through_steps(member.steps, cells, shared)
        for chain in member.restarts:
            if not (_through_steps(chain, cells, features) * outputs >= 0).all():
                return False
    return True


def of_features(view: View | None, steps: Sequence[Step], columns: Floats) -> Floats:
    """Return the directions of the features that a view and some steps make of the columns."""
    return _through_steps(steps, _through_view(view, columns), np.empty(0))


def output_directions(outputs: int) -> Floats:
    """Return the direction of each answer: a value rises, as the second of two classes does."""
    return np.array([-1.0, 1.0])[-outputs:]


def _through_view(view: View | None, columns: Floats) -> Floats:
    """Return the directions of the cells that a view makes of columns with these directions."""
    if view is None:
        return columns
    width = view.width(len(columns))
    if view.appends_scores_of_text:
        return np.pad(columns, (0, width - len(columns)))
    return np.full(width, UNKNOWN if columns.any() else 0.0)


def _through_steps(steps: Sequence[Step], cells: Floats, inputs: Floats) -> Floats:
    """Return the directions of a chain's outputs, given those of the cells and of its inputs."""
    for step in steps:
        inputs = _through_step(step, cells, inputs)
    return inputs


def _through_step(step: Step, cells: Floats, inputs: Floats) -> Floats:
    """Return the directions of one step's outputs."""
    match step:
        case Design():
            return _through_design(step, cells)
        case Encodings():
            return np.append(inputs, np.where(cells[step.source] == 0, 0.0, UNKNOWN))
        case SoftClip() | Exponential():
            return inputs
        case Curves():
            rises = ((np.diff(step.knots) >= 0) & (np.diff(step.values) >= 0)).all(axis=1)
            return np.where(rises | (inputs == 0), inputs, UNKNOWN)
        case Ramps():
            return np.asarray(inputs[step.source] * np.sign(step.shape[0]))
        case Affine():
            return _through_weights(step.weights, inputs)
        case Network():
            return _through_network(step, inputs)
        case Forest():
            return _through_forest(step, inputs)
    return np.full(step.width(len(inputs)), UNKNOWN if inputs.any() else 0.0)


def _through_design(design: Design, cells: Floats) -> Floats:
    """Return the directions of the features. A number stays a number, so its flags stay too."""
    sources = cells[design.source]
    directions = np.where(sources == 0, 0.0, UNKNOWN)
    directions[np.isin(design.mode, (MISSING, WORD))] = 0
    is_scaled = np.isin(design.mode, (NUMBER, UNTIL))
    return np.where(is_scaled, sources * np.sign(design.scale), directions)


def _through_weights(weights: Floats, inputs: Floats) -> Floats:
    """Return the directions of sums of the inputs, by `weights` [inputs, outputs]."""
    terms = np.where(weights == 0, 0.0, np.sign(weights) * inputs[:, None])
    return _of_sums(terms)


def _of_sums(terms: Floats) -> Floats:
    """Return the direction of each sum, given the directions of its `terms` [terms, sums]."""
    may_rise, may_fall = (~(terms <= 0)).any(axis=0), (~(terms >= 0)).any(axis=0)
    return np.where(may_rise & may_fall, UNKNOWN, may_rise.astype(float) - may_fall)


def _through_network(network: Network, directions: Floats) -> Floats:
    """Return the directions of a network's scores. Every activation keeps its unit's direction."""
    start = 0
    for layer, (inputs, units) in enumerate(pairwise(network.sizes.tolist()), 2):
        flat = network.weights[start : start + inputs * units]
        is_output = layer == len(network.sizes)
        weights = flat.reshape(units, inputs).T if is_output else flat.reshape(inputs, units)
        directions = _through_weights(weights, directions)
        start += (inputs + 1) * units
    return directions


def _through_forest(forest: Forest, inputs: Floats) -> Floats:
    """Return the directions of a forest's sums.

    A split has a direction if all the leaves on one of its sides lie above all those on the other.
    """
    feature, child, leaf = forest.links
    splits = np.flatnonzero(forest.threshold < NEVER)
    left, right = child[splits], child[splits] + 1
    lowest, highest = forest.leaves[leaf], forest.leaves[leaf]  # [nodes, outputs]
    for _ in range(forest.depth):
        lowest[splits] = np.minimum(lowest[left], lowest[right])
        highest[splits] = np.maximum(highest[left], highest[right])
    may_rise, may_fall = highest[right] > lowest[left], lowest[right] < highest[left]
    steps = np.where(may_rise & may_fall, UNKNOWN, may_rise.astype(float) - may_fall)
    moves = inputs[feature[splits], None]
    return _of_sums(np.where((moves == 0) | (steps == 0), 0.0, moves * steps))
