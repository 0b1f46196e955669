"""The instructions of a launch: untraced, under a dormant probe, and after an attachment."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import callgrind
from benchmarks.launch_loop import INSTANT_KERNELS, positive
from harness.attach import running
from harness.live import Live, ask
from harness.rig import RUNTIMES, Rig
from harness.waiting import wait_until


def instructions(live: Live, case: str, launches: int) -> float:
    """What runs inside `hipLaunchKernel`, for each launch of the last batch."""
    counts = live.folder / "counts"
    # The counts start again with each batch.
    counting = [*callgrind.command(counts, "hipLaunchKernel"), "--zero-before=roctxRangePushA"]
    way = "plain" if case == "untraced" else "dormant"
    with running(live, way, [*counting, *live.program("on_demand")], INSTANT_KERNELS) as program:
        assert ask(program.process, launches) == "done"
        if case in ("detached", "attached"):
            with program.attached() as attachment:
                assert ask(program.process, launches) == "done"
                if case == "attached":
                    live.finish(program.process)
                assert f"{launches:,} kernels" in attachment.detach().stderr
        if case == "detached":
            wait_until("the probe is asleep", program.is_asleep)
        if case != "attached":
            assert live.finish(program.process, f"{launches}\n").status == 0
    return callgrind.total(counts) / launches


def main() -> None:
    parser = argparse.ArgumentParser(prog="integration/test bench dormant", description=__doc__)
    parser.add_argument("--runtime", nargs="+", choices=RUNTIMES, default=RUNTIMES)
    parser.add_argument("--launches", type=positive, default=2000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rocspan-bench-") as folder:
        for runtime in args.runtime:
            live = Live(Rig(runtime), Path(folder))
            baseline = instructions(live, "untraced", args.launches)
            print(f"{runtime}: {args.launches:,} launches\n  untraced {baseline:8,.0f}", flush=True)
            for case in ("dormant", "detached", "attached"):
                count = instructions(live, case, args.launches)
                print(f"  {case:8} {count:8,.0f} {count / baseline - 1:+7.2%}", flush=True)


if __name__ == "__main__":
    main()
