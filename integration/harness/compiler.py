"""Builds a small C program for one test."""

import subprocess
from pathlib import Path


def compiled(path: Path, source: str, *flags: object, compiler: str = "cc") -> Path:
    command = [compiler, "-w", "-xc", "-", "-xnone", *map(str, flags), "-o", str(path)]
    subprocess.run(command, input=source, text=True, check=True)
    return path
