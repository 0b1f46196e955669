"""Jobs of two users come and go in containers, under an agent that is killed and restarted once.

It fails unless each job ends well, and the counts of kernels are the device's but for the gap.
"""

import argparse
import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from benchmarks.soak import own_megabytes
from harness import device_log, node
from harness.live import Live
from harness.node import CONTAINER, Agent, Node, as_user
from harness.receiver import receiving
from harness.rig import RUNTIMES, Rig

USERS = (1001, 1002)
# An agent that is killed loses what it has not flushed, and its last scrape is older still.
UNFLUSHED_NS = 3_000_000_000


@dataclass
class Job:
    name: str
    process: "subprocess.Popen[str]"
    started: ExitStack


def now() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


class Soak:
    def __init__(self, host: Node) -> None:
        self.host, self.dice, self.names = host, random.Random(1), map(str, count(1))
        self.jobs: dict[tuple[int, int], Job] = {}
        self.ended: list[str] = []

    def start(self, user: int, place: int) -> Job:
        """Each user has short jobs in one place, and long ones in another."""
        name, started = next(self.names), ExitStack()
        steps = self.dice.randrange(5, 60) * (1, 20)[place]
        log = self.host.live.folder / f"device{name}.log"
        env = {"JOB_NAME": name, "RANK": "0", "NULLGPU_LOG": str(log)}
        job = self.host.job(f"training {steps} 7 200", [*CONTAINER, *as_user(user)], env)
        return Job(name, started.enter_context(job), started)

    def tend(self, starts_more: bool) -> None:
        for place, job in list(self.jobs.items()):
            if job.process.poll() is not None:
                self.host.finish(job.process)
                job.started.close()
                self.ended.append(self.jobs.pop(place).name)
        for place in ((user, place) for user in USERS for place in (0, 1) if starts_more):
            if place not in self.jobs:
                self.jobs[place] = self.start(*place)

    def watch(self, agent: Agent, until: float, began: float, is_last: bool) -> Counter[str]:
        """Returns the agent's count of kernels for each job. Those of ended jobs expire."""
        counts: Counter[str] = Counter()
        due, closing = time.monotonic(), 5 if is_last else 0
        while time.monotonic() < until or closing:
            self.tend(time.monotonic() < until)
            closing -= bool(closing) and not self.jobs
            time.sleep(1)
            found = agent.totals("rocm_kernel_duration_seconds_count", "job_id")
            counts |= Counter({job: int(kernels) for (job,), kernels in found.items()})
            if time.monotonic() >= due:
                due += 60
                minute, megabytes = (time.monotonic() - began) / 60, own_megabytes(agent.pid)
                threads, files = (
                    len(os.listdir(f"/proc/{agent.pid}/{it}")) for it in ("task", "fd")
                )
                print(
                    f"{minute:6.1f}{megabytes:8.1f}{threads:9}{files:7}{len(self.ended):6}",
                    flush=True,
                )
        return counts


def main() -> None:
    parser = argparse.ArgumentParser(prog="integration/test bench agent_soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    seconds = 60 * parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as name, receiving(Path("/dev/null")) as receiver:
        live = replace(Live(Rig(RUNTIMES[-1]), Path(name)), release=True)
        outputs = ["--prometheus", "0", "--otlp", receiver.http, "--otlp-metrics", receiver.http]
        with node.running(live) as host:
            soak, began = Soak(host), time.monotonic()
            print(f"{'minute':>6}{'MB':>8}{'threads':>9}{'files':>7}{'jobs':>6}")
            with host.agent(*outputs) as agent:
                before = soak.watch(agent, began + seconds / 4, began, is_last=False)
                agent.stop(signal.SIGKILL)
            killed = now()
            running = [job for job in soak.jobs.values() if job.process.poll() is None]
            with host.agent(*outputs) as agent:
                while agent.said.count("following") < sum(
                    it.process.poll() is None for it in running
                ):
                    time.sleep(0.01)
                resumed = now()
                after = soak.watch(agent, began + seconds, began, is_last=True)
                agent.stop()
        total = missing = in_gap = 0
        for job in soak.ended:
            ran = device_log.read(live.folder / f"device{job}.log").kernels
            # A kernel is in the gap if its launch is, which may be a whole step earlier.
            gap = sum(killed - UNFLUSHED_NS < it.end < resumed + 250_000_000 for it in ran)
            lacking = len(ran) - before[job] - after[job]
            if not 0 <= lacking <= gap:
                raise SystemExit(f"job {job} lacks {lacking} kernels, and {gap} ran in the gap")
            total, missing, in_gap = total + len(ran), missing + lacking, in_gap + bool(gap)
    print(f"{len(soak.ended)} jobs ran {total:,} kernels. All are counted but {missing},")
    print(f"of the {in_gap} jobs that ran across a restart of {(resumed - killed) / 1e9:.2f} s.")


if __name__ == "__main__":
    main()
