"""The targets of reading recordings. Each of the `PARTS` gives some rows of `targets`."""

import json
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import median

from benchmarks import scaling
from benchmarks.bench import Bench, Missing, Row
from benchmarks.measure import Cost, cpu, measure
from harness.places import CORPUS, TOOLS
from harness.reference.rocpd import count

PYTORCH_TRACES = {
    "A ResNet's PyTorch trace": "mi300-resnet-train/resnet_act_checkpoint.json.gz",
    "A PyTorch trace of four ranks": "four-ranks-merged/merged_all_events.json.gz",
}


def export(command: Path, bench: Bench, *words: str | Path) -> Cost:
    return measure(command, "export", *words, "-o", bench.folder / "out.pftrace")


@cache
def own_file(command: Path, bench: Bench) -> Path:
    """The database, as this command writes it to Perfetto."""
    export(command, bench, bench.database)
    name = "ours" if command == bench.ours else "release"
    return (bench.folder / "out.pftrace").rename(bench.folder / f"{name}.pftrace")


def summary(bench: Bench) -> Iterator[Row]:
    def run(command: Path) -> Cost:
        # Ours fails if it asks for a temporary file.
        folder = bench.folder / "absent" if command == bench.ours else bench.folder
        return measure("env", f"TMPDIR={folder}", command, "summary", own_file(command, bench))

    turns = bench.in_turns(run)
    (release, ours), ratio = turns.medians(cpu), turns.ratio(cpu)
    what, target = "`summary` of our own `.pftrace`", "No temporary files, a quarter of the CPU"
    figure = f"None; {ratio:.2f} times ({ours:.2f} s)"
    yield Row(what, target, figure, ratio <= 0.25, f"{release:.2f} s")


def window(bench: Bench) -> Iterator[Row]:
    """A window of a tenth, in the middle, is held to twice its share of the whole's cost."""
    found = measure(bench.ours, "summary", "--json", own_file(bench.ours, bench)).stdout
    tenth = max(gpu["span_ns"] for gpu in json.loads(found)["gpus"]) // 10

    def run(command: Path) -> tuple[float, float]:
        file, stretch = own_file(command, bench), f"{5 * tenth}ns:{6 * tenth}ns"
        part = cpu(export(command, bench, file, "--time-window", stretch))
        return part / cpu(export(command, bench, file)), part

    turns = bench.in_turns(run)
    shares, seconds = turns.medians(lambda it: it[0]), turns.medians(lambda it: it[1])
    release, ours = (
        f"{share:.0%} of the whole's CPU ({part:.2f} s)"
        for share, part in zip(shares, seconds, strict=True)
    )
    what, target = "`--time-window` on it, for a tenth", "Costs what the window holds"
    yield Row(what, target, ours, shares[1] <= 0.2, release)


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
    files = (own_file(command, bench) for command in (bench.release, bench.ours))
    release, ours = (file.stat().st_size / count(bench.database) for file in files)
    target, figure = "12 bytes a record", f"{ours:.1f} bytes"
    yield Row("Size of that file", target, figure, ours <= 12, f"{release:.1f} bytes")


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
    for name, file in PYTORCH_TRACES.items():
        if not (trace := CORPUS / "kineto" / file).is_file():
            raise Missing(f"{trace} is absent")
        yield half_the_cpu(bench, name, trace)


def growth(bench: Bench) -> Iterator[Row]:
    """`bench scaling` has the figures of each."""
    ratios = {
        f"{reader} to {output}": large / small
        for reader in scaling.READERS
        for output, small, large in scaling.cases(reader, scaling.RECORDS, min(bench.rounds, 3))
    }
    worst = max(ratios, key=ratios.__getitem__)
    figure = f"{min(ratios.values()):.1f} to {ratios[worst]:.1f} times; the most is {worst}"
    what = f"Ten times the input, for {len(ratios)} readers and outputs"
    yield Row(what, f"{scaling.LIMIT} times the CPU", figure, ratios[worst] <= scaling.LIMIT)


PARTS = [summary, window, rocpd, csv, pytorch, growth]
