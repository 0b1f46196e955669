"""The real rocprofiler-sdk where there is one, and a stand-in that replays its callbacks."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import sdk_replay
from harness.live import Live, Traced
from harness.places import ROOT, installed
from harness.rig import ROCM

HAS_SDK = bool(ROCM) and Path(ROCM, "lib/librocprofiler-sdk.so").exists()
needs_sdk = pytest.mark.skipif(
    not HAS_SDK, reason="rocprofiler-sdk is in no registry: ROCSPAN_TEST_ROCM names a ROCm with it"
)
RECORDED = ROOT / "integration" / "nullgpu" / "sdk" / "recorded"


@dataclass(frozen=True)
class Replay:
    """Runs `rocspan run` on a program that plays recorded callbacks to the probe."""

    live: Live

    def rocm(self) -> Path:
        """A ROCm whose SDK has nothing but jumps to `sdk_replay`, and whose LLVM is real."""
        root = self.live.folder / "rocm"
        library = root / "lib" / sdk_replay.LIBRARY
        if not library.exists():
            library.parent.mkdir(parents=True)
            (root / "llvm").symlink_to(installed("clang"))
            source = "".join(
                f"void *to_{name}; __attribute__((naked)) void rocprofiler_{name}(void)"
                f'{{ __asm__("mov to_{name}@GOTPCREL(%rip), %rax; jmp *(%rax)"); }}\n'
                for name in sdk_replay.FUNCTIONS
            )
            build = ["gcc", "-x", "c", "-", "-shared", "-fPIC", "-o", str(library)]
            subprocess.run(build, input=source, text=True, check=True)
        return root

    def __call__(
        self,
        recording: str,
        *options: object,
        twist: Mapping[str, object] | None = None,
        status: int = 0,
    ) -> Traced:
        """`twist` has fields of `sdk_replay.Twist`."""
        script = RECORDED / f"{recording}.jsonl.gz"
        program = [sys.executable, "-m", "harness.sdk_replay", script, json.dumps(twist or {})]
        env = {"ROCM_PATH": str(self.rocm()), "LD_LIBRARY_PATH": "", "PATH": os.defpath}
        env["PYTHONPATH"] = str(ROOT / "integration")
        return self.live.of("sdk")(program, *options, env=env, status=status)
