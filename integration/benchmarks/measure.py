"""What one run of a command costs."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.command import environment
from harness.places import ROOT


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    stdout: str
    stderr: str


@cache
def example(name: str) -> Path:
    """An example of the workspace, built in release mode."""
    subprocess.run(["cargo", "build", "-q", "--release", "--example", name], cwd=ROOT, check=True)
    return ROOT / "target/release/examples" / name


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
