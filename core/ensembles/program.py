"""Lay trained ensembles out as a program that `kernels.program.run` executes in one call."""

import threading
from collections.abc import Sequence

import numpy as np

from demur.core.arrays import LINE, Array, Floats, Ints, aligned, whole_lines
from demur.core.data.kinds.free_text import Texts
from demur.core.data.rows import Rows, Translation
from demur.core.data.schema import Schema
from demur.core.ensembles.base import Batch, Stage
from demur.core.ensembles.steps import Member, Packed, Step, pool
from demur.core.ensembles.views import View
from demur.core.errors import ModelFileError
from demur.core.kernels import program as op
from demur.core.kernels.forests import TILE
from demur.core.tasks import Target

_MAX_SCRATCH = 1 << 22  # float32 values per row


class Source:
    """What an ensemble's steps read, made from the model's cells."""

    def __init__(self, schema: Schema, own: Schema, view: View | None) -> None:
        self._translate, self._view = Translation(schema, own), view
        self._schema, self._places = schema, schema.locate(own).tolist()
        self._shared = view is not None and not view.cost(len(own.names))
        self.width = len(own.names) if view is None else view.width(len(own.names))
        self.unchanged = self._translate.unchanged and view is None
        self.key = None if self.unchanged else (own.digest, view and view.digest)

    def read(self, rows: Rows) -> Floats:
        def text_of(column: int, which: Ints) -> Texts:
            return rows[which].values(self._schema, self._places[column])

        cells = self._translate(rows.cells)
        return cells if self._view is None else self._view.read(cells, text_of)

    def read_once(self, batch: Batch, which: Ints) -> Floats:
        """A later stage asks for some of the rows that an earlier one has read."""
        rows, seen = batch.read.get(self.key, (which[:0], batch.rows.cells))
        if len(rows) and np.array_equal(
            rows.take(at := rows.searchsorted(which), mode="clip"), which
        ):
            return np.asarray(seen[at])
        seen = self.read(batch.rows if len(which) == len(batch.rows) else batch.rows[which])
        if self._shared:
            batch.read[self.key] = which.copy(), seen
        return seen


class Assembler:
    """The scratch space holds the latest votes, then their blend, and then the steps' results."""

    def __init__(self, outputs: int, members: int) -> None:
        self._outputs, self._members = outputs, members
        self._blend = whole_lines(outputs * members)
        self._lines: list[list[int]] = []
        self._pools: tuple[list[Array], list[Array], list[Array]] = ([], [], [])
        self._sizes = [0, 0, 0]
        self._sources: dict[object, tuple[Source, int]] = {}  # with where each starts among them
        self._top, self._spare, self._places, self._networks = 2 * self._blend, 0, 0, 0
        self._begun = False
        self._first: tuple[object, tuple[int, int, int]] | None = None

    def vote(
        self,
        source: Source,
        steps: Sequence[Step],
        members: Sequence[Member],
        link: str,
        inverse_temperature: float,
    ) -> None:
        width = sum(earlier.width for earlier, _ in self._sources.values())
        base = self._sources.setdefault(source.key, (source, width))[1]
        key = (base, steps[0].digest if steps else "")
        if self._first is None or self._first[0] != key:  # most ensembles share their first step
            self._first = key, self._chain(steps[:1], 2 * self._blend, 0, base)
        shared, restarts = (
            self._chain(steps[1:], *self._first[1][:2], base),
            len(members[0].restarts),
        )
        networks = len(members) * restarts
        previous = None
        for b, member in enumerate(members):
            # Members that are laid out alike find what the last one made of the shared features.
            layout = _layout(member, shared[1])
            same, previous = shared[1] * (layout == previous and restarts == 1), layout
            own = self._chain(member.steps, *shared[:2], base, same)
            for t, chain in enumerate(member.restarts):
                at, width, _ = self._chain(chain, *own[:2], base, own[2], last=True)
                self._control(op.COLLECT, networks, t * len(members) + b, at=at, width=width)
        self._networks = max(self._networks, networks)
        self._control(
            op.LINK, len(members), restarts, op.LINKS.index(link), factor=inverse_temperature
        )

    def keep(self, place: int) -> None:
        self._control(op.KEEP, self._members, place)

    def recall(self, place: int) -> None:
        self._control(op.RECALL, self._members, place)

    def blend(self, weight: float) -> None:
        self._control(op.SHARE, self._members, not self._begun, at=self._blend, factor=weight)
        self._begun = True

    def publish(self, rank: int, order: Ints, target: Target, blended: bool = False) -> None:
        """The votes' mean and variance. `order` gives each of the model's outputs among theirs."""
        units = np.array([target.mean, target.spread], np.float64)
        packed = Packed(op.MOMENTS, (), [np.argsort(order)], [units], (self._members, rank))
        self._emit(packed, blended * self._blend, 0, 0, 0, 0, 0)

    def finish(self) -> "Program":
        spare = self._top + whole_lines(self._networks * self._outputs)
        per_row = spare + max(self._spare, self._networks)
        if per_row > _MAX_SCRATCH:
            raise ModelFileError("The model is too wide to run: use fewer members or features.")
        floats, ints, doubles = self._pools
        code = (
            np.array(self._lines, np.int64).reshape(-1, op.D + 1),
            pool(floats, np.float32),
            pool(ints, np.int32),
            pool(doubles, np.float64),
            np.array([spare, self._top, 0], np.int64),
        )
        sources = [source for source, _ in self._sources.values()]
        return Program(code, sources, per_row, self._places)

    def _emit(self, packed: Packed, *places: int) -> None:
        """`places` are SOURCE, TARGET, INPUTS, OUTPUTS, BASE and SAME."""
        line = [packed.code, *places, *self._sizes, *map(int, packed.numbers)]
        self._lines.append(line + [0] * (op.D + 1 - len(line)))
        for which, arrays in enumerate((packed.floats, packed.ints, packed.doubles)):
            size = sum(array.size for array in arrays)
            padding = -size % LINE if which == 0 else 0
            self._pools[which].extend([*arrays, np.zeros(padding, np.int32)])
            self._sizes[which] += size + padding
        self._spare = max(self._spare, packed.spare)
        self._places = max(self._places, packed.places)

    def _chain(
        self,
        steps: Sequence[Step],
        at: int,
        width: int,
        base: int,
        same: int = 0,
        last: bool = False,
    ) -> tuple[int, int, int]:
        """Each step writes just past its input. Returns the result's place, width and SAME."""
        for step in steps:
            target, outputs, packed = at + whole_lines(width), step.width(width), step.pack(width)
            # What a step leaves in the spare space lasts only if no other step follows it.
            lasts = not packed.spare or (last and step is steps[-1])
            self._emit(packed, at, target, width, outputs, base, same * lasts)
            at, width, same = target, outputs, same * packed.appends
            self._top = max(self._top, at + whole_lines(width))
        return at, width, same

    def _control(
        self, code: int, *numbers: int, at: int = 0, width: int = 0, factor: float | None = None
    ) -> None:
        floats = [] if factor is None else [np.array([factor], np.float32)]
        self._emit(Packed(code, floats, numbers=numbers), at, at, width, 0, 0, 0)


class Program(Stage):
    def __init__(
        self, code: tuple[Array, ...], sources: list[Source], per_row: int, places: int
    ) -> None:
        self._code, self._sources, self._per_row, self._places = code, sources, per_row, places
        self._direct = all(source.unchanged for source in sources)
        self._local = threading.local()

    def score(self, batch: Batch, which: Ints) -> None:
        if self._direct:
            cells = batch.rows.cells
            cells = cells if len(which) == len(cells) else cells[which]
        else:
            parts = [source.read_once(batch, which) for source in self._sources]
            cells = np.ascontiguousarray(np.hstack(parts), np.float64)
        try:
            space = self._local.space
        except AttributeError:
            space = (
                aligned(self._per_row * TILE),
                np.empty(self._places, np.int32),
                np.empty(3 * TILE),
            )
            self._local.space = space
        op.run(*self._code, *space, cells, which, batch.votes, batch.means, batch.variance)  # type: ignore[call-arg]


def _layout(member: Member, width: int) -> list[tuple[type, int]]:
    """Its steps' kinds and widths."""
    layout = []
    for step in (*member.steps, *member.restarts[0]):
        layout.append((type(step), width := step.width(width)))
    return layout
