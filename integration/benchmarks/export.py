"""Times `rocspan export` of a rocpd database against SQLite's bare scan of it."""

import argparse
import lzma
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.measure import Cost, measure
from harness.command import binary
from harness.exactness import assert_exact
from harness.places import CORPUS, TOOLS
from harness.reference import rocpd


@dataclass(frozen=True)
class Export:
    """A row of the table."""

    name: str
    output: str
    check: Callable[[Path, Path], str]
    """Compares the output with the database, and says what it found."""
    format: str | None = None
    """That of `-f`, under which `output` has rocprofv3's name."""

    def options(self, folder: Path) -> list[str | Path]:
        if self.format:
            return ["-o", folder / "out", "-f", self.format]
        return ["-o", folder / self.output]


def check_perfetto(trace: Path, database: Path) -> str:
    found = assert_exact(trace, database)
    return f"{len(found.slices):,} slices and {len(found.flows):,} flows, all exact"


def check_read_back(output: Path, database: Path) -> str:
    trace = output.with_name("read-back.pftrace")
    measure(binary(release=True), "export", output, "-o", trace)
    return f"read back, {check_perfetto(trace, database)}"


EXPORTS = [
    Export("Perfetto", "out.pftrace", check_perfetto),
    Export("-f pftrace", "out_results.pftrace", check_read_back, "pftrace"),
    Export("-f rocpd", "out_results.db", check_read_back, "rocpd"),
]


def unpacked(database: Path, folder: Path) -> Path:
    if database.suffix != ".xz":
        return database
    with lzma.open(database) as packed, (folder / database.stem).open("wb") as plain:
        shutil.copyfileobj(packed, plain)
    return folder / database.stem


def run(database: Path, folder: Path, rounds: int, check: bool) -> None:
    rocspan = binary(release=True)
    scans: list[float] = []
    costs: dict[Export, list[Cost]] = {export: [] for export in EXPORTS}
    # Taking turns spreads the machine's noise over all. The first round only warms the page cache.
    for _ in range(1 + rounds):
        scans.append(float(measure(sys.executable, TOOLS / "rocpd-scan", database).stdout))
        for export, runs in costs.items():
            runs.append(measure(rocspan, "export", database, *export.options(folder)))

    records = rocpd.count(database)
    print(f"{database.name}: {records:,} records; medians of {rounds} rounds")
    print(f"{'':12}{'seconds':>9}{'CPU s':>9}{'x scan':>9}{'peak MB':>9}{'bytes/record':>14}")
    print(f"{'rocpd-scan':12}{median(scans[1:]):9.2f}")
    for export, (_, *runs) in costs.items():
        print(
            f"{export.name:12}{median(cost.seconds for cost in runs):9.2f}"
            f"{median(cost.cpu_seconds for cost in runs):9.2f}"
            f"{median(c.seconds / scan for c, scan in zip(runs, scans[1:], strict=True)):9.2f}"
            f"{max(cost.peak_bytes for cost in runs) / 1e6:9.0f}"
            f"{(folder / export.output).stat().st_size / records:14.1f}",
            flush=True,
        )
    for export in EXPORTS if check else []:
        print(f"{export.name}: {export.check(folder / export.output, database)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="integration/test bench export", description=__doc__)
    default = CORPUS / "bench" / "launches_results.db.xz"
    parser.add_argument("database", nargs="?", type=Path, default=default, help=".db or .db.xz")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--check", action="store_true", help="then check every slice and flow")
    args = parser.parse_args()
    if not args.database.is_file():
        parser.error(f"{args.database} is absent: name a rocpd database")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as name:
        run(unpacked(args.database, Path(name)), Path(name), args.rounds, args.check)


if __name__ == "__main__":
    main()
