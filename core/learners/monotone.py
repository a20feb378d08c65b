"""What keeps a member monotonic: the signs of a network's weights, and the rounding of its scores.

`ensembles.directions` says what a direction is.
"""

from itertools import pairwise

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.ensembles.directions import output_directions
from demur.core.ensembles.steps import Step
from demur.core.ensembles.transforms import Ramps

# Hidden units take these in turn. A rising ReLU bends an effect upwards, and a falling one down.
_UNIT_DIRECTIONS = (1.0, -1.0)
# Between these two, a float32 is a multiple of 2 ** -17. The scores are rounded about the middle.
_GRID_START, _GRID_END = 64.0, 128.0


def weight_limits(sizes: Ints, features: Floats) -> Floats:
    """Return the least and the greatest value of each of a network's flat weights, as [2, weights].

    Within them the network is monotonic, if its inputs have the directions `features`.
    """
    hidden = [np.resize(_UNIT_DIRECTIONS, width) for width in sizes[1:-1]]
    layers = [features, *hidden, output_directions(int(sizes[-1]))]
    may_be_negative, may_be_positive = [], []
    for below, above in pairwise(layers):
        signs = np.outer(below, above)
        is_free = np.outer(below == 0, np.ones(len(above), np.bool_))
        if above is layers[-1]:  # the output layer's weights are stored transposed
            signs, is_free = signs.T, is_free.T
        biases = np.ones(len(above), np.bool_)
        may_be_negative += [(is_free | (signs < 0)).ravel(), biases]
        may_be_positive += [(is_free | (signs > 0)).ravel(), biases]
    least = np.where(np.concatenate(may_be_negative), -np.inf, 0)
    greatest = np.where(np.concatenate(may_be_positive), np.inf, 0)
    return np.array([least, greatest], np.float32)


def reflected_into(limits: Floats, weights: Floats) -> Floats:
    """Return first weights that keep their size, and take the sign that their limits allow."""
    is_allowed = (limits[0] <= weights) & (weights <= limits[1])
    return np.asarray(np.where(is_allowed, weights, -weights).clip(*limits))


def rounding_steps(outputs: int) -> tuple[Step, ...]:
    """Return steps that round the scores to about five decimals, and keep them within 32 of zero.

    A softmax or an exponential in float32 can fall by its last digit where its input barely rises.
    Rounded scores either stay as they are, or rise by far more than that.
    """
    every, ones = np.arange(outputs), np.ones(outputs)
    middle = (_GRID_START + _GRID_END) / 2 * ones
    start, end = _GRID_START * ones, _GRID_END * ones
    return (
        Ramps.of(every, scale=ones, shift=middle, low=start, high=end),
        Ramps.of(every, scale=ones, shift=-middle, low=start - middle, high=end - middle),
    )
