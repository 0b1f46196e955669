"""The targets of converting recordings. Each function gives some rows of `targets`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import span_cost
from benchmarks.big_json import generate
from benchmarks.measure import Cost, Row, example, measure
from harness.command import binary
from harness.places import TOOLS
from harness.reference.rocpd import count


def export(input: Path, folder: Path) -> Cost:
    return measure(binary(release=True), "export", input, "-o", folder / "out.pftrace")


def peak(costs: list[Cost]) -> float:
    return max(cost.peak_bytes for cost in costs) / 1e6


def rocpd(database: Path, folder: Path, rounds: int) -> Iterator[Row]:
    scan = sys.executable, TOOLS / "rocpd-scan", database
    # The first round only warms the page cache.
    _, *runs = [(float(measure(*scan).stdout), export(database, folder)) for _ in range(1 + rounds)]
    ratio, most = median(ours.seconds / bare for bare, ours in runs), peak([it for _, it in runs])
    figure = f"{ratio:.2f} times ({median(it.seconds for _, it in runs):.2f} s), in {most:.0f} MB"
    target = "Twice a bare scan, in 100 MB"
    yield Row("A million records of rocpd to Perfetto", target, figure, ratio <= 2 and most <= 100)
    size = (folder / "out.pftrace").stat().st_size / count(database)
    yield Row("Size of that file", "12 bytes a record", f"{size:.1f} bytes", size <= 12)


def against_a_parse(name: str, runs: list[tuple[Cost, Cost]]) -> Row:
    ratio = median(ours.seconds / bare.seconds for bare, ours in runs)
    figure = f"{ratio:.1f} times ({median(ours.seconds for _, ours in runs):.2f} s)"
    return Row(f"{name} to Perfetto", "Twice a bare parse", figure, ratio <= 2)


def csv(database: Path, folder: Path, rounds: int) -> Iterator[Row]:
    tables = folder / "tables"
    measure(binary(release=True), "export", database, "-d", tables, "-o", "run", "-f", "csv")
    parse = example("bare_parse"), *tables.iterdir()
    runs = [(measure(*parse), export(tables, folder)) for _ in range(rounds)]
    yield against_a_parse("A million records of CSV", runs)


def json(_database: Path, folder: Path, rounds: int) -> Iterator[Row]:
    small, large = folder / "small.json", folder / "large.json"
    generate(small, 10**8)
    launches = generate(large, 10**9)
    runs = [
        (measure(example("bare_parse"), large), export(large, folder), export(small, folder))
        for _ in range(rounds)
    ]
    large.unlink()
    if f"linked {launches:,} of {launches:,}" not in runs[0][1].stderr:
        raise SystemExit(runs[0][1].stderr)
    yield against_a_parse("1 GB of JSON", [(bare, ours) for bare, ours, _ in runs])
    ratio = median(big.seconds / little.seconds for _, big, little in runs)
    before, after = peak([run[2] for run in runs]), peak([run[1] for run in runs])
    figure = f"{ratio:.1f} times; from {before:.0f} to {after:.0f} MB"
    target, met = "11 times the time, the same memory", ratio <= 11 and after <= 1.1 * before
    yield Row("Ten times the input: 100 MB to 1 GB of JSON", target, figure, met)


def otlp(database: Path, folder: Path, rounds: int) -> Iterator[Row]:
    for protocol, (ours, theirs, ratio) in span_cost.compare(database, folder, rounds).items():
        figure = f"{ratio:.2f} times ({ours:.1f} against {theirs:.1f} µs)"
        yield Row(f"CPU for a span, {protocol}", "Less than the Collector's", figure, ratio < 1)
