"""What one run of a command costs."""

import os
import re
import resource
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


def cpu(cost: Cost) -> float:
    return cost.cpu_seconds


def children_cpu_seconds() -> float:
    """Of all the processes that have been waited for."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cpu_seconds_in(stat: str) -> float:
    """From the text of a process's `/proc/PID/stat`."""
    user, system = stat.rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_kb(pid: int) -> int | None:
    """The most memory that a process has had so far, or `None` once it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) if found else None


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
