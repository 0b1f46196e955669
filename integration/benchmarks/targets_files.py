"""The targets of reading recordings. Each of the `PARTS` gives some rows of `targets`."""

import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import median

from benchmarks import inputs
from benchmarks.bench import Bench, Row
from benchmarks.measure import Cost, measure
from harness.places import TOOLS


def cpu(cost: Cost) -> float:
    return cost.cpu_seconds


def export(command: Path, bench: Bench, *words: str | Path) -> Cost:
    return measure(command, "export", *words, "-o", bench.folder / "out.pftrace")


@cache
def own_file(command: Path, bench: Bench) -> Path:
    """The database, as this command writes it to Perfetto."""
    export(command, bench, bench.database)
    name = "ours" if command == bench.ours else "release"
    return (bench.folder / "out.pftrace").rename(bench.folder / f"{name}.pftrace")


def summary(bench: Bench) -> Iterator[Row]:
    turns = bench.in_turns(lambda command: measure(command, "summary", own_file(command, bench)))
    (release, ours), ratio = turns.medians(cpu), turns.ratio(cpu)
    what, figure = "`summary` of our own `.pftrace`", f"{ratio:.2f} times ({ours:.2f} s)"
    yield Row(what, "A quarter of the CPU", figure, ratio <= 0.25, f"{release:.2f} s")


def rocpd(bench: Bench) -> Iterator[Row]:
    def run(command: Path) -> tuple[float, float]:
        bare = float(measure(sys.executable, TOOLS / "rocpd-scan", bench.database).stdout)
        seconds = export(command, bench, bench.database).seconds
        return seconds / bare, seconds

    turns = bench.in_turns(run)
    release, ours = turns.medians(lambda it: it[0])
    figure = f"{ours:.2f} times ({median(it[1] for it in turns.ours):.2f} s)"
    target = "1.2 times a bare scan"
    yield Row("rocpd to Perfetto", target, figure, ours <= 1.2, f"{release:.2f} times")


def half_the_cpu(bench: Bench, name: str, recording: Path) -> Row:
    turns = bench.in_turns(lambda command: export(command, bench, recording))
    (release, ours), ratio = turns.medians(cpu), turns.ratio(cpu)
    figure = f"{ratio:.2f} times ({ours:.2f} s)"
    return Row(f"{name} to Perfetto", "Half the CPU", figure, ratio <= 0.5, f"{release:.2f} s")


def csv(bench: Bench) -> Iterator[Row]:
    tables = bench.folder / "tables"
    measure(bench.release, "export", bench.database, "-d", tables, "-o", "run", "-f", "csv")
    yield half_the_cpu(bench, "CSV", tables)


def pytorch(bench: Bench) -> Iterator[Row]:
    yield half_the_cpu(bench, "PyTorch", inputs.pytorch(bench.folder / "torch.json", 300_000))


PARTS = [summary, rocpd, csv, pytorch]
