"""Free text as hashed terms, and a linear model on features that are so sparse."""

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.kernels.jit import HASH_MULTIPLIER, draw, kernel, summing, vector

# The kinds of term.
WHOLE = 0  # the whole text
WORD = 1
PAIR = 2  # two words in a row
LETTERS = 3  # a run of letters within a word, or a punctuation mark

HASH_BITS = 18  # a term's lowest bits; stored vocabularies depend on their number
TERM_BITS = HASH_BITS + 2  # the kind stands above the hash
SHORTEST_RUN = 2  # letters; a single one says too little
LONGEST_RUN = 5  # letters; a longer run says little that the word does not
# A character gives at most a word, a pair, and two runs of each length. A text gives one more term.
TERMS_PER_CHARACTER = 2 + 2 * (LONGEST_RUN - SHORTEST_RUN + 1)

# Code points.
_SPACE = ord(" ")  # those below it are control characters
_DIGIT_0, _DIGIT_9 = ord("0"), ord("9")
_LETTER_A, _LETTER_Z = ord("a"), ord("z")
_ACCENTED_LETTERS = 0xC0  # from here on come other alphabets, with their marks
_PUNCTUATION = 0x2000  # from here on come dashes, quotation marks and symbols
_IDEOGRAPHS = 0x2E80  # from here on, scripts mostly part no words, so each sign counts as one

# These are mixed into the hash so far, so that the order of the words matters.
_PAIR_SALT = 1
_WHOLE_SALT = 2

_CONSTANT_FEATURE = np.float32(0.5)  # every row has it, and so the model has a bias


@kernel
def _mix(running_hash: np.uint64, value: int) -> np.uint64:
    """Return a 64-bit hash that is extended by one more value."""
    mixed = (running_hash ^ np.uint64(value)) * np.uint64(HASH_MULTIPLIER)
    return mixed ^ (mixed >> np.uint64(32))


@kernel
def _pack_term(text: int, kind: int, full_hash: np.uint64) -> int:
    """Return one int64 with, from its high bits down, a text's position, a kind and a hash."""
    short_hash = np.int64(_mix(full_hash, kind) >> np.uint64(64 - HASH_BITS))
    return int((text << TERM_BITS) | (kind << HASH_BITS) | short_hash)


@kernel
def _is_letter(code_point: int) -> bool:
    """Say whether a character of case-folded text can be part of a word. Digits can."""
    if code_point < _ACCENTED_LETTERS:
        return _DIGIT_0 <= code_point <= _DIGIT_9 or _LETTER_A <= code_point <= _LETTER_Z
    return code_point < _PUNCTUATION


@kernel
def _add_letter_runs(word: Ints, text: int, out: Ints, count: int) -> int:
    """Write a term for each run of a word's letters, from `out[count]` on. Return the new count.

    The word is given a space at either end, so that prefixes and suffixes have terms of their own.
    """
    for first in range(-1, len(word)):
        run_hash = np.uint64(1)
        for last in range(first, min(first + LONGEST_RUN, len(word) + 1)):
            run_hash = _mix(run_hash, word[last] if 0 <= last < len(word) else _SPACE)
            if last - first + 1 >= SHORTEST_RUN:
                out[count] = _pack_term(text, LETTERS, run_hash)
                count += 1
    return count


@kernel
def hash_terms(code_points: Ints, ends: Ints, spelled: bool, out: Ints) -> int:
    """Fill `out` with the terms of some case-folded texts, and return their number.

    `code_points` has the texts end to end, and `ends` says where each stops. An entry of `out` has
    the text's position above its TERM_BITS lowest bits, which hold the kind and the hash. Runs of
    letters are added only if `spelled`. Any mark counts as a word by itself, and WHOLE and PAIR do
    not see how the words are spaced.
    """
    count = 0
    position = 0
    for text in range(len(ends)):
        whole_hash = np.uint64(0)
        previous_hash = np.uint64(0)  # stays 0 until the text has had a word
        while position < ends[text]:
            first = position
            is_word = _is_letter(code_points[first])
            position += 1
            if code_points[first] <= _SPACE:
                continue
            while is_word and position < ends[text] and _is_letter(code_points[position]):
                position += 1

            word_hash = np.uint64(1)
            for i in range(first, position):
                word_hash = _mix(word_hash, code_points[i])
            kind = WORD if is_word or code_points[first] >= _IDEOGRAPHS else LETTERS
            out[count] = _pack_term(text, kind, word_hash)
            count += 1
            if previous_hash:
                out[count] = _pack_term(text, PAIR, _mix(previous_hash, _PAIR_SALT) + word_hash)
                count += 1
            if is_word and spelled:
                word = vector(code_points, first, position - first)
                count = _add_letter_runs(word, text, out, count)
            whole_hash = _mix(whole_hash, _WHOLE_SALT) + word_hash
            previous_hash = word_hash
        if previous_hash:
            out[count] = _pack_term(text, WHOLE, whole_hash)
            count += 1
    return count


@summing
def descend_dual(
    row_starts: Ints,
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
    changes: Floats,
    curvatures: Floats,
    weights: Floats,
) -> None:
    """Fit many ridge regressions at once, or with `hinge` squared-hinge SVMs, on sparse rows.

    The method is dual coordinate descent: each turn takes one row, solves for its dual variable,
    and moves the weights along that row.

    - `row_starts`, `features` and `values` are the `indptr`, `indices` and `data` of a CSR matrix.
    - `targets` [rows, models] is what each model should predict, and `trains` [rows, models] says
      whether it may learn from the row.
    - `slack` [rows] is the penalty divided by the row's weight.
    - `gains` [features or 1, models] divides the penalty on each feature.
    - `order` lists the rows, and is shuffled by the generator's `state` in each of the `epochs`.
    - `duals` [rows, models] starts as zeros. `changes` and `curvatures` [models] are scratch space.
    - `weights` [features + 1, models] starts as zeros and gets the result, with the bias last.
    """
    models = len(changes)
    bias = vector(weights, weights.size - models, models)
    gains_stride = models if len(gains) > 1 else 0
    scores = changes  # a turn needs its scores only until it has found its changes
    for turn in range(epochs * len(order)):
        # One swap of a Fisher-Yates shuffle picks the row.
        position = turn % len(order)
        chosen = position + draw(state, len(order) - position)
        row = order[chosen]
        order[chosen], order[position] = order[position], row

        for k in range(models):
            scores[k] = bias[k]
            curvatures[k] = _CONSTANT_FEATURE * _CONSTANT_FEATURE + slack[row]
        for entry in range(row_starts[row], row_starts[row + 1]):
            feature_weights = vector(weights, features[entry] * models, models)
            value = values[entry]
            feature_gains = vector(gains, features[entry] * gains_stride, models)
            for k in range(models):
                scores[k] += value * feature_weights[k]
                curvatures[k] += value * value * feature_gains[k]

        for k in range(models):
            residual = targets[row, k] - scores[k] - slack[row] * duals[row, k]
            dual = duals[row, k] + residual / curvatures[k]
            if not trains[row, k] or (hinge and dual * targets[row, k] < 0):
                dual = np.float32(0)
            changes[k] = dual - duals[row, k]
            duals[row, k] = dual
            bias[k] += _CONSTANT_FEATURE * _CONSTANT_FEATURE * changes[k]

        for entry in range(row_starts[row], row_starts[row + 1]):
            feature_weights = vector(weights, features[entry] * models, models)
            value = values[entry]
            feature_gains = vector(gains, features[entry] * gains_stride, models)
            for k in range(models):
                feature_weights[k] += value * changes[k] * feature_gains[k]


@kernel
def add_scores(rows: Ints, features: Ints, values: Floats, weights: Floats, out: Floats) -> None:
    """Add a sparse matrix times `weights` [features, outputs] to `out` [rows, outputs].

    The matrix has `values` at (`rows`, `features`). Each row is summed in the order of its own
    entries, so its score does not depend on the other rows.
    """
    for entry in range(len(rows)):
        for k in range(out.shape[1]):
            out[rows[entry], k] += values[entry] * weights[features[entry], k]
