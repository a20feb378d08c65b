"""Run a trained ensemble, or a committee with all its parts, in one call.

A program is a table of instructions over three pools of numbers, which `core.ensembles` assembles.
Rows pass through it a tile at a time, so that each member's weights are fetched once per tile and
its activity stays in cache. Results lie in one flat scratch array. An offset into it is given per
row, and so is multiplied by the number of rows in the tile.
"""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels import forests, steps
from demur.core.kernels.chunk_scan import TEST_FIELDS
from demur.core.kernels.forests import CHUNK_FIELDS, EXITS, FEW_ROWS, TILE
from demur.core.kernels.jit import kernel, matrix, vector
from demur.core.kernels.network import forward
from demur.core.kernels.products import matmul
from demur.core.kernels.recurrent import unroll
from demur.core.kernels.votes import (
    add_weighted,
    apply_link,
    average_restarts,
    mean_and_variance,
    save_or_restore,
    to_target_units,
)

# The codes of the instructions that apply a step. Each has a `Step` class of the same name.
DESIGN, ENCODINGS, SOFT_CLIP, CURVES, RAMPS, AFFINE, SIMILARITIES, NETWORK, FOREST = range(9)
RECURRENT, EXPONENTIAL = range(9, 11)

# The codes of the instructions that handle votes. They must stay above those of the steps.
COLLECT = 11  # file the scores of one of the members' restarts among those of the others
LINK = 12  # turn all those scores into the members' votes
SHARE = 13  # add the votes, with a weight, to a committee's blend
KEEP = 14  # save the votes for a later stage
RECALL = 15  # restore the votes that an earlier stage saved
MOMENTS = 16  # write out the mean and variance of the votes, or of the blend

# The fields of an instruction.
CODE = 0
SOURCE = 1  # the offset of its input in the scratch space
TARGET = 2  # the offset of its output there
INPUTS = 3  # the width of its input
OUTPUTS = 4  # the width of its output
BASE = 5  # where the ensemble's own columns start among the cells
SAME = 6  # how many leading inputs are as they were when this step ran for the member before
FLOATS, INTS, DOUBLES = range(7, 10)  # where its arrays start in each pool
A, B, C, D = range(10, 14)  # four numbers, whose meaning depends on the code

# The entries of `areas`, which are offsets into the scratch space.
_SPARE_AREA, _SCORES_AREA, _VOTES_AREA = range(3)


class Pools(NamedTuple):
    """The arrays of all instructions, flattened and laid end to end by their type."""

    floats: Floats  # float32
    ints: Ints  # int32
    doubles: Floats  # float64


@kernel
def _apply_forest(
    op: Ints, floats: Floats, ints: Ints, x: Floats, spare: Floats, spare_ints: Ints, out: Floats
) -> None:
    """Run a FOREST instruction, by walking the trees for few rows and by scanning them for many.

    Its floats are the thresholds, the leaves and the exits' values. Its ints are the links, the
    roots, a header of four counts, the chunks, the tests, and the exits' next chunks.
    """
    nodes, trees, leaf_count, depth = op[A], op[B], op[C], op[D]
    outputs = op[OUTPUTS]
    leaves_start = op[FLOATS] + nodes
    roots_start = op[INTS] + 3 * nodes
    header = roots_start + trees
    least_rows_to_scan = ints[header]
    chunk_count, test_count, exit_count = ints[header + 1], ints[header + 2], ints[header + 3]

    columns = matrix(spare, outputs * TILE, x.shape[1], TILE)
    if len(x) > FEW_ROWS:  # also before a walk, since the next member may count on it
        forests.transpose(x, op[SAME], columns)
    if len(x) <= FEW_ROWS or len(x) < least_rows_to_scan:
        links = matrix(ints, op[INTS], 3, nodes)
        roots = vector(ints, roots_start, trees)
        threshold = vector(floats, op[FLOATS], nodes)
        leaves = matrix(floats, leaves_start, leaf_count, outputs)
        forests.walk(x, links, threshold, leaves, roots, depth, spare_ints, out)
        return

    chunks_start = header + 4
    tests_start = chunks_start + CHUNK_FIELDS * chunk_count
    chunks = matrix(ints, chunks_start, chunk_count, CHUNK_FIELDS)
    tests = matrix(ints, tests_start, test_count, TEST_FIELDS)
    next_chunks = vector(ints, tests_start + TEST_FIELDS * test_count, exit_count + EXITS)
    values = matrix(floats, leaves_start + leaf_count * outputs, outputs, exit_count + EXITS)
    sums = matrix(spare, 0, outputs, TILE)
    forests.scan(columns, chunks, tests, next_chunks, values, spare_ints, sums, out)


@kernel
def apply_step(
    op: Ints, pools: Pools, cells: Floats, x: Floats, spare: Floats, spare_ints: Ints, out: Floats
) -> None:
    """Run the instruction `op` of a step, from `x` [rows, inputs] to `out` [rows, outputs].

    There are at most TILE rows. Each branch unpacks what the `pack` method of that step's class
    laid out. `cells` has the same rows' cells, and `spare` and `spare_ints` are scratch space.
    """
    floats, ints, doubles = pools
    code, inputs, outputs = op[CODE], op[INPUTS], op[OUTPUTS]
    floats_start, ints_start = op[FLOATS], op[INTS]
    if code == NETWORK:
        layers, activation, weight_count = op[A], op[B], op[C]
        weights = vector(floats, floats_start, weight_count)
        forward(x, weights, vector(ints, ints_start, layers), activation, spare, out)
    elif code == RECURRENT:
        layers, activation, weight_count = op[A], op[B], op[C]
        weights = vector(floats, floats_start, weight_count)
        unroll(x, weights, vector(ints, ints_start, layers), activation, spare, out)
    elif code == FOREST:
        _apply_forest(op, floats, ints, x, spare, spare_ints, out)
    elif code == DESIGN:
        source = vector(ints, ints_start, outputs)
        mode = vector(ints, ints_start + outputs, outputs)
        centre = vector(doubles, op[DOUBLES], outputs)
        scale = vector(doubles, op[DOUBLES] + outputs, outputs)
        steps.design(cells, op[BASE], source, mode, centre, scale, out)
    elif code == ENCODINGS:
        added = outputs - inputs
        source = vector(ints, ints_start, added)
        starts = vector(ints, ints_start + added, added + 1)
        table = vector(floats, floats_start, op[A])
        steps.encodings(x, op[SAME], cells, op[BASE], source, starts, table, out)
    elif code == SOFT_CLIP:
        steps.soft_clip(x, out)
    elif code == EXPONENTIAL:
        factor, cap = floats[floats_start], floats[floats_start + 1]
        steps.exponential(x, factor, cap, out)
    elif code == CURVES:
        knot_count = op[A]
        knots = matrix(floats, floats_start, inputs, knot_count)
        values = matrix(floats, floats_start + inputs * knot_count, inputs, knot_count)
        steps.curves(x, knots, values, spare, out)
    elif code == RAMPS:
        in_order = op[A] == 1
        shape = matrix(floats, floats_start, 4, outputs)
        steps.ramps(x, vector(ints, ints_start, outputs), in_order, shape, out)
    else:  # AFFINE, or SIMILARITIES, which begin with such a product
        bias = vector(floats, floats_start + inputs * outputs, outputs)
        matmul(x, matrix(floats, floats_start, inputs, outputs), bias, out, -np.inf)
        if code == SIMILARITIES:
            gamma = floats[floats_start + (inputs + 1) * outputs]
            laplace = op[A] == 1
            steps.similarities(x, gamma, laplace, out)


@kernel
def run(
    program: Ints,
    floats: Floats,
    ints: Ints,
    doubles: Floats,
    areas: Ints,
    scratch: Floats,
    spare_ints: Ints,
    sums: Floats,
    cells: Floats,
    batch_rows: Ints,
    saved_votes: Floats,
    means: Floats,
    variances: Floats,
) -> None:
    """Run `program` [instructions, fields] on some rows of a batch, and write out their answers.

    - `floats`, `ints` and `doubles` are the program's pools.
    - `areas` has the offsets in `scratch` of the spare space, the scores and the votes. The spare
      space comes last, and has room for a whole tile.
    - `spare_ints` and `sums`, which is float64 [3 x TILE], are scratch space too.
    - `cells` [rows, columns] has the rows to score, and `batch_rows` their positions in the batch.
    - `saved_votes` [batch, votes] carries votes from one stage to a later one.
    - `means` [batch, ensembles, outputs] and `variances` [batch, ensembles] get the answers.
    """
    pools = Pools(floats, ints, doubles)
    outputs = means.shape[2]
    for first in range(0, len(cells), TILE):
        rows = min(TILE, len(cells) - first)
        tile = matrix(cells, first * cells.shape[1], rows, cells.shape[1])
        tile_rows = vector(batch_rows, first, rows)
        spare_start = areas[_SPARE_AREA] * rows
        spare = vector(scratch, spare_start, len(scratch) - spare_start)
        scores_start = areas[_SCORES_AREA] * rows
        votes_start = areas[_VOTES_AREA] * rows
        for line in range(len(program)):
            op = vector(program, line * program.shape[1], program.shape[1])
            code = op[CODE]
            x = matrix(scratch, op[SOURCE] * rows, rows, op[INPUTS])
            members = op[A]  # for COLLECT, each restart of a member counts
            cases = members * rows
            if code < COLLECT:
                out = matrix(scratch, op[TARGET] * rows, rows, op[OUTPUTS])
                apply_step(op, pools, tile, x, spare, spare_ints, out)
            elif code == COLLECT:
                position = op[B]
                scores = matrix(scratch, scores_start + position * rows, outputs, cases)
                for k in range(outputs):
                    for i in range(rows):
                        scores[k, i] = x[i, k]
            elif code == LINK:
                restarts, link = op[B], op[C]
                inverse_temperature = floats[op[FLOATS]]
                scores = matrix(scratch, scores_start, outputs, cases * restarts)
                apply_link(scores, link, inverse_temperature, spare)
                average_restarts(scores, restarts, matrix(scratch, votes_start, outputs, cases))
            elif code == SHARE:
                weight = floats[op[FLOATS]]
                is_first_part = op[B] == 1
                flat_votes = vector(scratch, votes_start, outputs * cases)
                blend = vector(scratch, op[TARGET] * rows, outputs * cases)
                add_weighted(flat_votes, weight, is_first_part, blend)
            elif code < MOMENTS:  # KEEP or RECALL
                saved_start = op[B]
                votes = matrix(scratch, votes_start, outputs * members, rows)
                save_or_restore(votes, tile_rows, saved_start, code == KEEP, saved_votes)
            else:
                rank = op[B]
                votes = matrix(scratch, op[SOURCE] * rows, outputs, cases)
                positions = vector(ints, op[INTS], outputs)
                mean_and_variance(
                    votes, members, tile_rows, rank, positions, sums, means, variances
                )
                if outputs == 1:  # a value, which the members predict standardised
                    target_scale = vector(doubles, op[DOUBLES], 2)
                    to_target_units(tile_rows, rank, target_scale, means, variances)


@kernel
def run_step(
    op: Ints, pools: Pools, cells: Floats, x: Floats, spare: Floats, spare_ints: Ints, out: Floats
) -> None:
    """Run `apply_step` on any number of rows, a tile at a time, as training needs it."""
    for first in range(0, len(out), TILE):
        rows = min(TILE, len(out) - first)
        tile_cells = matrix(cells, first * cells.shape[1], rows, cells.shape[1])
        tile_x = matrix(x, first * x.shape[1], rows, x.shape[1])
        tile_out = matrix(out, first * out.shape[1], rows, out.shape[1])
        apply_step(op, pools, tile_cells, tile_x, spare, spare_ints, tile_out)
