"""Builds the test programs, and runs them on a real runtime over the null GPU or a real one."""

import fcntl
import functools
import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import device_log
from harness.command import TIMEOUT_S, environment
from harness.places import ORACLES, ROOT

SOURCES = ROOT / "integration" / "nullgpu"
BUILT = ROOT / "target" / "nullgpu"

GPU = os.environ.get("ROCSPAN_TEST_GPU") or "null"
if GPU not in ("null", "real"):
    raise ValueError(f"ROCSPAN_TEST_GPU is {GPU!r}: set it to null or real")
ROCM = os.environ.get("ROCSPAN_TEST_ROCM") or ("/opt/rocm" if GPU == "real" else "")
RUNTIMES = ["installed"] if ROCM else ["hip6.3", "hip6.4", "hip7"]

EACH_RUNTIME = [
    *(pytest.param(runtime, marks=pytest.mark.older_runtime) for runtime in RUNTIMES[:-1]),
    RUNTIMES[-1],
]

# For a test to which the runtime makes no difference.
one_runtime = pytest.mark.parametrize("rig", RUNTIMES[-1:], indirect=True)

# The status with which a test program says that a library or function is absent.
ABSENT = 77


@functools.cache
def _built(runtime: str) -> Path:
    make = ["make", "-s", f"-j{os.cpu_count()}", f"ORACLES_DIR={ORACLES.resolve()}", runtime]
    if runtime == "installed":
        if not Path(ROCM, "lib/libamdhip64.so").exists():
            raise FileNotFoundError(f"{ROCM} has no HIP: set ROCSPAN_TEST_ROCM to ROCm's folder")
        make.append(f"ROCM={Path(ROCM).resolve()}")
    if GPU == "real":
        present = subprocess.check_output([Path(ROCM, "llvm/bin/amdgpu-arch")], text=True)
        make.append(f"ARCHS={' '.join(sorted(set(present.split())))}")
    BUILT.mkdir(parents=True, exist_ok=True)
    with (BUILT / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Make goes by dates, which say nothing when another ROCm is named or a source is removed.
        last = BUILT / f"{runtime}.settings"
        settings = str([*make, *sorted(str(file) for file in SOURCES.glob("*/*"))])
        if last.exists() and last.read_text() != settings:
            shutil.rmtree(BUILT / runtime, ignore_errors=True)
            make.append("--always-make")
        subprocess.run(make, cwd=SOURCES, check=True)
        last.write_text(settings)
    return BUILT / runtime


def need_null_gpu(what: str) -> None:
    """Skips the rest of a test on a real GPU."""
    if GPU == "real":
        pytest.skip(f"only the null GPU has {what}")


@dataclass(frozen=True)
class Rig:
    runtime: str
    log: Path | None = None

    def path(self, name: str) -> Path:
        """A test program or library, built for this runtime."""
        return _built(self.runtime) / name

    def env(self, gpus: int = 1, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """What a program needs in its environment. A real machine has the GPUs that it has."""
        null_gpu = {
            "LD_PRELOAD": str(_built(self.runtime).parent / "libnullgpu.so"),
            "NULLGPU_GPUS": str(gpus),
            "NULLGPU_LOG": str(self.log or ""),
            # HIP 7's memory pools would use the virtual memory API, which is not modelled.
            "DEBUG_HIP_MEM_POOL_VMHEAP": "0",
        }
        return {**(null_gpu if GPU == "null" else {}), **(extra or {})}

    def untraced(
        self, name: str, *args: object, gpus: int = 1, env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.path(name), *map(str, args)],
            env=environment(self.env(gpus, env)),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )

    def device(self) -> device_log.DeviceLog:
        """What the device ran. Ask last: on a real GPU it skips the rest of the test."""
        need_null_gpu("a device log")
        assert self.log is not None
        return device_log.read(self.log)
