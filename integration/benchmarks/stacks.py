"""What a stack adds to a launch from Python. It fails if 40 Python frames add more than 1 us."""

import argparse
import random
import tempfile
from pathlib import Path
from statistics import median, quantiles

from benchmarks.launch_loop import INSTANT_KERNELS, positive
from harness import stacks
from harness.live import Live
from harness.rig import Rig

FRAMES = 40
LIMIT_NS = 1000
WAYS = {"none": [], "python": ["--stacks", "python"], "native": ["--stacks", "native"]}


def launch_ns(live: Live, version: str, way: str, launches: int) -> int:
    program = [stacks.cpython(version), stacks.SOURCES / "timed.py", FRAMES, launches]
    done = live(program, *WAYS[way], env={**stacks.launcher_env(live.rig), **INSTANT_KERNELS})
    if "lost 0" not in done.stderr:
        raise SystemExit(f"the run is not whole: {done.stderr}")
    return int(done.stdout)


def depth(live: Live, version: str, way: str) -> int:
    """How many frames each launch is given in this way."""
    launch_ns(live, version, way, 1)
    [frames] = {len(it.stack) for it in stacks.operations(live.trace)}
    return frames


def compare(live: Live, version: str, launches: int, rounds: int) -> bool:
    frames = {way: depth(live, version, way) for way in WAYS}
    assert frames["python"] == FRAMES
    costs: dict[str, list[int]] = {way: [] for way in WAYS}
    # Taking turns spreads the machine's noise over all ways.
    for turn in range(rounds):
        for way in random.Random(turn).sample(list(WAYS), len(WAYS)):
            costs[way].append(launch_ns(live, version, way, launches))
    added = {way: [a - b for a, b in zip(costs[way], costs["none"], strict=True)] for way in WAYS}
    for way in WAYS:
        low, middle, high = quantiles(added[way], method="inclusive")
        more = f"{middle:+8.0f} ({low:+.0f} to {high:+.0f})" if frames[way] else ""
        print(f"{version:8}{way:8}{frames[way]:7}{median(costs[way]):8.0f}{more}", flush=True)
    return median(added["python"]) <= LIMIT_NS


def main() -> None:
    options = argparse.ArgumentParser(prog="integration/test bench stacks", description=__doc__)
    options.add_argument("--python", nargs="+", choices=stacks.VERSIONS, default=stacks.VERSIONS)
    options.add_argument("--launches", type=positive, default=20_000)
    options.add_argument("--rounds", type=positive, default=11)
    args = options.parse_args()
    print(f"{'Python':8}{'stacks':8}{'frames':>7}{'CPU ns':>8}{'added':>8} (middle half of rounds)")
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as folder:
        live = Live(Rig(stacks.RUNTIME), Path(folder), release=True)
        met = [compare(live, it, args.launches, max(args.rounds, 2)) for it in args.python]
    if not all(met):
        raise SystemExit(f"{FRAMES} Python frames add more than {LIMIT_NS} ns to a launch")


if __name__ == "__main__":
    main()
