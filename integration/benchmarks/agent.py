"""What the agent takes to follow eight processes of llama.cpp that decode.

It fails above 100 MB, or 5% of a core for each process at 100 tokens a second.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.launch_loop import positive
from benchmarks.measure import cpu_seconds_in, peak_kb
from harness import apps, metrics, node
from harness.live import Live
from harness.node import Agent
from harness.receiver import receiving
from harness.rig import Rig

PROCESSES = 8
SCRAPE_INTERVAL_S = 5


def cpu_seconds(pid: int) -> float:
    return cpu_seconds_in(Path(f"/proc/{pid}/stat").read_text())


def tokens(agent: Agent) -> dict[tuple[str, ...], float]:
    """A token is a replay of a graph, and so a step."""
    return agent.totals("rocm_step_duration_seconds_count", "rank")


def main() -> None:
    parser = argparse.ArgumentParser(prog="integration/test bench agent", description=__doc__)
    parser.add_argument("--seconds", type=positive, default=30)
    parser.add_argument("--layers", type=positive, default=32)
    parser.add_argument("--kernel-ns", type=positive, default=15_000, help="sets the tokens' rate")
    args = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        receiver = stack.enter_context(receiving(Path("/dev/null")))
        host = stack.enter_context(node.running(Live(Rig("hip6.4"), folder, release=True)))
        agent = stack.enter_context(host.agent("--prometheus", 0, "--otlp", receiver.http))
        llama = apps.llama_bench(folder, "-p", 0, "-n", 200, "-r", 100_000, layers=args.layers)
        for rank in range(PROCESSES):
            env = {**llama.env, "RANK": str(rank), "NULLGPU_KERNEL_NS": str(args.kernel_ns)}
            stack.enter_context(host.job(llama.words, env=env))
        while len(tokens(agent)) < PROCESSES or min(tokens(agent).values()) < 200:
            time.sleep(1)
        began = time.monotonic(), cpu_seconds(agent.pid), sum(tokens(agent).values())
        for _ in range(0, args.seconds, SCRAPE_INTERVAL_S):
            time.sleep(SCRAPE_INTERVAL_S)
            text = metrics.get(agent.url)
        ended = time.monotonic(), cpu_seconds(agent.pid), sum(tokens(agent).values())
        peak = peak_kb(agent.pid)
        assert peak is not None, agent.said
        lost = sum(agent.totals("rocspan_lost_records_total").values())
    seconds, cpu, made = (end - start for start, end in zip(began, ended, strict=True))
    rate, share = made / seconds / PROCESSES, cpu / seconds / PROCESSES
    # As if all of the cost grew with the tokens, which overstates it.
    at_100, megabytes = share * max(1, 100 / rate), peak / 1000
    series = sum(not line.startswith("#") for line in text.splitlines()) / PROCESSES
    print(f"{rate:.0f} tokens a second in each of {PROCESSES} processes; {lost:.0f} records lost")
    print(f"{share:.2%} of a core for each, and at most {at_100:.2%} at 100 tokens a second")
    print(f"{megabytes:.0f} MB at the most; {series:.0f} series for each")
    if at_100 > 0.05 or megabytes > 100 or lost:
        raise SystemExit("a target is missed")


if __name__ == "__main__":
    main()
