"""Try ONNX graphs in a process of their own first: a malformed one can crash the runtime."""

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.base import Ensemble
from demur.core.ensembles.onnx.ensemble import Onnx
from demur.core.errors import MismatchError, ModelFileError
from demur.core.records import F64, U8, Record, to_bytes

SECONDS = 30.0
_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Trial(Record):
    """What the probe is sent. `cells` holds no NaN, so `missing` marks where they go."""

    schema: Schema
    ensembles: dict[str, Onnx]
    cells: F64
    missing: U8


def validate_graphs(
    schema: Schema, ensembles: Mapping[str, Ensemble], rows: Rows | None = None
) -> None:
    """Raises unless every ONNX one among the ensembles runs, and gives probabilities."""
    graphs = {name: one for name, one in ensembles.items() if isinstance(one, Onnx)}
    if not graphs:
        return
    import demur.core.ensembles.onnx.runtime  # noqa: F401  # raises MissingExtraError in this process

    cells = schema.typical[None] if rows is None else rows.cells[:_ROWS]
    trial = Trial(schema, graphs, np.nan_to_num(cells), np.isnan(cells).astype(np.uint8))
    command = [sys.executable, "-P", "-m", "demur.core.ensembles.onnx.probe"]
    try:
        done = subprocess.run(
            command, input=to_bytes(trial), capture_output=True, timeout=SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise ModelFileError(
            f"The ONNX graphs did not answer within {SECONDS:g} seconds. Use smaller ones."
        ) from None
    if done.returncode:
        raise ModelFileError(
            f"The ONNX graphs crashed the runtime in a trial (status {done.returncode}). They are "
            "malformed, or need too much memory. Export them again."
        )
    if refusal := json.loads(done.stdout.splitlines()[-1]):
        kind = MismatchError if refusal["code"] == MismatchError.code else ModelFileError
        raise kind(refusal["error"])
