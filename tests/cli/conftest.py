import sys
from types import SimpleNamespace

import pytest

from demur.app.cli.main import main


@pytest.fixture
def demur(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder. `fails` expects an error."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        monkeypatch.setattr(sys, "argv", ["demur", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert bool(ended.value.code) == fails, (ended.value.code, err)
        return SimpleNamespace(out=out, err=err, error=ended.value.code)

    return run
