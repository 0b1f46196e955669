"""The cost of a launch under `--source sdk`, and under a tool of the SDK that discards records.

The SDK makes a launch sleep while 16 kernels are unreported, so times depend on how threads happen
to share the cores. Instructions do not, and are counted too.
"""

import tempfile
from pathlib import Path

from benchmarks import callgrind
from benchmarks.launch import Cost, cost, report
from benchmarks.launch_loop import INSTANT_KERNELS, parser, positive, traced
from harness.live import Live
from harness.rig import Rig
from harness.sdk import HAS_SDK

# A launch, and the SDK's handling of its completion on another thread.
COUNTED = ["hipLaunchKernel", "*AsyncSignalHandler(long*"]


def instructions(live: Live, minimal: dict[str, str] | None) -> float:
    """For each launch. The difference of two runs leaves out what happens only once."""
    counts = live.folder / "counts"
    counting = callgrind.command(counts, *COUNTED)

    def total(launches: int) -> int:
        program = [*counting, *map(str, live.program(f"launch_loop {launches}"))]
        command = program if minimal else live.command(program)
        with live.started(command, env=minimal or INSTANT_KERNELS) as process:
            done = live.finish(process)
        if f" {launches + 1} kernels" not in (done.stdout + done.stderr).replace(",", ""):
            raise SystemExit(f"not every kernel was seen: {done.stdout}{done.stderr}")
        return callgrind.total(counts)

    return (total(3000) - total(1000)) / 2000


def main() -> None:
    options = parser("sdk", __doc__)
    options.add_argument("--rounds", type=positive, default=25)
    args = options.parse_args()
    if not HAS_SDK:
        options.error("set ROCSPAN_TEST_ROCM to a ROCm that has rocprofiler-sdk")
    rig = Rig("installed")
    minimal = {**INSTANT_KERNELS, "ROCP_TOOL_LIBRARIES": str(rig.path("libminimal.so"))}
    costs: dict[str, list[Cost]] = {"minimal": [], "traced": []}
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as folder:
        live = Live(rig, Path(folder), release=True).of("sdk")
        for _ in range(args.rounds):
            costs["minimal"].append(
                cost(rig.untraced("launch_loop", args.launches, env=minimal).stdout)
            )
            done, fault = traced(live, args.launches, opened=False)
            if fault:
                raise SystemExit(f"the traced run is not whole: {fault}")
            costs["traced"].append(cost(done.stdout))
        print(f"{args.launches:,} launches, none lost; medians of {args.rounds} rounds")
        report(costs, "minimal")
        least, ours = instructions(live, minimal), instructions(live, None)
    print(f"instructions: minimal {least:,.0f}, traced {ours:,.0f}: {ours / least:.2f} times")


if __name__ == "__main__":
    main()
