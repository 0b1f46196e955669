"""What tracing adds to launches. Each of the `PARTS` gives some rows of `targets`."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

from benchmarks.bench import Bench, Row
from benchmarks.launch import cost
from benchmarks.launch_loop import INSTANT_KERNELS
from benchmarks.measure import children_cpu_seconds
from harness import apps
from harness.code_objects import of_empty_kernels
from harness.live import Live, Traced, Words
from harness.rig import ROCM

PEER = Path(ROCM, "bin/rocprofv3") if ROCM and Path(ROCM, "bin/rocprofv3").exists() else None
LAUNCHES = 400_000
# The peer is so much slower that fewer launches tell its cost as well.
PEER_LAUNCHES = 20_000
TOKENS, REPETITIONS = 4, 150


class Run(NamedTuple):
    done: Traced
    cpu_seconds: float
    """Of all processes, to the end of the last."""


class Round(NamedTuple):
    untraced: Run
    release: Run
    ours: Run


def run(
    live: Live, program: str | Words, options: Words | None, env: Mapping[str, str] | None = None
) -> Run:
    """With `None` for options, it is not traced."""
    env = {**INSTANT_KERNELS, **(env or {})}
    before = children_cpu_seconds()
    done = live.untraced(program, env) if options is None else live(program, *options, env=env)
    if done.status != 0 or (options is not None and "lost 0" not in done.stderr):
        raise SystemExit(f"{program} ended with status {done.status}:\n{done.stderr}")
    return Run(done, children_cpu_seconds() - before)


def one_round(
    bench: Bench,
    runtime: str,
    program: str | Words,
    options: Words = (),
    env: Mapping[str, str] | None = None,
) -> Round:
    """The `options` are ours alone."""
    release, ours = bench.live(bench.release, runtime), bench.live(runtime=runtime)
    # Building the test programs is no part of a run.
    ours.rig.env()
    ways = [(ours, None), (release, ()), (ours, options)]
    return Round(*(run(live, program, how, env) for live, how in ways))


def added(rounds: list[Round], figure: Callable[[Run], float]) -> tuple[float, float]:
    """The medians of what the release adds to the untraced run of its round, and of what we do."""
    return (
        median(figure(it.release) - figure(it.untraced) for it in rounds),
        median(figure(it.ours) - figure(it.untraced) for it in rounds),
    )


def wall(it: Run) -> float:
    return cost(it.done.stdout).wall


def thread_cpu(it: Run) -> float:
    return cost(it.done.stdout).thread_cpu


def launch(bench: Bench) -> Iterator[Row]:
    live, rounds, theirs = bench.live(), [], []
    for _ in range(bench.rounds):
        rounds.append(one_round(bench, live.rig.runtime, f"launch_loop {LAUNCHES}"))
        if PEER:
            peer = [PEER, "--runtime-trace", "-f", "csv", "-d", bench.folder / "peer", "--"]
            under_peer = run(live, [*peer, *live.program(f"launch_loop {PEER_LAUNCHES}")], None)
            theirs.append(wall(under_peer) - wall(rounds[-1].untraced))

    def beside_peer(ns: float) -> str:
        if not theirs:
            return f"{ns:,.0f} ns; rocprofv3 is not installed"
        return f"{ns:,.0f} ns, 1/{median(theirs) / max(ns, 1):.0f} of {median(theirs):,.0f}"

    release, ours = added(rounds, wall)
    met = ours * 30 <= median(theirs) if theirs else None
    what = "Time added to a launch"
    yield Row(what, "1/30 of rocprofv3's", beside_peer(ours), met, beside_peer(release))
    release, ours = added(rounds, thread_cpu)
    what = "CPU added to a launch, in its thread"
    yield Row(what, "", f"{ours:,.0f} ns", None, f"{release:,.0f} ns")
    release, ours = added(rounds, lambda it: it.cpu_seconds * 1e6 / LAUNCHES)
    what = "CPU added to a launch in all processes, with the writing"
    yield Row(what, "1.2 µs", f"{ours:.2f} µs", ours <= 1.2, f"{release:.2f} µs")


def graph(bench: Bench) -> Iterator[Row]:
    for mode, share in [("node", 3), ("graph", 10)]:
        program, options = "replay_loop 400 500", ["--graph-trace", mode]
        rounds = [one_round(bench, "hip7", program, options) for _ in range(bench.rounds)]
        release, ours = added(rounds, thread_cpu)
        what = f"CPU added to a graph's node in the launching thread, with `--graph-trace {mode}`"
        target = f"1/{share} of the release's"
        yield Row(what, target, f"{ours:,.0f} ns", ours * share <= release, f"{release:,.0f} ns")


def llama(bench: Bench) -> Iterator[Row]:
    app = apps.llama_bench(bench.folder, "-p", 0, "-n", TOKENS, "-r", REPETITIONS, "-o", "json")

    def token_ns(it: Run) -> float:
        """A token waits 21 times, and the slower ones measure the scheduler."""
        samples: list[int] = json.loads(it.done.stdout)[0]["samples_ns"]
        return quantiles(samples, n=10)[0] / TOKENS

    for way, env in [("with graphs", {}), ("without", {"GGML_CUDA_DISABLE_GRAPHS": "1"})]:
        env = {**app.env, **env, "NULLGPU_POLL_NS": "0"}
        rounds = [one_round(bench, "hip6.4", app.words, env=env) for _ in range(2 * bench.rounds)]
        [kernels] = re.findall(r"read .* ([\d,]+) kernels", rounds[0].ours.done.stderr)
        # It makes one token before those that it times.
        for_a_token = int(kernels.replace(",", "")) / (TOKENS * REPETITIONS + 1)
        release, ours = (ns / for_a_token / 1000 for ns in added(rounds, token_ns))
        each = sorted(added([it], token_ns)[1] / for_a_token / 1000 for it in rounds)
        figure = f"{ours:.2f} µs (rounds from {each[0]:.2f} to {each[-1]:.2f})"
        what = f"Time added to llama.cpp's main thread for each kernel, {way}"
        yield Row(what, "0.6 µs", figure, ours <= 0.6, f"{release:.2f} µs")


def first_launch(bench: Bench) -> Iterator[Row]:
    def among(kernels: int) -> tuple[float, float]:
        code = of_empty_kernels(bench.folder / "kernels.hsaco", range(kernels))
        program = [*bench.live(runtime="hip7").program("first_launches 100"), *[code] * 5]
        rounds = [one_round(bench, "hip7", program) for _ in range(bench.rounds)]
        return added(rounds, lambda it: thread_cpu(it) / 1000)

    (release_few, few), (release_many, many) = among(100), among(4000)
    yield Row(
        "CPU added to a kernel's first launch, in code objects of 100 and of 4,000 kernels",
        "No growth: within 1 µs",
        f"{few:.1f} and {many:.1f} µs",
        many <= few + 1,
        f"{release_few:.1f} and {release_many:.1f} µs",
    )


PARTS = [launch, graph, llama, first_launch]
