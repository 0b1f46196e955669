"""Holds each reader and each output to this: ten times the input takes at most 11 times the CPU.

The readers write Perfetto files, and the outputs are of CSV files. It fails if one takes more.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import inputs
from benchmarks.launch_loop import positive
from benchmarks.measure import measure
from harness.command import binary
from harness.receiver import receiving

LIMIT = 11
RECORDS = 25_000
TO_PERFETTO = ["export", "-o", "{out}/x.pftrace"]

READERS: dict[str, inputs.Generator] = {
    "csv": inputs.csv,
    "json": inputs.rocprofv3_json,
    "rocpd": inputs.exported("rocpd"),
    "pftrace": inputs.exported("pftrace"),
    "rocprofv3-pftrace": inputs.rocprofv3_pftrace,
    "thread-trace": inputs.thread_traces,
    "pytorch": inputs.pytorch,
    "roctracer": inputs.roctracer,
    "rpd": inputs.rpd,
    "rocprof-db": inputs.rocprof_database,
    "rocprof-json": inputs.rocprof_json,
    "rocprof-csv": inputs.rocprof_csv,
}
# What is done with a reader's input besides.
OUTPUTS = {
    "csv": {
        **{
            f"-f {format}": ["export", "-d", "{out}", "-o", "x", "-f", format]
            for format in ("pftrace", "csv", "json", "rocpd")
        },
        "--stats": ["export", "-d", "{out}", "-o", "x", "-f", "csv", "--stats"],
        "Parquet": ["export", "-o", "{out}/x.parquet"],
        "spans": ["export", "-o", "{out}/x.otlp.jsonl"],
        "metrics": ["export", "--otlp-metrics", "{url}"],
        "--rotate": [*TO_PERFETTO, "--rotate", "100kb"],
        "a filter": [*TO_PERFETTO, "--kernel-include-regex", "scale_1"],
        "summary": ["summary"],
    },
    "pftrace": {"summary": ["summary"]},
    "pytorch": {"summary": ["summary"], "spans": ["export", "-o", "{out}/x.otlp.jsonl"]},
}


def cpu_seconds(words: list[str], recording: Path, out: Path, url: str) -> float:
    out.mkdir()
    command, *options = (word.format(out=out, url=url) for word in words)
    cost = measure(binary(release=True), command, recording, *options)
    shutil.rmtree(out)
    return cost.cpu_seconds


def cases(reader: str, records: int, rounds: int) -> Iterator[tuple[str, float, float]]:
    """Each output, with its least CPU time on the small input and on the large one."""
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as name:
        folder = Path(name)
        both = [READERS[reader](folder / str(size), size) for size in (records, 10 * records)]
        with receiving(folder / "received", "-discard") as receiver:
            out, (url, _) = folder / "out", receiver.over("http/protobuf")
            for output, words in {"Perfetto": TO_PERFETTO, **OUTPUTS.get(reader, {})}.items():
                runs = [[cpu_seconds(words, it, out, url) for it in both] for _ in range(rounds)]
                small, large = map(min, zip(*runs, strict=True))
                yield output, small, large


def main() -> None:
    parser = argparse.ArgumentParser(prog="integration/test bench scaling", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=READERS, default=READERS, help="readers")
    parser.add_argument("--records", type=positive, default=RECORDS, help="of the small input")
    parser.add_argument("--rounds", type=positive, default=3)
    args = parser.parse_args()
    print(f"| Input | Output | {args.records:,} records | Ten times as many | Ratio |")
    print("| --- | --- | --- | --- | --- |")
    failed = []
    for reader in args.only:
        for output, small, large in cases(reader, args.records, args.rounds):
            figures = f"{small:.3f} s | {large:.3f} s | {large / small:.1f}"
            print(f"| {reader} | {output} | {figures} |", flush=True)
            if large > LIMIT * small:
                failed.append(f"{reader} to {output}")
    if failed:
        raise SystemExit(f"more than {LIMIT} times: {', '.join(failed)}")


if __name__ == "__main__":
    main()
