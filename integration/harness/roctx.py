"""A stand-in for the ROCTx library that can pause and resume."""

import subprocess
from pathlib import Path

from harness.places import ROOT


def build_stand_in(folder: Path) -> Path:
    library = folder / "librocprofiler-sdk-roctx.so"
    source = ROOT / "integration/nullgpu/libraries/roctx_control.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return library
