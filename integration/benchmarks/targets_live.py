"""The targets of live tracing. Each of the `PARTS` gives some rows of `targets`."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.bench import Bench, Row
from benchmarks.launch import cost, untraced
from benchmarks.launch_loop import INSTANT_KERNELS, traced
from benchmarks.measure import example
from harness.command import environment
from harness.live import Live
from harness.rig import ROCM

PEER = Path(ROCM, "bin/rocprofv3") if ROCM and Path(ROCM, "bin/rocprofv3").exists() else None
NO_PEER = "rocprofv3 is not installed"
# With these, a launch makes four records: three calls and a kernel.
FOUR_RECORDS = ["--hip-trace", "--kernel-trace"]


def under_peer(
    live: Live, words: list[object], *options: str
) -> "subprocess.CompletedProcess[str]":
    command = [PEER, *options, "-f", "pftrace", "-d", live.folder / "peer", "--", *words]
    env = environment(live.rig.env(extra=INSTANT_KERNELS))
    return subprocess.run(
        list(map(str, command)), env=env, capture_output=True, text=True, check=True
    )


def launch(bench: Bench) -> Iterator[Row]:
    live, rounds = bench.live(), bench.rounds
    launches = 100_000
    runs = []
    for _ in range(rounds):
        bare, counting = (
            untraced(live.rig, launches),
            untraced(live.rig, launches, "libcounting.so"),
        )
        done, fault = traced(live, launches, opened=False)
        if fault:
            raise SystemExit(fault)
        # The peer is so much slower that fewer launches tell its cost as well.
        few = live.program(f"launch_loop {launches // 10}")
        theirs = cost(under_peer(live, few, "--runtime-trace").stdout).wall if PEER else 0
        runs.append((cost(done.stdout), counting, bare, theirs))
    ratio = median(ours.thread_cpu / counting.thread_cpu for ours, counting, *_ in runs)
    figure = f"{ratio:.2f} times ({median(run[0].thread_cpu for run in runs):,.0f} ns)"
    yield Row(
        "A launch, thread CPU time", "1.25 times hooks that only count", figure, ratio <= 1.25
    )
    added = median(ours.wall - bare.wall for ours, _, bare, _ in runs)
    peer = median(theirs - bare.wall for *_, bare, theirs in runs)
    beside = f"rocprofv3 adds {peer:,.0f} ns" if PEER else NO_PEER
    met = added * 15 <= peer if PEER else None
    yield Row("Time added to a launch", "1/15 of rocprofv3's", f"{added:,.0f} ns; {beside}", met)


def ring(bench: Bench) -> Iterator[Row]:
    def run(threads: int) -> list[float]:
        printed = subprocess.check_output([example("ring_write"), str(threads)], text=True)
        return [float(figure) for figure in printed.split()]

    runs = [run(1) + run(8) for _ in range(bench.rounds)]
    one, with_clock, eight, _unused = (median(column) for column in zip(*runs, strict=True))
    figure = f"{one:.0f} ns, and {eight:.0f} ns with 8 threads; {with_clock:.0f} ns with its time"
    met = one <= 30 and eight <= 1.25 * one
    yield Row("Writing one record to a ring", "30 ns, with any number of threads", figure, met)


def million(bench: Bench) -> Iterator[Row]:
    live, rounds = bench.live(), bench.rounds
    _, fault = traced(live, 1_000_000)
    figure = fault or "every kernel and flow is in Perfetto"
    yield Row("A million launches at full speed", "No loss", figure, not fault)

    program, waits = live.program("launch_loop 250000"), []
    for _round in range(rounds):
        stamped = ["sh", "-c", '"$@" && date +%s.%N', "sh", *program]
        done = live(stamped, *FOUR_RECORDS, env=INSTANT_KERNELS)
        waits.append(time.time() - float(done.stdout.split()[-1]))
    figure, met = f"{median(waits):.2f} s; {NO_PEER}", None
    if PEER:
        # It writes from within the program, so this is all its time but that of the launches.
        began = time.perf_counter()
        looped = cost(under_peer(live, program, *FOUR_RECORDS).stdout).wall * 250_000 / 1e9
        peer = time.perf_counter() - began - looped
        figure, met = f"{median(waits):.2f} s; rocprofv3 {peer:.1f} s", median(waits) * 100 <= peer
    yield Row("Exit after a million records", "1/100 of rocprofv3's", figure, met)


def memory(bench: Bench) -> Iterator[Row]:
    live, rounds = bench.live(), bench.rounds
    peak = live.folder / "peak"
    program = ["/usr/bin/time", "-f", "%M", "-o", peak, *live.program("shared_streams 8 8 2000")]
    added = []
    for _ in range(rounds):
        env = environment(live.rig.env())
        subprocess.run(list(map(str, program)), env=env, stdout=subprocess.DEVNULL, check=True)
        bare = int(peak.read_text())
        live(program)
        added.append((int(peak.read_text()) - bare) * 1024 / 1e6)
    figure = median(added)
    yield Row("Memory added to a program with 8 threads", "32 MB", f"{figure:.0f} MB", figure <= 32)


PARTS = [launch, ring, million, memory]
