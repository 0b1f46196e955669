"""What the short summary adds to the CPU time of `rocspan run` itself."""

import statistics
import tempfile
from pathlib import Path

from benchmarks import launch_loop
from benchmarks.measure import cpu_seconds_in
from harness.live import Live
from harness.rig import Rig

# The program's parent is rocspan, which has emptied the rings two seconds later.
THEN_THE_PARENTS_TIMES = '"$@" >/dev/null && sleep 2 && cat /proc/$PPID/stat'


def cpu_seconds(live: Live, launches: int, log_level: str) -> float:
    command = ["sh", "-c", THEN_THE_PARENTS_TIMES, "sh", *live.program(f"launch_loop {launches}")]
    done = live(command, "--log-level", log_level, env=launch_loop.INSTANT_KERNELS)
    if ("Kernels: " in done.stderr) != (log_level == "info"):
        raise SystemExit(f"the log level does not switch the summary:\n{done.stderr}")
    return cpu_seconds_in(done.stdout)


def main() -> None:
    parser = launch_loop.parser("summary", __doc__)
    parser.add_argument("--rounds", type=launch_loop.positive, default=5)
    parser.set_defaults(launches=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        live = Live(Rig(options.runtime[0]), Path(folder), release=True)
        rounds = [
            [cpu_seconds(live, options.launches, level) for level in ("warning", "info")]
            for _ in range(options.rounds)
        ]
    without, with_it = map(statistics.median, zip(*rounds, strict=True))
    print(f"{options.launches:,} launches: {without:.2f} s without the summary, ", end="")
    print(f"{with_it:.2f} s with it ({with_it / without:.2f}x)")


if __name__ == "__main__":
    main()
