"""A shell for the documentation's commands, in which `demur serve` gets a terminal of its own."""

import io
import os
import re
import signal
import subprocess
import time
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path

import httpx


class Shell(ExitStack):
    """Variables go through `os.environ`, so that a page's Python sees them too."""

    def __init__(self, monkeypatch):
        super().__init__()
        self._monkeypatch, self._service = monkeypatch, self.enter_context(ExitStack())
        self._home, self._printed, self._shown = Path.cwd(), "", ""

    def run(self, command):
        if command.endswith("&"):
            self._start(command.removesuffix("&"), self)
        elif re.search(r"\bdemur serve\b", command):
            self._service.close()
            self._wait(self._start(command, self._service))
            self._monkeypatch.chdir(self._home)  # where the next terminal opens
        elif command.startswith("cd "):
            self._monkeypatch.chdir(command.removeprefix("cd "))
        elif command.startswith("export "):
            listing = subprocess.check_output(_bash(f"{command}\nenv -0"), text=True)
            for pair in filter(None, listing.split("\0")):
                self._monkeypatch.setenv(*pair.split("=", 1))
        else:
            self._note(subprocess.check_output(_bash(command), text=True, timeout=300))

    def run_python(self, source, filename, names):
        with redirect_stdout(io.StringIO()) as output:
            exec(compile(source, filename, "exec"), names)
        self._note(output.getvalue())

    def expect(self, lines):
        """They were printed in this order since the last call, with any figures and spacing.

        If nothing was printed since, they are another part of the same output.
        """
        self._shown, self._printed = self._printed or self._shown, ""
        rest = _without_figures(self._shown)
        for line in lines:
            _, found, rest = rest.partition(_without_figures(line))
            assert found, f"not printed: {line}"

    def _note(self, printed):
        print(printed)
        self._printed += printed

    def _start(self, command, owner):
        process = subprocess.Popen(_bash(command), start_new_session=True)
        owner.callback(process.wait)
        owner.callback(os.killpg, process.pid, signal.SIGKILL)
        return process

    def _wait(self, process):
        deadline = time.monotonic() + 180
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                httpx.get(f"{os.environ['DEMUR_URL']}/health/ready").raise_for_status()
                return
            time.sleep(0.05)
        raise AssertionError(f"{process.args[-1]} did not start")


def _without_figures(text):
    return " ".join(re.sub(r"\d[\d.,]*", "0", text).split())


def _bash(command):
    return ["bash", "-euo", "pipefail", "-c", command]
