"""Runs `rccl_script` as the ranks of a job, and reads what their kernels say."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.live import Words
from harness.timeline import Slice, Timeline

Facts = dict[str, Any]


def joined(rank: int, ranks: int = 2, how: str = "init", file: str = "id") -> str:
    """The words with which a rank joins a communicator."""
    return f"{'' if rank else f'id:{file} '}{how}:{file}:{rank}:{ranks} "


def job(folder: Path, program: Words, scripts: Sequence[str]) -> list[str]:
    """One command that runs a rank for each script, and fails if one of them does."""
    lines = []
    for rank, script in enumerate(scripts):
        (folder / f"script{rank}").write_text(script + "\n")
        lines.append(f"RANK={rank} {shlex.join(map(str, program))} <script{rank} & p{rank}=$!")
    waits = " && ".join(f"wait $p{rank}" for rank in range(len(scripts)))
    return ["sh", "-c", "\n".join([*lines, waits])]


def kernels(found: Timeline, rank: int | None = None) -> list[Slice]:
    """RCCL's, of all ranks or of one."""
    ours = [kernel for kernel in found.of("kernel") if kernel.name.startswith("ncclDevKernel")]
    if rank is None:
        return ours
    [info] = [
        it for it in found.of("rocspan") if str(it.arguments.get("properties.rank")) == str(rank)
    ]
    return [kernel for kernel in ours if kernel.track.process == info.track.process]


def each(kernel: Slice) -> list[Facts]:
    """What it says of each of its operations."""
    several: dict[int, Facts] = {}
    for key, value in kernel.arguments.items():
        if named := re.fullmatch(r"collectives\.(\w+)_(\d+)", key):
            several.setdefault(int(named[2]), {})[named[1]] = value
    alone = [kernel.arguments] if "collective" in kernel.arguments else []
    return [facts for _, facts in sorted(several.items())] or alone


def told(all_kernels: Sequence[Slice], *names: str) -> list[list[tuple[Any, ...]]]:
    """These facts of each operation of each kernel."""
    return [[tuple(map(facts.get, names)) for facts in each(kernel)] for kernel in all_kernels]
