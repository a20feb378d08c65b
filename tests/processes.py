"""demur as a process: how to start it, and what it takes up."""

import re
import socket
import subprocess
import sys
from pathlib import Path

DEMUR = [sys.executable, "-m", "demur.app"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def peak_mb(*arguments, **options):
    """Of a demur command. It runs under a small parent, since a child's peak starts at that."""
    parent = (
        "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-c", parent, *DEMUR, *arguments]
    return int(subprocess.check_output(line, **options)) / 1024


def memory_mb(pid, kind="VmRSS"):
    """Resident now, or with "VmHWM" at its peak."""
    return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
