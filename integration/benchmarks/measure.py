"""What one run of a command costs."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness.command import environment


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    stdout: str
    stderr: str


def measure(*command: str | Path) -> Cost:
    """Linux starts a child's peak at its parent's, so call this before loading anything big."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        began = time.perf_counter()
        child = subprocess.Popen(command, env=environment(), stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode != 0:
            raise SystemExit(f"{command[0]} exited with {child.returncode}:\n{stderr.read()}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Cost(seconds, cpu_seconds, usage.ru_maxrss * 1024, stdout.read(), stderr.read())
