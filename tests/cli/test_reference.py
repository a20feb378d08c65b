import subprocess
import sys
from importlib.metadata import version

from scripts.command_reference import PAGE, page


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run python -m scripts.command_reference"


def test_help_loads_nothing_heavy():
    code = "import sys, demur.app.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"polars", "numba", "sklearn", "fastapi"} & set(loaded)


def test_predict_needs_no_scikit_learn():
    code = "import sys, demur.app.batch.scoring, demur.app.cli.summary; print(*sys.modules)"
    assert "sklearn" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_the_release_is_shown(demur):
    assert demur("--version").out == f"demur {version('demur')}\n"
