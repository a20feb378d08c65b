"""Run a trained ensemble, or a committee with all its parts, in one call.

A program is a table of instructions over three pools of numbers. Rows pass through it a tile at a
time, so that each member's weights are fetched once per tile and its activity stays in cache.
"""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels import forests, steps
from demur.core.kernels.decision import lone_spread, variance_of
from demur.core.kernels.forests import EXITS, FEW_ROWS, TILE
from demur.core.kernels.jit import exact, exp, kernel, matrix, vector
from demur.core.kernels.network import LOGISTIC, activate, forward
from demur.core.kernels.products import matmul
from demur.core.kernels.recurrent import unroll

DESIGN, ENCODINGS, SOFT_CLIP, CURVES, RAMPS, AFFINE, SIMILARITIES, NETWORK, FOREST = range(9)
RECURRENT, EXPONENTIAL, COLLECT, LINK, SHARE, KEEP, RECALL, MOMENTS = range(9, 17)

# How scores become probabilities, or stay values.
IDENTITY, SOFTMAX, PROPORTION, PAIRED_LOGISTIC = range(4)
LINKS = ("identity", "softmax", "proportion", "logistic")

# An instruction's fields. SOURCE and TARGET are offsets into the scratch space, per row. SAME
# counts the input's first features that are as they were when this step last ran for a member.
CODE, SOURCE, TARGET, INPUTS, OUTPUTS, BASE, SAME, FLOATS, INTS, DOUBLES, A, B, C, D = range(14)


class Pools(NamedTuple):
    floats: Floats
    ints: Ints
    doubles: Floats


@kernel
def _forest(
    op: Ints, floats: Floats, ints: Ints, x: Floats, spare: Floats, places: Ints, out: Floats
) -> None:
    f, i, nodes, trees, outputs = op[FLOATS], op[INTS], op[A], op[B], op[OUTPUTS]
    after = i + 3 * nodes + trees
    least, count, tested, exits = ints[after], ints[after + 1], ints[after + 2], ints[after + 3]
    columns = matrix(spare, outputs * TILE, x.shape[1], TILE)
    if len(x) > FEW_ROWS:  # also before a walk, since the next member may count on it
        forests.transpose(x, op[SAME], columns)
    if len(x) <= FEW_ROWS or len(x) < least:
        links, roots = matrix(ints, i, 3, nodes), vector(ints, i + 3 * nodes, trees)
        leaves = matrix(floats, f + nodes, op[C], outputs)
        forests.walk(x, links, vector(floats, f, nodes), leaves, roots, op[D], places, out)
        return
    chunks, tests = (
        matrix(ints, after + 4, count, 4),
        matrix(ints, after + 4 + 4 * count, tested, 3),
    )
    onward = vector(ints, after + 4 + 4 * count + 3 * tested, exits + EXITS)
    values = matrix(floats, f + nodes + op[C] * outputs, outputs, exits + EXITS)
    forests.scan(
        columns, chunks, tests, onward, values, places, matrix(spare, 0, outputs, TILE), out
    )


@kernel
def apply_step(
    op: Ints, pools: Pools, cells: Floats, x: Floats, spare: Floats, places: Ints, out: Floats
) -> None:
    """Each step's class in `demur.core.ensembles` says how it packs its arrays and A to D."""
    floats, ints, doubles = pools
    code, inputs, outputs = op[CODE], op[INPUTS], op[OUTPUTS]
    f, i, a, b = op[FLOATS], op[INTS], op[A], op[B]
    if code == NETWORK:
        forward(x, vector(floats, f, op[C]), vector(ints, i, a), b, spare, out)
    elif code == RECURRENT:
        unroll(x, vector(floats, f, op[C]), vector(ints, i, a), b, spare, out)
    elif code == FOREST:
        _forest(op, floats, ints, x, spare, places, out)
    elif code == DESIGN:
        source, mode = vector(ints, i, outputs), vector(ints, i + outputs, outputs)
        centre = vector(doubles, op[DOUBLES], outputs)
        scale = vector(doubles, op[DOUBLES] + outputs, outputs)
        steps.design(cells, op[BASE], source, mode, centre, scale, out)
    elif code == ENCODINGS:
        added = outputs - inputs
        source, starts = vector(ints, i, added), vector(ints, i + added, added + 1)
        steps.encodings(x, op[SAME], cells, op[BASE], source, starts, vector(floats, f, a), out)
    elif code == SOFT_CLIP:
        steps.soft_clip(x, out)
    elif code == EXPONENTIAL:
        steps.exponential(x, floats[f], floats[f + 1], out)
    elif code == CURVES:
        knots, values = matrix(floats, f, inputs, a), matrix(floats, f + inputs * a, inputs, a)
        steps.curves(x, knots, values, spare, out)
    elif code == RAMPS:
        steps.ramps(x, vector(ints, i, outputs), a == 1, matrix(floats, f, 4, outputs), out)
    else:
        bias = vector(floats, f + inputs * outputs, outputs)
        matmul(x, matrix(floats, f, inputs, outputs), bias, out, -np.inf)
        if code == SIMILARITIES:
            steps.similarities(x, floats[f + (inputs + 1) * outputs], a == 1, out)


@kernel
def apply_link(scores: Floats, link: int, inverse_temperature: np.float32, spare: Floats) -> None:
    """In place on [outputs, cases]."""
    outputs, cases = scores.shape
    flat = vector(scores, 0, scores.size)
    for i in range(len(flat)):
        flat[i] *= inverse_temperature
    if link == IDENTITY:
        return
    if link == PAIRED_LOGISTIC:
        activate(flat, LOGISTIC)
    elif link == SOFTMAX:
        for i in range(cases):
            spare[i] = scores[0, i]
        for k in range(1, outputs):
            for i in range(cases):
                spare[i] = max(spare[i], scores[k, i])
        for k in range(outputs):
            for i in range(cases):
                scores[k, i] = exp(scores[k, i] - spare[i])
    if link == PAIRED_LOGISTIC and outputs == 2:
        # The paper's prediction value is O1 - O2; this makes it the probabilities' difference.
        for i in range(cases):
            scores[0, i] = np.float32(0.5) * (np.float32(1) + scores[0, i] - scores[1, i])
            scores[1, i] = np.float32(1) - scores[0, i]
        return
    for i in range(cases):
        spare[i] = 0
    for k in range(outputs):
        for i in range(cases):
            scores[k, i] = max(scores[k, i], np.float32(1e-18))
            spare[i] += scores[k, i]
    for k in range(outputs):
        for i in range(cases):
            scores[k, i] /= spare[i]


@kernel
def _moments(
    votes: Floats,
    members: int,
    which: Ints,
    rank: int,
    places: Ints,
    sums: Floats,
    means: Floats,
    variance: Floats,
) -> None:
    """Eq. 9 and 11 over `votes` [outputs, members x rows]. A single output is a regression."""
    outputs, rows = len(votes), len(which)
    total, squares, spread = (
        vector(sums, 0, rows),
        vector(sums, TILE, rows),
        vector(sums, 2 * TILE, rows),
    )
    for i in range(rows):
        spread[i] = 0
    for k in range(outputs):
        first = vector(votes, k * members * rows, rows)
        for i in range(rows):
            total[i] = squares[i] = 0
        for member in range(members):
            own = vector(votes, (k * members + member) * rows, rows)
            for i in range(rows):
                offset = np.float64(own[i]) - np.float64(first[i])
                total[i] += offset
                squares[i] += offset * offset
        for i in range(rows):
            means[which[i], rank, places[k]] = mean = first[i] + total[i] / members
            if members > 1:
                spread[i] += max(squares[i] - total[i] * total[i] / members, 0.0) / (members - 1)
            else:
                spread[i] += lone_spread(mean, outputs)
    for i in range(rows):
        variance[which[i], rank] = variance_of(spread[i], outputs)


@exact
def _in_units(which: Ints, rank: int, units: Floats, means: Floats, variance: Floats) -> None:
    """Regressions are trained on standardised values."""
    for row in which:
        means[row, rank, 0] = means[row, rank, 0] * units[1] + units[0]
        variance[row, rank] *= units[1] * units[1]


@kernel
def _exchange(votes: Floats, which: Ints, place: int, keep: bool, kept: Floats) -> None:
    """Between `votes` [outputs x members, rows] and a stretch of each row of `kept`."""
    for i in range(len(which)):
        own = vector(kept, which[i] * kept.shape[1] + place, len(votes))
        for j in range(len(own) if keep else 0):
            own[j] = votes[j, i]
        for j in range(0 if keep else len(own)):
            votes[j, i] = own[j]


@kernel
def _add(part: Floats, weight: np.float32, fresh: bool, total: Floats) -> None:
    for i in range(len(part)):
        total[i] = weight * part[i] if fresh else total[i] + weight * part[i]


@kernel
def _average_restarts(scores: Floats, restarts: int, votes: Floats) -> None:
    """[outputs, restarts x cases] to [outputs, cases]."""
    outputs, cases = votes.shape
    for k in range(outputs):
        for restart in range(restarts):
            part = vector(scores, (k * restarts + restart) * cases, cases)
            _add(part, np.float32(1 / restarts), restart == 0, vector(votes, k * cases, cases))


@kernel
def run(
    program: Ints,
    floats: Floats,
    ints: Ints,
    doubles: Floats,
    areas: Ints,
    scratch: Floats,
    places: Ints,
    sums: Floats,
    cells: Floats,
    which: Ints,
    kept: Floats,
    means: Floats,
    variance: Floats,
) -> None:
    """Fill the rows `which` of means [rows, ensembles, outputs] and variance [rows, ensembles].

    `areas` holds the per-row offsets in `scratch` of: spare space, scores, votes. The spare space
    comes last, and has room for a whole tile. `sums` is scratch space too: three float64 values
    for each row of a tile.
    """
    pools, outputs = Pools(floats, ints, doubles), means.shape[2]
    for first in range(0, len(cells), TILE):
        rows = min(TILE, len(cells) - first)
        tile = matrix(cells, first * cells.shape[1], rows, cells.shape[1])
        own = vector(which, first, rows)
        spare = vector(scratch, areas[0] * rows, len(scratch) - areas[0] * rows)
        for line in range(len(program)):
            op = vector(program, line * program.shape[1], program.shape[1])
            x = matrix(scratch, op[SOURCE] * rows, rows, op[INPUTS])
            code, members = op[CODE], op[A]
            cases = members * rows
            if code < COLLECT:
                out = matrix(scratch, op[TARGET] * rows, rows, op[OUTPUTS])
                apply_step(op, pools, tile, x, spare, places, out)
            elif code == COLLECT:  # A: networks in the ensemble; B: this one's place among them
                scores = matrix(scratch, areas[1] * rows + op[B] * rows, outputs, cases)
                for k in range(outputs):
                    for i in range(rows):
                        scores[k, i] = x[i, k]
            elif code == LINK:  # A: members; B: restarts; C: link
                scores = matrix(scratch, areas[1] * rows, outputs, cases * op[B])
                apply_link(scores, op[C], floats[op[FLOATS]], spare)
                _average_restarts(scores, op[B], matrix(scratch, areas[2] * rows, outputs, cases))
            elif code == SHARE:  # A: members; B: whether this part is the first
                votes = vector(scratch, areas[2] * rows, outputs * cases)
                blend = vector(scratch, op[TARGET] * rows, outputs * cases)
                _add(votes, floats[op[FLOATS]], op[B] == 1, blend)
            elif code < MOMENTS:  # A: members; B: the place in `kept`
                votes = matrix(scratch, areas[2] * rows, outputs * members, rows)
                _exchange(votes, own, op[B], code == KEEP, kept)
            else:  # A: members; B: the rank
                votes = matrix(scratch, op[SOURCE] * rows, outputs, cases)
                _moments(
                    votes,
                    members,
                    own,
                    op[B],
                    vector(ints, op[INTS], outputs),
                    sums,
                    means,
                    variance,
                )
                if outputs == 1:
                    _in_units(own, op[B], vector(doubles, op[DOUBLES], 2), means, variance)


@kernel
def run_step(
    op: Ints, pools: Pools, cells: Floats, x: Floats, spare: Floats, places: Ints, out: Floats
) -> None:
    """One step over any number of rows, for training."""
    for first in range(0, len(out), TILE):
        rows = min(TILE, len(out) - first)
        tile = matrix(cells, first * cells.shape[1], rows, cells.shape[1])
        source = matrix(x, first * x.shape[1], rows, x.shape[1])
        target = matrix(out, first * out.shape[1], rows, out.shape[1])
        apply_step(op, pools, tile, source, spare, places, target)
