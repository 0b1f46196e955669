"""Reads a trace of PyTorch's profiler."""

from collections import defaultdict
from typing import Any

from harness.reference.model import RANGE, WORK, Event

CATEGORIES = {
    "cuda_runtime": "hip",
    "cpu_op": RANGE,
    "user_annotation": RANGE,
    "python_function": RANGE,
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "gpu_memset": "copy",
}


def read(trace: dict[str, Any]) -> list[list[Event]]:
    """The events of each rank."""
    ranks: dict[int | None, list[Event]] = defaultdict(list)
    for raw in trace["traceEvents"]:
        if raw["ph"] != "X" or raw["cat"] not in CATEGORIES:
            continue
        args, start = raw["args"], round(raw["ts"] * 1000)
        event = Event(
            CATEGORIES[raw["cat"]],
            raw["name"],
            start,
            start + round(raw["dur"] * 1000),
            args.get("correlation_raw", args.get("correlation")),
        )
        ranks[args.get("rank")].append(
            event._replace(gpu=args["device"], stream=args["stream"])
            if event.category in WORK
            else event._replace(pid=args.get("pid_raw", raw["pid"]), tid=raw["tid"])
        )
    return list(ranks.values())
