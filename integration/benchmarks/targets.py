"""Prints the table of docs/performance.md: each target, from interleaved runs.

With ROCSPAN_TEST_ROCM naming a ROCm that has rocprofv3, that is measured in the same run.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import targets_files, targets_live
from benchmarks.export import unpacked
from benchmarks.launch_loop import positive
from benchmarks.measure import Row
from harness.command import binary
from harness.live import Live
from harness.places import CORPUS, ROOT
from harness.rig import RUNTIMES, Rig

PARTS = ["launch", "ring", "million", "memory", "rocpd", "csv", "json", "otlp"]


def rows(part: str, folder: Path, database: Path, rounds: int) -> Iterator[Row]:
    if part in ("rocpd", "csv", "otlp") and not database.is_file():
        yield Row(part, "", f"not measured: {database} is absent", None)
    elif hasattr(targets_live, part):
        live = Live(Rig(RUNTIMES[-1]), folder, release=True, source="runtime")
        yield from getattr(targets_live, part)(live, rounds)
    else:
        plain = folder / database.stem
        if part != "json" and not plain.exists():
            plain = unpacked(database, folder)
        yield from getattr(targets_files, part)(plain, folder, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="integration/test bench targets", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=positive, default=5)
    default = CORPUS / "bench" / "launches_results.db.xz"
    parser.add_argument("--database", type=Path, default=default, help="rocpd, as .db or .db.xz")
    args = parser.parse_args()
    binary(release=True)
    for name in ("bare_parse", "ring_write"):
        subprocess.run(
            ["cargo", "build", "-q", "--release", "--example", name], cwd=ROOT, check=True
        )
    print("| What | Target | Measured | Met |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as name:
        for part in args.only:
            for row in rows(part, Path(name), args.database, args.rounds):
                met = {True: "yes", False: "**no**", None: ""}[row.met]
                print(f"| {row.what} | {row.target} | {row.measured} | {met} |", flush=True)


if __name__ == "__main__":
    main()
