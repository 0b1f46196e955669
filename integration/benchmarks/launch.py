"""The cost of a launch: untraced, under hooks that only count, and under `rocspan run`."""

import re
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.launch_loop import INSTANT_KERNELS, parser, positive, traced
from harness.live import Live
from harness.rig import Rig


class Cost(NamedTuple):
    """Nanoseconds for each launch."""

    wall: int
    thread_cpu: int


def cost(stdout: str) -> Cost:
    return Cost(*map(int, re.findall(r"(\d+) ns", stdout)))


def untraced(rig: Rig, launches: int, *preload: str) -> Cost:
    libraries = [rig.env().get("LD_PRELOAD", ""), *(str(rig.path(name)) for name in preload)]
    env = {**INSTANT_KERNELS, "LD_PRELOAD": " ".join(libraries)}
    # HIP 6.4's own dispatch records crash now and then, which says nothing of their cost.
    for _ in range(3):
        done = rig.untraced("launch_loop", launches, env=env)
        if done.returncode == 0:
            assert not preload or re.search(r"and [1-9]\d* kernels", done.stdout), "nothing counted"
            return cost(done.stdout)
        print(f"{rig.runtime}: a baseline ended with {done.returncode}, and is run again")
    raise SystemExit(done.stderr)


def compare(live: Live, launches: int, rounds: int) -> None:
    costs: dict[str, list[Cost]] = {"untraced": [], "counting": [], "traced": []}
    # Taking turns spreads the machine's noise over all three.
    for _ in range(rounds):
        costs["untraced"].append(untraced(live.rig, launches))
        costs["counting"].append(untraced(live.rig, launches, "libcounting.so"))
        done, fault = traced(live, launches)
        if fault:
            raise SystemExit(f"{live.rig.runtime}: the traced run is not whole: {fault}")
        costs["traced"].append(cost(done.stdout))

    print(f"{live.rig.runtime}: {launches:,} launches, none lost; medians of {rounds} rounds")
    report(costs, "counting")


def report(costs: dict[str, list[Cost]], baseline_name: str) -> None:
    print(f"{'':10}{'wall ns':>10}{'CPU ns':>10}   CPU / {baseline_name} (least to most)")
    for name, runs in costs.items():
        pairs = zip(runs, costs[baseline_name], strict=True)
        ratios = [ours.thread_cpu / baseline.thread_cpu for ours, baseline in pairs]
        print(
            f"{name:10}{median(run.wall for run in runs):10.0f}"
            f"{median(run.thread_cpu for run in runs):10.0f}"
            f"   {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


def main() -> None:
    options = parser("launch", __doc__)
    options.add_argument("--rounds", type=positive, default=9)
    args = options.parse_args()
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as folder:
        for runtime in args.runtime:
            compare(Live(Rig(runtime), Path(folder), release=True), args.launches, args.rounds)


if __name__ == "__main__":
    main()
