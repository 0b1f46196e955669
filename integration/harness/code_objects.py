"""Compiles code objects for the program `first_launches`."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from harness.places import ORACLES


def of_empty_kernels(path: Path, numbers: Iterable[int]) -> Path:
    """Writes one for the null GPU, with a kernel `kN` for each number, in this order."""
    source = "".join(f"kernel void k{number}(void) {{}}\n" for number in numbers)
    target = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib"]
    command = [ORACLES / "clang/bin/clang", *target, "-O1", "-x", "cl", "-", "-o", path]
    subprocess.run(list(map(str, command)), input=source, text=True, check=True)
    return path
