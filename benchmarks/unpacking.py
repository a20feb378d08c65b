"""The memory that small, tightly packed uploads cost: python -m benchmarks.unpacking"""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from tests.files.packed import packed_files
from tests.processes import memory_mb


def cost(data: bytes, columns: str) -> tuple[str, float]:
    """How it ended, and how far the process's memory rose, in MB."""
    from demur.app.tables.reading import read_upload
    from demur.core.datasets.training_set import training_set
    from demur.core.errors import InputError

    rows = [{"a": n, "b": text} for n, text in enumerate("xy")]
    schema = training_set([{name: row[name] for name in columns} for row in rows], [0, 1]).schema
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = memory_mb(os.getpid())
    try:
        outcome = f"{len(read_upload(data, schema, 100_000)):,} rows"
    except InputError:
        outcome = "refused"
    return outcome, memory_mb(os.getpid(), "VmHWM") - before


def main() -> None:
    print("| file | kB | columns used | outcome | MB |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, make in packed_files(25).items():
            data = make()
            for columns in ("a", "ab") if "bytes" in name else ("ab",):
                outcome, used = pool.submit(cost, data, columns).result()
                print(f"| {name} | {len(data) / 1000:.1f} | {columns} | {outcome} | {used:.0f} |")


if __name__ == "__main__":
    main()
