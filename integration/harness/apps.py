"""Real GPU software on the null GPU: llama.cpp, RCCL, CuPy and Triton.

Mark a test with `pytest.mark.apps`, and take `live` on the runtime that the software is built for:

    @apps.on_hip7
    def test_collectives(live):
        done = apps.rccl("rccl_smoke", 2, gpus=2).traced(live, "--hip-trace")
        apps.assert_exact(done.timeline, live.rig.device().dispatches)
"""

import fcntl
import os
import subprocess
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

import pytest

from harness.device_log import Dispatch
from harness.live import Live, Traced
from harness.live_kernels import SHAPE, TOLERANCE_NS
from harness.places import ORACLES, ROOT, installed
from harness.timeline import Slice, Timeline

SOURCES = ROOT / "integration" / "apps"
BUILT = ROOT / "target" / "apps"

# The one GPU for which `install-apps` keeps the code of llama.cpp, rocBLAS and RCCL.
GFX90A = {"NULLGPU_GFX": "gfx90a"}

# Four waves for each compute unit of a gfx90a, or of a gfx942.
ROCR_COPY_SHAPES = [((units * 4 * 64, 1, 1), (64, 1, 1)) for units in (104, 304)]

on_hip6 = pytest.mark.parametrize("rig", ["hip6.4"], indirect=True)
"""For llama.cpp."""
on_hip7 = pytest.mark.parametrize("rig", ["hip7"], indirect=True)
"""For RCCL, CuPy and Triton."""


@dataclass(frozen=True)
class App:
    """A command, with the `gpus` and `env` that `Live` needs for it."""

    words: Sequence[str]
    env: Mapping[str, str]
    gpus: int = 1

    def with_env(self, **more: str) -> "App":
        return replace(self, env={**self.env, **more})

    def traced(self, live: Live, *options: object, status: int | None = 0) -> Traced:
        """Runs to the end under `rocspan run`."""
        return live(self.words, *options, gpus=self.gpus, env=self.env, status=status)

    def untraced(self, live: Live) -> Traced:
        """Runs by itself, and stays out of the device's log."""
        with live.started(self.words, self.gpus, {**self.env, "NULLGPU_LOG": ""}) as process:
            return live.finish(process)


def _words(*words: object) -> list[str]:
    return [str(word) for word in words]


def llama_bench(folder: Path, *args: object, layers: int = 4) -> App:
    """llama-bench with `args`, such as `-p 64 -n 16 -r 2`, on a model that is put in `folder`."""
    home, model = installed("apps-llama"), folder / "model.gguf"
    subprocess.run(_words(sys.executable, SOURCES / "llama_model.py", model, layers), check=True)
    env = {**GFX90A, "ROCBLAS_TENSILE_LIBPATH": str(home / "tensile")}
    return App(_words(home / "usr/bin/llama-bench", "-m", model, "-t", 1, *args), env)


def python(script: str | Path, *args: object) -> App:
    """A script under the interpreter that has CuPy and Triton.

    A bare name is that of a file in `integration/apps`. Any script can import from there.
    """
    home = installed("apps-python")
    rocm = home / "rocm"
    env = {
        "PATH": f"{rocm / 'bin'}:{os.environ['PATH']}",
        "PYTHONPATH": SOURCES,
        "ROCM_HOME": rocm,
        "ROCM_PATH": rocm,
        "HIP_DEVICE_LIB_PATH": rocm / "amdgcn/bitcode",
        "TRITON_LIBHIP_PATH": installed("debian-hip7/usr/lib/x86_64-linux-gnu/libamdhip64.so"),
        # A kernel takes seconds to compile, so all tests share the results.
        "CUPY_CACHE_DIR": BUILT / "cupy",
        "TRITON_HOME": BUILT,
        # Reductions would otherwise compile with hipCUB, which is not installed.
        "CUPY_ACCELERATORS": "",
        # Triton warns unless it is told.
        "TRITON_DEFAULT_FP_FUSION": 1,
        "OPENBLAS_NUM_THREADS": 1,
    }
    words = _words(installed("apps-python/venv/bin/python-hip7"), SOURCES / script, *args)
    return App(words, {name: str(value) for name, value in env.items()})


def rccl(name: str, *args: object, gpus: int = 2, processes: bool = False) -> App:
    """The program `integration/apps/NAME.c`, whose name starts with `rccl_`, built against RCCL."""
    installed("apps-rccl")
    BUILT.mkdir(parents=True, exist_ok=True)
    make = _words("make", "-s", f"ORACLES_DIR={ORACLES.resolve()}", f"OUT={BUILT}", BUILT / name)
    with (BUILT / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(make, cwd=SOURCES, check=True)
    return App(_words(BUILT / name, *args), rccl_env(processes), gpus)


def rccl_env(processes: bool) -> dict[str, str]:
    """`processes` is for ranks in separate processes, which cannot share the null GPU's memory."""
    return {
        **GFX90A,
        "HSA_ENABLE_IPC_MODE_LEGACY": "1",
        "HSA_NO_SCRATCH_RECLAIM": "1",
        "NCCL_P2P_DISABLE": str(int(processes)),
        # The ranks meet on the loopback interface, and open no fixed port.
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "NCCL_RAS_ENABLE": "0",
        "RCCL_MSCCL_ENABLE": "0",
        # By default it has a channel for each compute unit, and each gets buffers of many MB.
        "NCCL_MAX_NCHANNELS": "2",
        "NCCL_BUFFSIZE": "65536",
    }


def assert_exact(found: Timeline, ran: Sequence[Dispatch]) -> None:
    """Fails unless the trace's kernels are the device's, with their process, GPU, shape and times.

    Unlike `assert_as_run`, it needs no orders. A kernel with which the runtime copies or fills is
    shown as that operation, which may have several, so it need only lie within one.
    """
    assert found.of("kernel"), "the trace has no kernels"
    # ROCr puts code objects in place with a copy kernel, on a queue of its own that is not traced.
    traced = {(it.pid, it.queue) for it in ran if (it.grid, it.workgroup) not in ROCR_COPY_SHAPES}
    left = sorted((it for it in ran if (it.pid, it.queue) in traced), key=attrgetter("start"))
    for kernel in found.of("kernel"):
        first = bisect_left(left, kernel.start - TOLERANCE_NS, key=attrgetter("start"))
        last = bisect_right(left, kernel.start + TOLERANCE_NS, key=attrgetter("start"))
        same = [at for at in range(first, last) if _is(left[at], kernel)]
        assert same, f"the device did not run {kernel}"
        del left[same[0]]
    copies = found.of("copy")
    missing = [it for it in left if not any(_is_within(it, copy) for copy in copies)]
    assert not missing, f"the trace lacks {len(missing)} kernels, such as {missing[:3]}"


def _is_within(ran: Dispatch, shown: Slice) -> bool:
    in_time = shown.start - TOLERANCE_NS <= ran.start and ran.end <= shown.end + TOLERANCE_NS
    return in_time and (shown.track.pid, shown.track.number("GPU")) == (ran.pid, ran.gpu)


def _is(ran: Dispatch, kernel: Slice) -> bool:
    shape = tuple(kernel.arguments[f"{of}_{axis}"] for of, axis in SHAPE)
    ends_with = abs(kernel.end - ran.end) <= TOLERANCE_NS
    return ends_with and _is_within(ran, kernel) and shape == ran.grid + ran.workgroup
