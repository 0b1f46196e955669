"""What a PyTorch trace says of its steps and operators, worked out from its sorted events."""

import gzip
import json
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness.metrics import union


class Item(NamedTuple):
    category: str
    name: str
    start: int
    end: int
    tid: int
    correlation: int | None


def ranks(path: Path) -> dict[int | None, list[Item]]:
    """The slices of each rank, in the order of their starts."""
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    trace: dict[str, Any] = json.loads(text)
    found = defaultdict(list)
    for raw in (raw for raw in trace["traceEvents"] if raw["ph"] == "X" and raw["cat"] != "Trace"):
        args, start = raw["args"], round(raw["ts"] * 1000)
        end, id = start + round(raw["dur"] * 1000), args.get("correlation")
        rank = args["rank"] if "pid_raw" in args else trace.get("distributedInfo", {}).get("rank")
        found[rank].append(Item(raw["cat"], raw["name"], start, end, raw["tid"], id))
    return {rank: sorted(all, key=lambda it: (it.start, -it.end)) for rank, all in found.items()}


def work(items: Iterable[Item]) -> list[Item]:
    return [it for it in items if it.category in ("kernel", "gpu_memcpy", "gpu_memset")]


def _launched(items: list[Item]) -> Iterator[tuple[Item, Item]]:
    calls = {it.correlation: it for it in items if it.category == "cuda_runtime"}
    return ((calls[it.correlation], it) for it in work(items) if it.correlation in calls)


def split(operations: list[Item]) -> dict[str, int]:
    """The time that these cover, by what hides what."""
    copies = [it for it in operations if it.category == "gpu_memcpy" or "rocclr_copy" in it.name]
    kernels = set(operations) - set(copies)
    compute = [it for it in kernels if "nccl" not in it.name]
    times = [union([(it.start, it.end) for it in part]) for part in (compute, kernels, operations)]
    return {
        "compute_ns": times[0],
        "exposed_collective_ns": times[1] - times[0],
        "exposed_copy_ns": times[2] - times[1],
    }


def steps(items: list[Item]) -> dict[str, dict[str, int]]:
    """By name. In these traces, whatever any thread launches during a step belongs to it."""
    annotations = [it for it in items if it.category == "user_annotation"]
    found = {}
    for step in [it for it in annotations if "ProfilerStep" in it.name] or annotations[:1]:
        own = [it for call, it in _launched(items) if step.start <= call.start < step.end]
        found[step.name] = _figures(own)
    for launch in (it for it in items if it.name == "hipGraphLaunch" and not annotations):
        own = [it for call, it in _launched(items) if call == launch]
        found[f"graph of {len(own)} nodes"] = _figures(own)
    return found


def _figures(operations: list[Item]) -> dict[str, int]:
    return {"gpu_ns": sum(it.end - it.start for it in operations), **split(operations)}


def operators(items: list[Item]) -> Counter[str]:
    """The time of the work whose innermost operator has each name."""
    threads, own = defaultdict(list), defaultdict(list)
    for it in (it for it in items if it.category == "cpu_op"):
        threads[it.tid].append(it)
    for call, it in _launched(items):
        earlier = bisect_right(threads[call.tid], call.start, key=lambda op: op.start)
        around = (threads[call.tid][index] for index in reversed(range(earlier)))
        if innermost := next((op for op in around if call.start < op.end), None):
            own[innermost].append((it.start, it.end))
    totals = Counter[str]()
    for operator, times in own.items():
        totals[operator.name] += union(times)
    return totals
