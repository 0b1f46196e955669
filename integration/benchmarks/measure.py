"""What one run of a command costs."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.command import binary, environment


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    stdout: str
    stderr: str


class Row(NamedTuple):
    """A target, and how it stands."""

    what: str
    target: str
    measured: str
    met: bool | None


def example(name: str) -> Path:
    return binary(release=True).parent / "examples" / name


def measure(*command: str | Path) -> Cost:
    with (
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
        tempfile.NamedTemporaryFile("r") as peak,
    ):
        # Linux starts a child's peak memory at its parent's, so a small parent goes in between.
        timed = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, command)]
        began = time.perf_counter()
        child = subprocess.Popen(timed, env=environment(), stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode != 0:
            raise SystemExit(f"{command[0]} exited with {child.returncode}:\n{stderr.read()}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Cost(seconds, cpu_seconds, int(peak.read()) * 1024, stdout.read(), stderr.read())
