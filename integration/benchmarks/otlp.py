"""Compares rocspan's cost of making and sending spans with the Collector's cost of taking them.

The receiver decodes each request and throws it away, which is the least that any pipeline does.
"""

import argparse
import os
import re
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.export import unpacked
from benchmarks.measure import Cost, measure
from harness.command import binary
from harness.places import CORPUS
from harness.receiver import receiving

PROTOCOLS = ("http/protobuf", "grpc")


def children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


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


def run(database: Path, folder: Path, rounds: int) -> None:
    rows: dict[str, list[tuple[float, ...]]] = {protocol: [] for protocol in PROTOCOLS}
    for _ in range(rounds):
        # With ranges alone, every record is read and correlated, and next to no span is made.
        base, idle = export(database, folder, PROTOCOLS[0], "ranges")
        for protocol, figures in rows.items():
            cost, theirs = export(database, folder, protocol, "gpu")
            [count] = re.findall(r"([\d,]+) spans to", cost.stderr)
            micro = 1e6 / int(count.replace(",", ""))
            ours, theirs = cost.cpu_seconds - base.cpu_seconds, theirs - idle
            figures.append(
                (ours * micro, theirs * micro, ours / theirs, cost.seconds, cost.peak_bytes / 1e6)
            )
    print(f"{database.name}: {count} spans; CPU time for each; medians of {rounds} rounds")
    titles = ("rocspan us", "receiver us", "ratio", "export s", "peak MB")
    print(f"{'':14}" + "".join(f"{title:>13}" for title in titles))
    for protocol, figures in rows.items():
        medians = (median(column) for column in zip(*figures, strict=True))
        print(f"{protocol:14}" + "".join(f"{figure:13.2f}" for figure in medians))


def main() -> None:
    parser = argparse.ArgumentParser(prog="integration/test bench otlp", description=__doc__)
    default = CORPUS / "bench" / "launches_results.db.xz"
    parser.add_argument("database", nargs="?", type=Path, default=default, help=".db or .db.xz")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if not args.database.is_file():
        parser.error(f"{args.database} is absent: name a rocpd database")
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as name:
        run(unpacked(args.database, Path(name)), Path(name), max(args.rounds, 1))


if __name__ == "__main__":
    main()
