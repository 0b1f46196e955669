"""Prints the table of docs/performance.md: each target, from runs in turns with a release.

With ROCSPAN_TEST_ROCM naming a ROCm that has rocprofv3, that is measured in the same run.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import targets_files, targets_launches, targets_live, targets_spans
from benchmarks.bench import Bench, Missing, Row
from benchmarks.launch_loop import positive
from harness.places import CORPUS

MODULES = targets_launches.PARTS, targets_live.PARTS, targets_files.PARTS, targets_spans.PARTS
PARTS = {part.__name__: part for parts in MODULES for part in parts}


def show(row: Row) -> None:
    met = {True: "yes", False: "**no**", None: ""}[row.met]
    print(f"| {row.what} | {row.release} | {row.target} | {row.measured} | {met} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="integration/test bench targets", description=__doc__)
    parser.add_argument("--baseline", type=Path, required=True, help="the release's command")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=positive, default=5)
    default = CORPUS / "bench" / "launches_results.db.xz"
    parser.add_argument("--database", type=Path, default=default, help="rocpd, as .db or .db.xz")
    args = parser.parse_args()
    if not args.baseline.is_file():
        parser.error(f"{args.baseline} is absent")
    print("| What | Release | Target | Measured | Met |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as folder:
        bench = Bench(Path(folder), args.rounds, args.baseline.resolve(), args.database)
        for name in args.only:
            try:
                for row in PARTS[name](bench):
                    show(row)
            except Missing as lack:
                show(Row(name, "", f"not measured: {lack}", None))


if __name__ == "__main__":
    main()
