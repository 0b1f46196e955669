"""How long after a collective hangs the example's Prometheus fires its alert, fed by an agent.

A job hangs in each second, so that every phase of a scrape is met. It fails above 30 s.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import fleet, node
from harness.collectives import joined
from harness.live import Live, ask
from harness.ports import free_ports
from harness.rig import RUNTIMES, Rig
from harness.waiting import wait_until

LIMIT_S = 30


def delays(live: Live, jobs: int) -> list[float]:
    [port] = free_ports(1)
    with (
        fleet.back_end(live.folder, {"rocspan": f"127.0.0.1:{port}"}) as back,
        node.running(live) as host,
        host.agent("--prometheus", port),
        ExitStack() as stack,
    ):
        started, launched, fired = {}, {}, dict[str, float]()
        for name in map(str, range(jobs)):
            started[name] = stack.enter_context(host.job("rccl_script", env={"JOB_NAME": name}))
            ask(started[name], joined(0, file=f"id{name}") + "allreduce:1 wait")
        for name, job in started.items():
            launched[name] = time.monotonic()
            ask(job, "allreduce:9999")
            time.sleep(1)

        def have_all_fired() -> bool:
            for alert in back.prometheus.api("alerts")["alerts"]:
                if (alert["labels"]["alertname"], alert["state"]) == ("GpuHung", "firing"):
                    fired.setdefault(alert["labels"]["job_id"], time.monotonic())
            return len(fired) == jobs

        wait_until("each alert fires", have_all_fired)
    return sorted(fired[name] - launched[name] for name in launched)


def main() -> None:
    parser = argparse.ArgumentParser(prog="integration/test bench hang_alert", description=__doc__)
    parser.add_argument("--jobs", type=int, choices=range(1, 11), default=10)
    jobs = parser.parse_args().jobs
    with tempfile.TemporaryDirectory() as name:
        seconds = delays(Live(Rig(RUNTIMES[-1]), Path(name), release=True), jobs)
    print("Seconds from the launch to the alert:", *(f"{it:.1f}" for it in seconds))
    if seconds[-1] > LIMIT_S:
        raise SystemExit(f"an alert took over {LIMIT_S} s")


if __name__ == "__main__":
    main()
