"""What the benchmarks that trace `launch_loop` share."""

import argparse

from harness.live import Live, Traced, tally
from harness.rig import RUNTIMES

# Kernels that take no time leave only the host's cost, and give the runtime's races their chance.
INSTANT_KERNELS = {"NULLGPU_KERNEL_NS": "0"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def parser(name: str, description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog=f"integration/test bench {name}", description=description)
    made.add_argument("--runtime", nargs="+", choices=RUNTIMES, default=RUNTIMES)
    made.add_argument("--launches", type=positive, default=100_000)
    return made


def traced(live: Live, launches: int, opened: bool = True) -> tuple[Traced, str | None]:
    """One run under the default settings, and what is wrong with it.

    Unless the trace is `opened`, which takes longer than the run, rocspan's own counts are taken.
    """
    done = live(f"launch_loop {launches}", env=INSTANT_KERNELS, status=None)
    if done.status != 0:
        return done, f"status {done.status}: {done.stderr.strip()}"
    # The program makes one launch before those that it times.
    count = f"{launches + 1:,}"
    words = (f" {count} kernels", f"linked {count} of {count} ", "lost 0")
    if not all(word in done.stderr for word in words):
        return done, done.stderr.strip()
    if not opened:
        return done, None
    found = tally(done.trace)
    kernels = found.of("kernel").get("empty_kernel", 0)
    if kernels != launches + 1 or found.flows < kernels or found.lost:
        return done, f"{kernels:,} kernels, {found.flows:,} flows, {found.lost:,} records lost"
    return done, None
