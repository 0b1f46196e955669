"""Many attachments in a row to a busy server, which must neither fail nor grow."""

import argparse
import re
import tempfile
from pathlib import Path

from benchmarks.launch_loop import positive
from harness.attach import WAYS, Footprint, serving
from harness.live import Live
from harness.rig import RUNTIMES, Rig

# The first attachments fill the allocator's arenas, and the pools of signals.
WARM_UP = 5
OPTIONS = [[], ["--sys-trace"], ["--kernel-trace"]]


def attach_often(live: Live, way: str, times: int) -> list[Footprint]:
    """The server's footprint after each attachment but the first few."""
    footprints = []
    with serving(live, way, pause_ms=5) as server:
        for number in range(WARM_UP + times):
            done = server.attach("--duration", "100ms", *OPTIONS[number % len(OPTIONS)])
            assert re.search(r"; lost 0$", done.stderr.strip()), done.stderr
            done.trace.unlink()
            footprints.append(server.footprint())
        assert re.search(r"\d kernels", server.attach("--duration", "2s").stderr), "it has hung"
        # On a busy machine, only this attachment is long enough for every thread to take part.
        footprints.append(server.footprint())
    return footprints[WARM_UP:]


def ends(footprints: list[Footprint]) -> tuple[Footprint, Footprint]:
    """The least of the first and of the last quarter: requests in flight add to each figure."""
    quarter = max(len(footprints) // 4, 1)
    first, last = (
        Footprint(*map(min, zip(*part, strict=True)))
        for part in (footprints[:quarter], footprints[-quarter:])
    )
    return first, last


def main() -> None:
    parser = argparse.ArgumentParser(prog="integration/test bench attachments", description=__doc__)
    parser.add_argument("--runtime", nargs="+", choices=RUNTIMES, default=RUNTIMES)
    parser.add_argument("--way", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--times", type=positive, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as folder:
        for runtime in args.runtime:
            for way in args.way:
                first, last = ends(attach_often(Live(Rig(runtime), Path(folder)), way, args.times))
                changes = zip(Footprint._fields, first, last, strict=True)
                print(f"{runtime}, {way}, {args.times} attachments:", end=" ")
                print(", ".join(f"{name} {a:,} to {b:,}" for name, a, b in changes), flush=True)


if __name__ == "__main__":
    main()
