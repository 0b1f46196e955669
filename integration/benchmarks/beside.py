"""What `rocspan run` and rocprofv3 add to a launch beside an idle tool of rocprofiler-sdk.

PyTorch has such a tool. It fails if rocspan adds more than a fifth of what rocprofv3 does.
"""

import shutil
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.launch import Cost, cost, report
from benchmarks.launch_loop import INSTANT_KERNELS, parser, positive
from harness.live import Live, tally
from harness.rig import ROCM, Rig
from harness.sdk import HAS_SDK
from harness.sdk_beside import REAL, OtherTool

TARGET = 0.2


def one_round(live: Live, launches: int) -> dict[str, Cost]:
    program = live.program(f"launch_loop {launches}")
    idle = OtherTool(live, REAL).env("never") | INSTANT_KERNELS
    theirs = live.folder / "theirs"
    rocprofv3 = [Path(ROCM, "bin/rocprofv3"), "--hip-trace", "--kernel-trace", "-f", "csv"]
    runs = {
        "no tool": live.untraced(program, INSTANT_KERNELS),
        "idle tool": live.untraced(program, idle),
        "rocspan": live(program, env=idle),
        "rocprofv3": live.untraced([*rocprofv3, "-d", theirs, "--", *program], idle),
    }
    found, [listed] = tally(live.trace), theirs.glob("*/*_kernel_trace.csv")
    counts = found.of("kernel").get("empty_kernel", 0), listed.read_text().count("empty_kernel")
    shutil.rmtree(theirs)
    # The program makes one launch before those that it times.
    if counts != (launches + 1,) * 2 or found.lost:
        raise SystemExit(f"rocspan and rocprofv3 have {counts} kernels, and {found.lost} are lost")
    return {name: cost(done.stdout) for name, done in runs.items()}


def main() -> None:
    options = parser("beside", __doc__)
    options.add_argument("--rounds", type=positive, default=9)
    args = options.parse_args()
    if not HAS_SDK:
        options.error("set ROCSPAN_TEST_ROCM to a ROCm that has rocprofiler-sdk")
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as folder:
        live = Live(Rig("installed"), Path(folder), release=True).of("auto")
        rounds = [one_round(live, args.launches) for _ in range(args.rounds)]
    print(f"{args.launches:,} launches, none lost; medians of {args.rounds} rounds")
    report({name: [costs[name] for costs in rounds] for name in rounds[0]}, "idle tool")
    ratios = []
    for at, clock in enumerate(["wall time", "the thread's CPU"]):
        ours, theirs = (
            median(costs[name][at] - costs["idle tool"][at] for costs in rounds)
            for name in ("rocspan", "rocprofv3")
        )
        ratios.append(ours / theirs)
        print(f"added to {clock}: {ours:,.0f} ns against {theirs:,.0f}: {ratios[-1]:.2f} times")
    if max(ratios) > TARGET:
        raise SystemExit(f"the target is {TARGET} times")


if __name__ == "__main__":
    main()
