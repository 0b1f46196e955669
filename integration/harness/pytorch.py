"""Writes small traces in the format of PyTorch's profiler."""

import json
from pathlib import Path
from typing import Any

MAIN, AUTOGRAD = 100, 101
TASK = "autograd::engine::evaluate_function: MmBackward0"
ORIGIN_US = 5_000_000


class Profile:
    """One process. Times are microseconds."""

    def __init__(self, rank: int | None = None) -> None:
        self.rank = rank
        self.events: list[dict[str, Any]] = []
        self.last_id = 1000

    def _add(self, category: str, name: str, tid: int, start: int, end: int, **args: Any) -> None:
        times = {"ts": ORIGIN_US + start, "dur": end - start}
        place = {"pid": MAIN + 10 * (self.rank or 0), "tid": tid}
        self.events.append(
            {"ph": "X", "cat": category, "name": name, **place, **times, "args": args}
        )

    def annotation(self, name: str, start: int, end: int, tid: int = MAIN) -> None:
        self._add("user_annotation", name, tid, start, end)

    def frame(self, name: str, start: int, end: int, tid: int = MAIN) -> None:
        self._add("python_function", name, tid, start, end)

    def operator(
        self, name: str, start: int, end: int, tid: int = MAIN, dims: object = None
    ) -> None:
        self._add("cpu_op", name, tid, start, end, **({"Input Dims": dims} if dims else {}))

    def link(self, id: int, forward: int, backward: int) -> None:
        """Ties the operators that start at these times, on the main and the autograd thread."""
        for phase, tid, time in [("s", MAIN, forward), ("f", AUTOGRAD, backward)]:
            place = {"pid": MAIN, "tid": tid, "ts": ORIGIN_US + time}
            self.events.append({"ph": phase, "id": id, "cat": "fwdbwd", "name": "fwdbwd", **place})

    def call(self, at: int, name: str = "hipLaunchKernel", tid: int = MAIN, length: int = 2) -> int:
        self.last_id += 1
        self._add("cuda_runtime", name, tid, at, at + length, correlation=self.last_id)
        return self.last_id

    def work(self, id: int, start: int, end: int, name: str = "gemm", stream: int = 0) -> None:
        category = "gpu_memcpy" if name.startswith("Memcpy") else "kernel"
        self._add(category, name, stream, start, end, device=0, stream=stream, correlation=id)

    def launch(
        self, at: int, start: int, end: int, name: str = "gemm", tid: int = MAIN, stream: int = 0
    ) -> None:
        function = "hipMemcpyAsync" if name.startswith("Memcpy") else "hipLaunchKernel"
        self.work(self.call(at, function, tid), start, end, name, stream)

    def write(self, path: Path) -> Path:
        job = {} if self.rank is None else {"distributedInfo": {"rank": self.rank}}
        header = {"schemaVersion": 1, "host_name": "node", "baseTimeNanoseconds": 10**18, **job}
        path.write_text(json.dumps({**header, "traceEvents": self.events}))
        return path


def training(steps: int = 3, slow: int | None = None) -> Profile:
    """Steps of 900 us, one each millisecond, whose backward pass another thread launches.

    Each has 300 us of compute, a collective of 150 us of which 100 are exposed, and a copy of 20.
    In the slow one, the backward kernel takes 500 us more, and the step waits for it.
    """
    profile, at = Profile(), 0
    for step in range(steps):
        more = 500 if step == slow else 0
        profile.annotation(f"ProfilerStep#{step}", at, at + 900 + more)
        profile.frame("model.py(12): forward", at + 1, at + 300)
        profile.operator("aten::linear", at + 4, at + 30)
        profile.operator("aten::mm", at + 5, at + 20, dims=[[8, 64 + step % 2], [64, 8]])
        profile.launch(at + 10, at + 20, at + 120)
        profile.operator(TASK, at + 400, at + 450, AUTOGRAD)
        profile.operator("MmBackward0", at + 401, at + 415, AUTOGRAD)
        profile.link(step + 1, at + 5, at + 401)
        profile.launch(at + 410, at + 420, at + 620 + more, "gradient", AUTOGRAD)
        profile.annotation("nccl:all_reduce", at + 430, at + 440, AUTOGRAD)
        profile.launch(at + 435, at + 570 + more, at + 720 + more, "ncclDevKernel", AUTOGRAD, 4)
        profile.launch(at + 460, at + 720 + more, at + 740 + more, "Memcpy DtoH (Device -> Host)")
        at += 1000 + more
    return profile
