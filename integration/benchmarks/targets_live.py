"""The targets of live tracing under load. Each of the `PARTS` gives some rows of `targets`."""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.bench import Bench, Row
from benchmarks.launch_loop import INSTANT_KERNELS, traced
from benchmarks.measure import example, measure, peak_kb
from harness.command import environment
from harness.live import Live, Traced

# With these, a launch makes four records: three calls and a kernel.
FOUR_RECORDS = ["--hip-trace", "--kernel-trace"]
POLLS = 36_000_000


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
    _, fault = traced(bench.live(), 1_000_000)
    figure = fault or "every kernel and flow is in Perfetto"
    yield Row("A million launches at full speed", "No loss", figure, not fault)

    def exit_seconds(command: Path) -> float:
        live = bench.live(command)
        stamped = ["sh", "-c", '"$@" && date +%s.%N', "sh", *live.program("launch_loop 250000")]
        done = live(stamped, *FOUR_RECORDS, env=INSTANT_KERNELS)
        return time.time() - float(done.stdout.split()[-1])

    release, ours = bench.in_turns(exit_seconds).medians(float)
    yield Row("Exit after a million records", "", f"{ours:.2f} s", None, f"{release:.2f} s")


def with_peak(live: Live, program: str) -> tuple[Traced, float]:
    """A run, and the most megabytes that rocspan itself had in it."""
    peak = 0
    with live.started(live.command(program)) as rocspan:
        while rocspan.poll() is None:
            peak = max(peak, peak_kb(rocspan.pid) or 0)
            time.sleep(0.02)
        return live.finish(rocspan), peak * 1024 / 1e6


def polls(bench: Bench) -> Iterator[Row]:
    def once(command: Path) -> tuple[Traced, float, str]:
        began = time.perf_counter()
        done, peak = with_peak(bench.live(command, "hip7"), f"poll_loop {POLLS}")
        [lost] = re.findall(r"; lost ([\d,]+)", done.stderr)
        seconds, size = time.perf_counter() - began, done.trace.stat().st_size / 1e6
        return done, peak, f"{peak:,.0f} MB, {seconds:.0f} s, a file of {size:.1f} MB, {lost} lost"

    (*_, release), (done, peak, figure) = once(bench.release), once(bench.ours)
    steps, made = (int(word) for word in done.stdout.split()[::2])
    summary = json.loads(measure(bench.ours, "summary", "--json", done.trace).stdout)
    counted = {row["name"]: row["calls"] for row in summary["calls"] + summary["ranges"]}
    is_whole = (counted["step"], counted["hipEventQuery"]) == (steps, made)
    figure += f"; {'every' if is_whole else 'NOT every'} step and poll is in the summary"
    what, target = "36 million polls of `hipEventQuery`", "No loss, in 100 MB"
    yield Row(what, target, figure, is_whole and peak <= 100, release)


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


def ended_threads(bench: Bench) -> Iterator[Row]:
    few, many = 10_000, 110_000

    def bytes_each(command: Path) -> float:
        live = bench.live(command)
        first, second = (with_peak(live, f"short_threads {count}")[1] for count in (few, many))
        return max(second - first, 0) * 1e6 / (many - few)

    release, ours = bytes_each(bench.release), bytes_each(bench.ours)
    what, figure = "Memory kept for each thread that has ended", f"{ours:.0f} bytes"
    yield Row(what, "Under 50 bytes", figure, ours < 50, f"{release:.0f} bytes")


PARTS = [ring, million, polls, memory, ended_threads]
