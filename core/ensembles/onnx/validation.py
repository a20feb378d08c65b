"""Try ONNX graphs in a separate process first, since a malformed one can crash the runtime."""

import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.base import Ensemble
from demur.core.ensembles.onnx.ensemble import Onnx
from demur.core.errors import DemurError, MismatchError, ModelFileError
from demur.core.records import F64, U8, Record, from_bytes, to_bytes

TIMEOUT_SECONDS = 30.0  # an upload waits for the trial, and a graph that hangs must not hold it
_MOST_ROWS = 2000  # keeps the trial of a sound graph within that time
_MEMORY_BYTES = 4 << 30  # a graph that needs more ends the probe, and not the service

RecordT = TypeVar("RecordT", bound=Record)


@dataclass(frozen=True, eq=False)
class Trial(Record):
    """What the probe's process is sent: ensembles by name, and rows in `schema` to try them on."""

    schema: Schema
    ensembles: dict[str, Onnx]
    cells: F64  # [rows, columns], without NaN, which a record may not hold
    missing: U8  # [rows, columns], 1 where the cell is NaN


def validate_graphs(
    schema: Schema, ensembles: Mapping[str, Ensemble], rows: Rows | None = None
) -> None:
    """Raise unless every ONNX ensemble among `ensembles` runs and gives sound answers.

    They are tried on `rows`, or else on the typical row of `schema`, and on made-up rows.
    """
    onnx_ensembles = {
        name: ensemble for name, ensemble in ensembles.items() if isinstance(ensemble, Onnx)
    }
    if not onnx_ensembles:
        return
    # Without the extra, this raises a clear error here, where the probe would only seem to crash.
    import demur.core.ensembles.onnx.runtime  # noqa: F401

    cells = schema.typical[None] if rows is None else rows.cells[:_MOST_ROWS]
    trial = Trial(schema, onnx_ensembles, np.nan_to_num(cells), np.isnan(cells).astype(np.uint8))
    run_probe("demur.core.ensembles.onnx.probe", trial)


def run_probe(module: str, trial: Record) -> None:
    """Send a trial to a new process, in which `module` calls `serve_probe`, and raise its refusal.

    Raise a `ModelFileError` if the process hangs or dies.
    """
    # With -P, no module is imported from the current folder.
    command = [sys.executable, "-P", "-m", module]
    try:
        process = subprocess.run(
            command,
            input=to_bytes(trial),
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise ModelFileError(
            f"The ONNX graphs did not answer within {TIMEOUT_SECONDS:g} seconds. Use smaller ones."
        ) from None
    if process.returncode:
        raise ModelFileError(
            f"The ONNX graphs crashed the runtime in a trial (status {process.returncode}). They "
            "are malformed, or need too much memory. Export them again."
        )
    refusal: dict[str, str] | None = json.loads(process.stdout.splitlines()[-1])
    if refusal is None:
        return
    if refusal["code"] == MismatchError.code:
        raise MismatchError(refusal["error"])
    raise ModelFileError(refusal["error"])


def serve_probe(trial_class: type[RecordT], probe: Callable[[RecordT], None]) -> None:
    """Be the process that `run_probe` starts: read a trial from standard input, and probe it.

    It prints one line of JSON, which is null, or else has the code and the message of the error.
    """
    _limit_resources()
    refusal = None
    try:
        probe(from_bytes(sys.stdin.buffer.read(), trial_class))
    except DemurError as error:
        refusal = {"code": error.code, "error": str(error)}
    print(json.dumps(refusal))


def _limit_resources() -> None:
    """On Linux, cap this process's memory, and keep a crash from leaving a core dump."""
    if sys.platform == "linux":
        import resource

        _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        limit = _MEMORY_BYTES
        if hard_limit != resource.RLIM_INFINITY:
            limit = min(limit, hard_limit)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
