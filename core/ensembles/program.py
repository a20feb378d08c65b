"""The stage of trained ensembles: it gathers their cells and runs their steps in one kernel call.

This code runs for every request. `assembler` makes the programs.
"""

import threading
from dataclasses import dataclass

import numpy as np

from demur.core.arrays import Floats, Ints, aligned
from demur.core.data.embeddings import Embed
from demur.core.data.kinds.free_text import Texts
from demur.core.data.rows import Rows, Translation
from demur.core.data.schema import Schema
from demur.core.ensembles.base import Batch, Stage
from demur.core.ensembles.embeddings import Embeddings
from demur.core.ensembles.views import View
from demur.core.kernels.chunk_scan import TILE
from demur.core.kernels.program import run
from demur.core.records import require

_SUMS_PER_ROW = 3  # the running sums from which the kernel makes a mean and a variance
_NOTHING_READ: tuple[Ints, Floats] = (np.empty(0, np.int64), np.empty((0, 0)))


class Source:
    """Turns a model's rows into the cells that the steps of one of its ensembles read.

    It picks the ensemble's columns, gives categories the ensemble's codes, and applies its view.

    Attributes
    ----------
    width : int
        The number of cells that it gives a row.
    unchanged : bool
        Whether those are simply the model's cells.
    key : hashable
        Equal for two sources of one model that give the same cells.
    """

    def __init__(self, model_schema: Schema, ensemble_schema: Schema, view: View | None) -> None:
        """Match the ensemble's columns with the model's."""
        columns = len(ensemble_schema.names)
        self._translate = Translation(model_schema, ensemble_schema)
        self._model_schema = model_schema
        self._model_columns = model_schema.locate(ensemble_schema).tolist()
        self._view = view
        # A view that charges no ensemble for its work is computed once, for all of them.
        self._is_shared = view is not None and view.cost(columns) == 0

        self.width = columns if view is None else view.width(columns)
        self.unchanged = self._translate.unchanged and view is None
        view_digest = None if view is None else view.digest
        self.key = None if self.unchanged else (ensemble_schema.digest, view_digest)

    def read(self, rows: Rows, embed: Embed | None = None) -> Floats:
        """Return the ensemble's cells [rows, width] for rows in the model's schema.

        `embed` runs the model's encoders, which a view of embeddings needs.
        """

        def text_of(column: int, positions: Ints) -> Texts:
            """Return what was sent in one of the ensemble's columns, for some of the rows."""
            return rows[positions].values(self._model_schema, self._model_columns[column])

        cells = self._translate(rows.cells)
        if isinstance(self._view, Embeddings):
            require(embed, "an encoder is missing")
            assert embed is not None
            return self._view.read_embedded(cells, text_of, embed)
        return cells if self._view is None else self._view.read(cells, text_of)

    def read_once(self, batch: Batch, positions: Ints) -> Floats:
        """Return the cells [positions, width] of the batch's rows at `positions`, which rise.

        The output of a shared view is left in the batch. A later stage, which gets the rows that
        are still undecided, takes its cells from there.
        """
        earlier_positions, earlier_cells = batch.view_outputs.get(self.key, _NOTHING_READ)
        if len(earlier_positions):
            places = earlier_positions.searchsorted(positions)
            if np.array_equal(earlier_positions.take(places, mode="clip"), positions):
                return np.asarray(earlier_cells[places])
        rows = batch.rows if len(positions) == len(batch.rows) else batch.rows[positions]
        cells = self.read(rows, batch.embed)
        if self._is_shared:
            batch.view_outputs[self.key] = positions.copy(), cells
        return cells


@dataclass(frozen=True, slots=True)
class Code:
    """What `kernels.program.run` executes, and the scratch space that it needs to do so."""

    instructions: Ints  # [instructions, fields]
    floats: Floats  # the float32 arrays of all the instructions, end to end
    ints: Ints  # their int32 arrays
    doubles: Floats  # their float64 arrays
    areas: Ints  # where the spare space, the scores and the votes start in a row's scratch space
    scratch_per_row: int  # float32 values
    places: int  # int32 values, for all the rows of a tile


class Program(Stage):
    """The stage of a trained ensemble, or of a committee with all its parts.

    Several threads may use it at once, since each has scratch space of its own.
    """

    def __init__(self, code: Code, sources: list[Source]) -> None:
        """Take the code, and the sources whose cells it expects side by side in each row."""
        self._code = code
        self._sources = sources
        self._reads_model_cells = all(source.unchanged for source in sources)
        self._thread = threading.local()

    def score(self, batch: Batch, positions: Ints) -> None:
        """Write the means and variances of the batch's rows at `positions`, which must rise."""
        if self._reads_model_cells:
            cells = batch.rows.cells
            if len(positions) != len(cells):
                cells = cells[positions]
        else:
            cells_by_source = [source.read_once(batch, positions) for source in self._sources]
            cells = np.ascontiguousarray(np.hstack(cells_by_source), np.float64)
        try:
            scratch, places, sums = self._thread.space
        except AttributeError:  # this is the thread's first call
            self._thread.space = self._allocate_space()
            scratch, places, sums = self._thread.space
        code = self._code
        run(
            code.instructions,
            code.floats,
            code.ints,
            code.doubles,
            code.areas,
            scratch,
            places,
            sums,
            cells,
            positions,
            batch.votes,
            batch.means,
            batch.variance,
        )

    def _allocate_space(self) -> tuple[Floats, Ints, Floats]:
        """Return the float32, int32 and float64 scratch arrays for one tile of rows."""
        return (
            aligned(self._code.scratch_per_row * TILE),
            np.empty(self._code.places, np.int32),
            np.empty(_SUMS_PER_ROW * TILE),
        )
