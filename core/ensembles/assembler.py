"""Lay trained ensembles out as a `Program`: a table of instructions, and the arrays they read.

Instructions pass their results on through scratch space, in which a row has these areas:

    | votes | blend | features, step after step | scores | spare |

*Votes* are those of the latest ensemble's members, and the *blend* is a committee's weighted sum of
votes. *Scores* are the outputs of all the restarts of all the members, before the link. *Spare* is
what a kernel may use while it runs one step. Each area starts on a cache line.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.core.arrays import LINE, Array, Ints, whole_lines
from demur.core.ensembles.program import Code, Program, Source
from demur.core.ensembles.steps import INSTRUCTION_LENGTH, Member, Packed, Step, end_to_end
from demur.core.errors import ModelFileError
from demur.core.kernels import program as op
from demur.core.kernels.votes import LINKS
from demur.core.tasks import Target

_MAX_SCRATCH = 1 << 22  # float32 values for a row; a tile of 64 rows then takes 1 GiB
_VOTES_START = 0


class _Features(NamedTuple):
    """Where some features lie in a row's scratch space."""

    start: int
    width: int
    # How many of the first features are the same as when the previous member was run. A step can
    # skip its work on these.
    unchanged: int = 0


_NO_FEATURES = _Features(0, 0)


class _Pool:
    """Collects the arrays of one type that a program's instructions read."""

    def __init__(self, dtype: type[np.generic], alignment: int = 1) -> None:
        """Start an empty pool, in which each instruction's arrays start at a multiple of this."""
        self._dtype = dtype
        self._alignment = alignment
        self._arrays: list[Array] = []
        self._size = 0

    def add(self, arrays: Sequence[Array]) -> int:
        """Append the arrays of one instruction, and return the position of their first value."""
        start = self._size
        size = sum(array.size for array in arrays)
        padding = -size % self._alignment
        self._arrays.extend(arrays)
        if padding:
            self._arrays.append(np.zeros(padding, self._dtype))
        self._size += size + padding
        return start

    def joined(self) -> Array:
        """Return all the values in one flat array."""
        return end_to_end(self._arrays, self._dtype)


class Assembler:
    """Builds the program of one stage. Each public method but `finish` appends instructions.

    For one ensemble, call `vote` and then `publish`. For a committee, call `vote` (or `recall`) and
    `blend` for each part, and then `publish` the blend.
    """

    def __init__(self, outputs: int, members: int) -> None:
        """Start a program for ensembles that all have so many outputs and members."""
        self._outputs = outputs
        self._members = members
        self._instructions: list[list[int]] = []
        self._floats = _Pool(np.float32, alignment=LINE)
        self._ints = _Pool(np.int32)
        self._doubles = _Pool(np.float64)
        self._sources: list[Source] = []

        votes_width = whole_lines(outputs * members)
        self._blend_start = votes_width
        self._features_start = 2 * votes_width
        self._blend_is_empty = True
        # The first step that was emitted last: its source's first column, and its digest.
        self._first_step_key: tuple[int, str] | None = None
        self._first_step_output = _NO_FEATURES

        # The most that any instruction so far needs.
        self._features_end = self._features_start
        self._most_chains = 0  # members x restarts
        self._most_spare = 0
        self._most_places = 0

    def vote(
        self,
        source: Source,
        steps: Sequence[Step],
        members: Sequence[Member],
        link: str,
        inverse_temperature: float,
    ) -> None:
        """Compute an ensemble's votes, from its source, its shared steps and its members.

        The members' scores are multiplied by `inverse_temperature`, and then pass through `link`.
        """
        first_column = self._first_column_of(source)
        shared = self._emit_shared_steps(steps, first_column)
        self._emit_members(members, shared, first_column)
        restarts = len(members[0].restarts)
        self._most_chains = max(self._most_chains, len(members) * restarts)
        factor = np.array([inverse_temperature], np.float32)
        numbers = (len(members), restarts, LINKS.index(link))
        self._emit(Packed(code=op.LINK, floats=(factor,), numbers=numbers))

    def keep(self, offset: int) -> None:
        """Copy the votes to `Batch.votes`, from the column `offset` on, for a later stage."""
        self._emit(Packed(code=op.KEEP, numbers=(self._members, offset)))

    def recall(self, offset: int) -> None:
        """Take the votes from `Batch.votes`, where an earlier stage kept them at `offset`."""
        self._emit(Packed(code=op.RECALL, numbers=(self._members, offset)))

    def blend(self, weight: float) -> None:
        """Add the votes, times `weight`, to the blend."""
        factor = np.array([weight], np.float32)
        packed = Packed(
            code=op.SHARE, floats=(factor,), numbers=(self._members, self._blend_is_empty)
        )
        blend = _Features(self._blend_start, 0)
        self._emit(packed, reads=blend, writes=blend)
        self._blend_is_empty = False

    def publish(self, rank: int, order: Ints, target: Target, blended: bool = False) -> None:
        """Write the mean and variance of the votes, or of the blend, as the answer at `rank`.

        `target` is the ensemble's, and says how to undo the scaling of values. `order` has, for
        each of the model's outputs, its position among the ensemble's.
        """
        packed = Packed(
            code=op.MOMENTS,
            ints=(np.argsort(order),),
            doubles=(np.array([target.mean, target.spread], np.float64),),
            numbers=(self._members, rank),
        )
        self._emit(packed, reads=_Features(self._blend_start if blended else _VOTES_START, 0))

    def finish(self) -> Program:
        """Return the program, or refuse a model that would need too much scratch space."""
        scores_start = self._features_end
        spare_start = scores_start + whole_lines(self._most_chains * self._outputs)
        # The link needs one spare value for each chain.
        scratch_per_row = spare_start + max(self._most_spare, self._most_chains)
        if scratch_per_row > _MAX_SCRATCH:
            raise ModelFileError("The model is too wide to run: use fewer members or features.")
        code = Code(
            instructions=np.array(self._instructions, np.int64).reshape(-1, INSTRUCTION_LENGTH),
            floats=self._floats.joined(),
            ints=self._ints.joined(),
            doubles=self._doubles.joined(),
            areas=np.array([spare_start, scores_start, _VOTES_START], np.int64),
            scratch_per_row=scratch_per_row,
            places=self._most_places,
        )
        return Program(code, self._sources)

    def _first_column_of(self, source: Source) -> int:
        """Return where a source's cells start among the program's, and add it if it is new."""
        column = 0
        for earlier in self._sources:
            if earlier.key == source.key:
                return column
            column += earlier.width
        self._sources.append(source)
        return column

    def _emit_shared_steps(self, steps: Sequence[Step], first_column: int) -> _Features:
        """Emit the steps that an ensemble's members share, and return where their output lies.

        Most parts of a committee begin with the same step. If the previous part did, its output is
        still in place, and the step is left out.
        """
        key = (first_column, steps[0].digest if steps else "")
        if key != self._first_step_key:
            no_input = _Features(self._features_start, 0)
            self._first_step_output = self._emit_chain(steps[:1], no_input, first_column)
            self._first_step_key = key
        return self._emit_chain(steps[1:], self._first_step_output, first_column)

    def _emit_members(
        self, members: Sequence[Member], shared: _Features, first_column: int
    ) -> None:
        """Emit the steps of each member and restart, and collect their outputs as the scores."""
        restarts = len(members[0].restarts)
        chains = len(members) * restarts
        previous_layout = None
        for member_index, member in enumerate(members):
            # A member that is laid out like the previous one finds in place whatever that one made
            # of the shared features, such as a copy or a transpose.
            layout = _layout(member, shared.width)
            can_reuse = layout == previous_layout and restarts == 1
            previous_layout = layout
            inputs = shared._replace(unchanged=shared.width) if can_reuse else shared

            features = self._emit_chain(member.steps, inputs, first_column)
            for restart, chain in enumerate(member.restarts):
                scores = self._emit_chain(chain, features, first_column, ends_member=True)
                place = restart * len(members) + member_index
                self._emit(
                    Packed(code=op.COLLECT, numbers=(chains, place)),
                    reads=_Features(scores.start, scores.width),
                    writes=_Features(scores.start, 0),
                )

    def _emit_chain(
        self,
        steps: Sequence[Step],
        features: _Features,
        first_column: int,
        ends_member: bool = False,
    ) -> _Features:
        """Emit steps that each write just past their input, and return where the last one writes.

        `features` is the input of the first step. `ends_member` says that no other step of the
        member follows this chain.
        """
        for step in steps:
            packed = step.pack(features.width)
            output = _Features(
                start=features.start + whole_lines(features.width),
                width=step.width(features.width),
                unchanged=features.unchanged if packed.appends else 0,
            )
            # What a step leaves in the spare space lasts only if no other step follows it.
            is_last = ends_member and step is steps[-1]
            if packed.spare and not is_last:
                features = features._replace(unchanged=0)
            self._emit(packed, reads=features, writes=output, first_column=first_column)
            self._features_end = max(self._features_end, output.start + whole_lines(output.width))
            features = output
        return features

    def _emit(
        self,
        packed: Packed,
        reads: _Features = _NO_FEATURES,
        writes: _Features = _NO_FEATURES,
        first_column: int = 0,
    ) -> None:
        """Append one instruction, put its arrays in the pools, and note the space that it needs."""
        instruction = [0] * INSTRUCTION_LENGTH
        instruction[op.CODE] = packed.code
        instruction[op.SOURCE] = reads.start
        instruction[op.INPUTS] = reads.width
        instruction[op.SAME] = reads.unchanged
        instruction[op.TARGET] = writes.start
        instruction[op.OUTPUTS] = writes.width
        instruction[op.BASE] = first_column
        instruction[op.FLOATS] = self._floats.add(packed.floats)
        instruction[op.INTS] = self._ints.add(packed.ints)
        instruction[op.DOUBLES] = self._doubles.add(packed.doubles)
        instruction[op.A : op.A + len(packed.numbers)] = map(int, packed.numbers)
        self._instructions.append(instruction)
        self._most_spare = max(self._most_spare, packed.spare)
        self._most_places = max(self._most_places, packed.places)


def _layout(member: Member, inputs: int) -> list[tuple[type, int]]:
    """Return the class and the output width of each step of a member, through its first restart."""
    layout: list[tuple[type, int]] = []
    width = inputs
    for step in (*member.steps, *member.restarts[0]):
        width = step.width(width)
        layout.append((type(step), width))
    return layout
