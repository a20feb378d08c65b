"""The products are emitted for the CPU at hand, so the kernels' tests run on narrower ones too."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86's instruction sets"),
]


@pytest.mark.parametrize(
    ("cpu", "features"),
    [("haswell", "+avx,+avx2,+fma"), ("generic", "+sse2")],
    ids=["AVX2", "SSE2"],
)
def test_narrower_vectors_give_the_same_answers(cpu, features, tmp_path):
    target = {"CPU_NAME": cpu, "CPU_FEATURES": features, "CACHE_DIR": str(tmp_path)}
    tests = ["tests/core/test_kernels.py", "tests/formats/test_formats.py::test_model_files"]
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *tests],
        cwd=Path(__file__).parents[2],
        env=os.environ | {f"NUMBA_{name}": value for name, value in target.items()},
        check=True,
    )
