"""Traces `launch_loop` many times, and counts the runs that crash or lack a kernel."""

import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.launch_loop import parser, positive, traced
from harness.live import Live
from harness.rig import Rig


def main() -> None:
    options = parser("crashes", __doc__)
    options.add_argument("--runs", type=positive, default=500)
    options.add_argument("--open-every", type=positive, default=50, help="runs for each one opened")
    args = options.parse_args()
    faults = Counter[str]()
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as folder:
        for run in range(1, args.runs + 1):
            for runtime in args.runtime:
                live = Live(Rig(runtime), Path(folder), release=True)
                _, fault = traced(live, args.launches, opened=run % args.open_every == 0)
                if fault:
                    faults[runtime] += 1
                    print(f"{runtime}, run {run}: {fault}", flush=True)
            if run % 25 == 0 or run == args.runs:
                whole = ", ".join(f"{run - faults[name]} on {name}" for name in args.runtime)
                print(f"whole, of {run} runs of {args.launches:,} launches: {whole}", flush=True)
    raise SystemExit(1 if faults else 0)


if __name__ == "__main__":
    main()
