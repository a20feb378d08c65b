"""Texts as hashed terms, and a linear model on so sparse features."""

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.kernels.jit import draw, kernel, summing, vector

WHOLE, WORD, PAIR, LETTERS = range(4)  # a term's kind, which stands above its hash
HASH_BITS = 18
TERM_BITS = HASH_BITS + 2
SHORTEST, LONGEST = 2, 5  # runs of letters
TERMS_PER_CHARACTER = 2 + 2 * (LONGEST - SHORTEST + 1)  # at most, with one more for each text
_SPACE = 32
_IDEOGRAPHS = 0x2E80  # from here on, scripts mostly part no words, so each sign counts as one
_BIAS = np.float32(0.5)  # the constant feature


@kernel
def _mix(state: np.uint64, value: int) -> np.uint64:
    mixed = (state ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(32))


@kernel
def _term(text: int, kind: int, state: np.uint64) -> int:
    hashed = np.int64(_mix(state, kind) >> np.uint64(64 - HASH_BITS))
    return int((text << TERM_BITS) | (kind << HASH_BITS) | hashed)


@kernel
def _is_letter(point: int) -> bool:
    """Of case-folded text. Digits count, and so do other alphabets with their marks."""
    if point < 0xC0:
        return 48 <= point <= 57 or 97 <= point <= 122
    return point < 0x2000


@kernel
def _spell(word: Ints, text: int, out: Ints, count: int) -> int:
    """Every run of its letters, with a space at either end of the word."""
    for first in range(-1, len(word)):
        state = np.uint64(1)
        for at in range(first, min(first + LONGEST, len(word) + 1)):
            state = _mix(state, word[at] if 0 <= at < len(word) else _SPACE)
            if at - first + 1 >= SHORTEST:
                out[count], count = _term(text, LETTERS, state), count + 1
    return count


@kernel
def hash_terms(points: Ints, ends: Ints, spelled: bool, out: Ints) -> int:
    """`points` holds the texts end to end. Fills `out` with text, kind and hash; returns the count.

    A mark counts as a word by itself. WHOLE and PAIR do not see how words are spaced.
    """
    count = at = 0
    for text in range(len(ends)):
        whole = previous = np.uint64(0)
        while at < ends[text]:
            first, letters, at = at, _is_letter(points[at]), at + 1
            if points[first] <= _SPACE:
                continue
            while letters and at < ends[text] and _is_letter(points[at]):
                at += 1
            state = np.uint64(1)
            for place in range(first, at):
                state = _mix(state, points[place])
            kind = WORD if letters or points[first] >= _IDEOGRAPHS else LETTERS
            out[count], count = _term(text, kind, state), count + 1
            if previous:
                out[count], count = _term(text, PAIR, _mix(previous, 1) + state), count + 1
            if letters and spelled:
                count = _spell(vector(points, first, at - first), text, out, count)
            whole, previous = _mix(whole, 2) + state, state
        if previous:
            out[count], count = _term(text, WHOLE, whole), count + 1
    return count


@summing
def descend_dual(
    starts: Ints,
    features: Ints,
    values: Floats,
    targets: Floats,
    slack: Floats,
    trains: Flags,
    gains: Floats,
    hinge: bool,
    epochs: int,
    state: Array,
    order: Ints,
    duals: Floats,
    steps: Floats,
    lengths: Floats,
    weights: Floats,
) -> None:
    """Ridge regression, or with `hinge` a squared-hinge SVM, by dual coordinate descent.

    Many models are fitted at once, as the lanes of `targets`, `trains` and `duals` [rows, lanes]
    and of `weights` [features + 1, lanes], whose last row is the bias. The rows are in CSR form,
    and `slack` is the penalty over each one's weight. `gains` [features or 1, lanes] divides the
    penalty of each feature.
    """
    lanes, bias = len(steps), vector(weights, weights.size - len(steps), len(steps))
    stride = lanes * (len(gains) > 1)
    for turn in range(epochs * len(order)):
        place = turn % len(order)
        other = place + draw(state, len(order) - place)
        i = order[other]
        order[other], order[place] = order[place], i
        for k in range(lanes):
            steps[k], lengths[k] = bias[k], _BIAS * _BIAS + slack[i]
        for at in range(starts[i], starts[i + 1]):
            own, value = vector(weights, features[at] * lanes, lanes), values[at]
            gain = vector(gains, features[at] * stride, lanes)
            for k in range(lanes):
                steps[k] += value * own[k]
                lengths[k] += value * value * gain[k]
        for k in range(lanes):
            dual = duals[i, k] + (targets[i, k] - steps[k] - slack[i] * duals[i, k]) / lengths[k]
            if not trains[i, k] or (hinge and dual * targets[i, k] < 0):
                dual = np.float32(0)
            steps[k], duals[i, k] = dual - duals[i, k], dual
            bias[k] += _BIAS * _BIAS * steps[k]
        for at in range(starts[i], starts[i + 1]):
            own, value = vector(weights, features[at] * lanes, lanes), values[at]
            gain = vector(gains, features[at] * stride, lanes)
            for k in range(lanes):
                own[k] += value * steps[k] * gain[k]


@kernel
def add_scores(rows: Ints, features: Ints, values: Floats, weights: Floats, out: Floats) -> None:
    """A sparse matrix times `weights`, with each row summed in its own order."""
    for at in range(len(rows)):
        for k in range(out.shape[1]):
            out[rows[at], k] += values[at] * weights[features[at], k]
