"""The memory of `rocspan run` over a long run with every output on."""

import argparse
import re
import tempfile
import time
from pathlib import Path

from harness import metrics
from harness.live import Live
from harness.ports import free_ports
from harness.receiver import receiving
from harness.rig import RUNTIMES, Rig

# In each step, so that the run measures what rocspan keeps, and not a backlog.
REST_MS = 200


def own_megabytes(pid: int) -> float:
    """Without the mapped program, which the system drops and reads again as it likes."""
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(prog="integration/test bench soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    minutes = parser.parse_args().minutes
    with (
        tempfile.TemporaryDirectory() as folder,
        receiving(Path("/dev/null")) as receiver,
    ):
        live, [port] = Live(Rig(RUNTIMES[-1]), Path(folder)), free_ports(1)
        outputs = ["--otlp", receiver.http, "--otlp-metrics", receiver.http, "--prometheus", port]
        with live.started(live.command(f"training 1000000000 7 {REST_MS}", outputs)) as run:
            began = time.monotonic()
            print(f"{'minute':>6}{'MB':>8}{'records':>12}{'lines':>7}")
            while (elapsed := time.monotonic() - began) < 60 * minutes:
                time.sleep(30 - elapsed % 30)
                text = metrics.get(f"http://127.0.0.1:{port}/metrics")
                records = sum(n for _, n in metrics.samples(text, "rocspan_records_total"))
                print(
                    f"{(time.monotonic() - began) / 60:6.1f}{own_megabytes(run.pid):8.1f}"
                    f"{records:12,.0f}{len(text.splitlines()):7}",
                    flush=True,
                )
            run.terminate()
            print(live.finish(run).stderr.splitlines()[-1])


if __name__ == "__main__":
    main()
