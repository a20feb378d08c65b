"""Each page's examples, in the shell and in Python, run from top to bottom in a fresh folder."""

import os
import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, examples
from tests.docs.shell import Shell
from tests.docs.user_files import write_user_files
from tests.processes import free_port
from tests.servers import KEY, Server

pytestmark = pytest.mark.system

# `.ci/run` itself runs make and installs; tests/deployment checks what it can without Docker.
NOT_RUN = re.compile(r"make |\. \.venv/|pip install |docker compose |python -m benchmarks")
FROM_NOTHING = ("README.md", "tutorial.md")


@pytest.fixture(scope="module")
def user_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    with chdir(folder):
        write_user_files()
    return folder


@pytest.fixture
def shell(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if page.name not in FROM_NOTHING:
        shutil.copytree(request.getfixturevalue("user_files"), tmp_path, dirs_exist_ok=True)
    Path(".curlrc").write_text("fail-with-body\nsilent\nshow-error\nnoproxy = *\n")
    port = free_port()
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "CURL_HOME": tmp_path,
        "DEMUR_PORT": port,
        "DEMUR_URL": f"http://127.0.0.1:{port}",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    with Shell(monkeypatch) as opened:
        yield opened


def stand_ins(text, request, shell):
    """For other machines, fixed ports and places, and long runs: this test's own, on loopback."""
    port, scheduler = os.environ["DEMUR_PORT"], free_port()
    found = {
        ":8000": f":{port}",
        "localhost": "127.0.0.1",
        "0.0.0.0": "127.0.0.1",
        "/var/lib/demur": "var-lib-demur",
        "dask scheduler": f"dask scheduler --port {scheduler} --dashboard-address 127.0.0.1:0",
        "dask worker": "dask worker --dashboard-address 127.0.0.1:0",
        ":8786": f":{scheduler}",
        "reproduce spirals": "reproduce spirals --members 5",
        "reproduce sunspots": "reproduce sunspots --members 5",
        "reproduce seismic": "reproduce seismic --members 5",
        '"$ID"': "$(demur reviews list credit | awk 'NR == 2 {print $1}')",
        '"$SECRET"': KEY,
    }
    if "models.example.org" in text:
        partner = shell.enter_context(Server(Path("partner"), "credit.demur"))
        found["https://models.example.org"] = partner.url
        found["models.example.org:443"] = partner.url.removeprefix("http://")
    if "db.example.com" in text:
        database = request.getfixturevalue("postgres").new_database()
        found["postgresql://demur@db.example.com/demur"] = database
    return found


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, shell, request):
    replacements, names = stand_ins(page.read_text(), request, shell), {}
    for language, text in examples(page):
        for old, new in replacements.items():
            text = text.replace(old, new)
        if language == "python":
            shell.run_python(text, page.name, names)
            continue
        if language == "text":
            shell.expect(filter(None, text.splitlines()))
            continue
        assert language == "sh"
        for line in re.sub(r"\\?\n +", " ", text).splitlines():  # an indented line continues
            if not NOT_RUN.match(line):
                shell.run(re.sub(r"\s+#.*", "", line))
