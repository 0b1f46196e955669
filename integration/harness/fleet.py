"""The back end of `examples/fleet`, from its own files, on loopback."""

import json
import re
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from harness import metrics
from harness.places import ROOT, installed
from harness.ports import free_ports
from harness.receiver import Receiver, receiving
from harness.waiting import wait_until

FLEET = ROOT / "examples" / "fleet"
DASHBOARD = json.loads((FLEET / "grafana" / "rocspan.json").read_text())
QUERIES: dict[str, list[str]] = {
    panel["title"]: [target["expr"] for target in panel["targets"]]
    for panel in DASHBOARD["panels"]
    if "targets" in panel
}


def filled(text: str, **chosen: str) -> str:
    """As Grafana fills in its variables, where those that are not chosen are on "All"."""
    values = {"__range": "15m", "__interval": "10s", "__rate_interval": "40s"} | chosen
    return re.sub(r"\$(\w+)", lambda name: values.get(name[1], ".*"), text)


@dataclass(frozen=True)
class BackEnd:
    collector: str
    """Where it takes OTLP over HTTP."""
    prometheus: metrics.Store
    pushed: metrics.VictoriaMetrics
    """It stands in for Prometheus's OTLP endpoint, which Debian's build lacks."""
    spans: Receiver
    """It stands in for Tempo, which no registry has."""


@contextmanager
def back_end(folder: Path, targets: dict[str, str]) -> Iterator[BackEnd]:
    """`targets` has an address to scrape for each job. Only addresses differ from the example."""
    for name in ("prometheus.yaml", "alerts.yaml"):
        shutil.copy(FLEET / name, folder)
    groups = [{"labels": {"job": job}, "targets": [it]} for job, it in targets.items()]
    (folder / "targets.yaml").write_text(json.dumps(groups))
    [features] = re.findall(r"--enable-feature=(\S+)", (FLEET / "compose.yaml").read_text())
    config = folder / "prometheus.yaml"
    with ExitStack() as stack:
        enter = stack.enter_context
        prometheus = enter(metrics.configured_prometheus(folder / "scraped", config, features))
        pushed = enter(metrics.victoria_metrics(folder / "pushed"))
        spans = enter(receiving(folder / "spans.jsonl"))
        yield BackEnd(enter(_collector(folder, pushed, spans)), prometheus, pushed, spans)


@contextmanager
def _collector(folder: Path, store: metrics.VictoriaMetrics, spans: Receiver) -> Iterator[str]:
    grpc, http = free_ports(2)
    config = (FLEET / "collector.yaml").read_text()
    addresses = {
        "0.0.0.0:4317": f"127.0.0.1:{grpc}",
        "0.0.0.0:4318": f"127.0.0.1:{http}",
        "tempo:4317": spans.grpc.removeprefix("http://"),
        "http://prometheus:9090/api/v1/otlp": store.otlp,
    }
    assert sorted(re.findall(r"endpoint: (\S+)", config)) == sorted(addresses)
    config = re.sub(r"(?<=endpoint: )\S+", lambda found: addresses[found[0]], config)
    (folder / "collector.yaml").write_text(config)
    # Its own metrics would take port 8888.
    flags = ["--config=collector.yaml", "--set=service.telemetry.metrics.level=none"]
    with (
        (folder / "collector.log").open("w") as log,
        subprocess.Popen([installed("bin/otel-collector"), *flags], cwd=folder, stderr=log) as it,
    ):

        def is_ready() -> bool:
            assert it.poll() is None, (folder / "collector.log").read_text()
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", http)) == 0

        try:
            wait_until("the Collector is ready", is_ready)
            yield f"http://127.0.0.1:{http}"
        finally:
            it.kill()


@contextmanager
def exporter(text: str) -> Iterator[str]:
    """The address of a stand-in for another exporter, which always says `text`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
