"""The cost of a launch under `--source sdk`, and under a tool of the SDK that discards records."""

import tempfile
from pathlib import Path

from benchmarks.launch import Cost, cost, report
from benchmarks.launch_loop import INSTANT_KERNELS, parser, positive, traced
from harness.live import Live
from harness.rig import Rig
from harness.sdk import HAS_SDK


def main() -> None:
    options = parser("sdk", __doc__)
    options.add_argument("--rounds", type=positive, default=9)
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
            done, fault = traced(live, args.launches)
            if fault:
                raise SystemExit(f"the traced run is not whole: {fault}")
            costs["traced"].append(cost(done.stdout))
    print(f"{args.launches:,} launches, none lost; medians of {args.rounds} rounds")
    report(costs, "minimal")


if __name__ == "__main__":
    main()
