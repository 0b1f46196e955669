"""Compares rocspan's cost of making and sending spans with the Collector's cost of taking them.

The receiver decodes each request and throws it away, which is the least that any pipeline does.
"""

import re
from pathlib import Path
from statistics import median

from benchmarks.measure import Cost, children_cpu_seconds, measure
from harness.command import binary
from harness.receiver import receiving

PROTOCOLS = ("http/protobuf", "grpc")


def spans_sent(cost: Cost) -> int:
    [count] = re.findall(r"([\d,]+) spans to", cost.stderr)
    return int(count.replace(",", ""))


def export(database: Path, folder: Path, protocol: str, detail: str) -> tuple[Cost, float]:
    """What it cost rocspan, and the receiver's CPU seconds."""
    rocspan = binary(release=True)
    before = children_cpu_seconds()
    with receiving(folder / "received", "-discard") as receiver:
        url, variables = receiver.over(protocol)
        settings = [f"{name}={value}" for name, value in variables.items()]
        options = ["--otlp", url, "--otlp-detail", detail]
        cost = measure("env", *settings, rocspan, "export", database, *options)
    return cost, children_cpu_seconds() - before - cost.cpu_seconds


def compare(database: Path, folder: Path, rounds: int) -> dict[str, list[float]]:
    """For each protocol: our microseconds of CPU for a span, the receiver's, and their ratio."""
    rows: dict[str, list[tuple[float, ...]]] = {protocol: [] for protocol in PROTOCOLS}
    for _ in range(rounds):
        # With ranges alone, every record is read and correlated, and next to no span is made.
        base, idle = export(database, folder, PROTOCOLS[0], "ranges")
        for protocol, figures in rows.items():
            cost, theirs = export(database, folder, protocol, "gpu")
            micro = 1e6 / spans_sent(cost)
            ours, theirs = cost.cpu_seconds - base.cpu_seconds, theirs - idle
            figures.append((ours * micro, theirs * micro, ours / theirs))
    return {name: [median(it) for it in zip(*all, strict=True)] for name, all in rows.items()}
