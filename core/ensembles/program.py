"""Lay trained ensembles out as the one program that `kernels.program.run` executes."""

import threading
from collections.abc import Mapping, Sequence

import numpy as np

from demur.core.arrays import LINE, Array, Floats, aligned, whole_lines
from demur.core.data.rows import Translation
from demur.core.data.schema import Schema
from demur.core.ensembles.kinds import Committee, Trained
from demur.core.ensembles.steps import Packed, Step, pool
from demur.core.errors import ModelFileError
from demur.core.kernels import program as op

_MAX_SCRATCH = 1 << 22  # float32 values per row


class Source:
    """What an ensemble's steps read, made from the model's cells."""

    def __init__(self, schema: Schema, ensemble: Trained) -> None:
        self.view, self.width = ensemble.view, ensemble.columns
        self._translate = Translation(schema, ensemble.schema)
        self.unchanged = self._translate.unchanged and self.view is None

    def read(self, cells: Floats) -> Floats:
        cells = self._translate(cells)
        return cells if self.view is None else self.view.apply(cells)


class _Assembler:
    def __init__(self) -> None:
        self.lines: list[list[int]] = []
        self.pools: tuple[list[Array], list[Array], list[Array]] = ([], [], [])
        self.sizes = [0, 0, 0]
        self.top = self.spare = self.places = 0

    def emit(self, packed: Packed, *places: int) -> None:
        """`places` are SOURCE, TARGET, INPUTS, OUTPUTS and BASE."""
        line = [packed.code, *places, *self.sizes, *map(int, packed.numbers)]
        self.lines.append(line + [0] * (op.D + 1 - len(line)))
        for which, arrays in enumerate((packed.floats, packed.ints, packed.doubles)):
            size = sum(array.size for array in arrays)
            padding = -size % LINE if which == 0 else 0
            self.pools[which].extend([*arrays, np.zeros(padding, np.int32)])
            self.sizes[which] += size + padding
        self.spare = max(self.spare, packed.spare)
        self.places = max(self.places, packed.places)

    def chain(self, steps: Sequence[Step], at: int, width: int, base: int) -> tuple[int, int]:
        """Each step writes just past its input. Returns where the result is, and its width."""
        for step in steps:
            target, outputs = at + whole_lines(width), step.width(width)
            self.emit(step.pack(), at, target, width, outputs, base)
            at, width = target, outputs
            self.top = max(self.top, at + whole_lines(width))
        return at, width

    def control(
        self, code: int, *numbers: int, at: int = 0, width: int = 0, factor: float = 0
    ) -> None:
        floats = [np.array([factor], np.float32)] if code in (op.LINK, op.SHARE) else []
        self.emit(Packed(code, floats, numbers=numbers), at, at, width, 0, 0)


class Program:
    """Scores `slots` (a place in the result for each ensemble) on rows encoded by `schema`."""

    def __init__(
        self,
        schema: Schema,
        slots: Mapping[int, Trained | Committee],
        parts: Mapping[str, Trained],
    ) -> None:
        committees = {slot: e for slot, e in slots.items() if isinstance(e, Committee)}
        needed = {e.digest: e for e in slots.values() if isinstance(e, Trained)}
        needed |= {digest: parts[digest] for c in committees.values() for digest in c.weights}
        # In an order of their own, so that re-ranking cannot change how the blend is rounded.
        trained = sorted(needed.values(), key=lambda e: (_prefix(e), e.digest))
        outputs = max((e.target.outputs for e in trained), default=0)
        votes = whole_lines(outputs * max((len(e.members) for e in trained), default=0))
        blends = {slot: votes * (1 + i) for i, slot in enumerate(committees)}
        start = votes * (1 + len(blends))

        code, bases = _Assembler(), self._gather(schema, trained)
        previous, first, begun = None, (start, 0), set()
        for ensemble, base in zip(trained, bases, strict=True):
            if (base, _prefix(ensemble)) != previous:  # most ensembles share their first step
                first = code.chain(ensemble.steps[:1], start, 0, base)
            previous, members = (base, _prefix(ensemble)), len(ensemble.members)
            _assemble(code, ensemble, code.chain(ensemble.steps[1:], *first, base), base)
            for slot, other in slots.items():
                if other.digest == ensemble.digest:
                    code.control(op.MOMENTS, members, slot)
                elif isinstance(other, Committee) and ensemble.digest in other.weights:
                    weight = other.weights[ensemble.digest]
                    code.control(
                        op.SHARE, members, slot not in begun, at=blends[slot], factor=weight
                    )
                    begun.add(slot)
        for slot, committee in committees.items():
            members = len(parts[next(iter(committee.weights))].members)
            code.control(op.MOMENTS, members, slot, at=blends[slot])
        self._finish(code, max((_networks(e) for e in trained), default=0), outputs)

    def _gather(self, schema: Schema, trained: list[Trained]) -> list[int]:
        """Find the distinct sources, and where each ensemble's starts among them."""
        self._sources: list[Source] = []
        starts: dict[object, int] = {}
        bases = []
        for ensemble in trained:
            source = Source(schema, ensemble)
            view = ensemble.view and ensemble.view.digest
            key = None if source.unchanged else (ensemble.schema.digest, view)
            if key not in starts:
                starts[key] = sum(earlier.width for earlier in self._sources)
                self._sources.append(source)
            bases.append(starts[key])
        self._direct = all(source.unchanged for source in self._sources)
        return bases

    def _finish(self, code: _Assembler, networks: int, outputs: int) -> None:
        scores = code.top + whole_lines(max(code.spare, networks))
        self._per_row = scores + networks * outputs
        if self._per_row > _MAX_SCRATCH:
            raise ModelFileError("The model is too wide to run: use fewer members or features.")
        floats, ints, doubles = code.pools
        self._code = (
            np.array(code.lines, np.int64).reshape(-1, op.D + 1),
            pool(floats, np.float32),
            pool(ints, np.int32),
            pool(doubles, np.float64),
            np.array([code.top, scores, 0], np.int64),
        )
        self._places, self._local = code.places, threading.local()

    def run(self, cells: Floats, means: Floats, variance: Floats) -> None:
        if not self._direct:
            parts = [source.read(cells) for source in self._sources]
            cells = np.ascontiguousarray(np.hstack(parts), np.float64)
        try:
            scratch, places = self._local.space
        except AttributeError:
            scratch, places = aligned(self._per_row * op.TILE), np.empty(self._places, np.int32)
            self._local.space = scratch, places
        op.run(*self._code, scratch, places, cells, means, variance)


def _prefix(ensemble: Trained) -> str:
    return ensemble.steps[0].digest if ensemble.steps else ""


def _networks(ensemble: Trained) -> int:
    return len(ensemble.members) * len(ensemble.members[0].restarts)


def _assemble(code: _Assembler, ensemble: Trained, shared: tuple[int, int], base: int) -> None:
    """Leaves the members' votes at the start of the scratch space."""
    members, restarts = len(ensemble.members), len(ensemble.members[0].restarts)
    for b, member in enumerate(ensemble.members):
        own = code.chain(member.steps, *shared, base)
        for t, steps in enumerate(member.restarts):
            at, width = code.chain(steps, *own, base)
            code.control(op.COLLECT, members * restarts, t * members + b, at=at, width=width)
    link = op.LINKS.index(ensemble.link)
    code.control(op.LINK, members, restarts, link, factor=ensemble.sharpness)
