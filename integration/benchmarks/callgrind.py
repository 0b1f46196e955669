"""Counts the instructions that a program runs inside some of its functions."""

import re
from pathlib import Path


def command(counts: Path, *functions: str) -> list[str]:
    """What goes before the program's own command. It writes the file `counts`."""
    words = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={counts}"]
    words += ["--fair-sched=yes", "--collect-atstart=no"]
    return words + [f"--toggle-collect={function}" for function in functions]


def total(counts: Path) -> int:
    [found] = re.findall(r"^totals: (\d+)", counts.read_text(), re.MULTILINE)
    return int(found)
