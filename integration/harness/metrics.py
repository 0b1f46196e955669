"""Real metrics stores on loopback, and the text that Prometheus scrapes."""

import json
import re
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness.command import binary, environment
from harness.places import installed
from harness.ports import free_ports
from harness.waiting import wait_until

Labels = dict[str, str]


def get(url: str, headers: Mapping[str, str] | None = None) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, headers=dict(headers or {})), timeout=60) as reply:
        return str(reply.read().decode())


def served_url(process: "subprocess.Popen[str]") -> str:
    for line in process.stderr or []:
        if found := re.search(r"serving metrics at (\S+)", line):
            return found[1]
    raise AssertionError("nothing was served")


@contextmanager
def exported(*arguments: str | Path) -> Iterator[str]:
    """The URL at which `rocspan export` serves a recording's metrics."""
    command = [binary(), "export", *arguments, "--prometheus", "0"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as export:
        try:
            yield served_url(export)
        finally:
            export.kill()


def samples(text: str, name: str) -> list[tuple[Labels, float]]:
    """The labels and value of each line of one name. Escapes in labels are left as they are."""
    lines = re.findall(rf"^{name}\{{(.*)\}} (\S+)$", text, re.MULTILINE)
    pair = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
    return [(dict(pair.findall(labels)), float(value)) for labels, value in lines]


def lint(text: str) -> None:
    command = [str(installed("bin/promtool")), "check", "metrics"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def union(intervals: list[tuple[int, int]]) -> int:
    covered = reached = 0
    for start, end in sorted(intervals):
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered


@dataclass(frozen=True)
class Store:
    url: str

    def api(self, path: str, **parameters: object) -> Any:
        return json.loads(get(f"{self.url}/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def query(self, promql: str, **parameters: object) -> dict[tuple[str, ...], float]:
        """Each value under its labels' values, which are in the order of the labels' names."""
        return {
            tuple(value for _, value in sorted(found["metric"].items())): float(found["value"][1])
            for found in self.api("query", query=promql, **parameters)["result"]
        }


class VictoriaMetrics(Store):
    """It takes OTLP. Its `rate` and `increase` do not extrapolate, so they are exact."""

    @property
    def otlp(self) -> str:
        return f"{self.url}/opentelemetry"

    def query(self, promql: str, **parameters: object) -> dict[tuple[str, ...], float]:
        get(f"{self.url}/internal/force_flush")
        # With no time it answers for the last whole second, and so misses the newest values.
        return super().query(promql, **{"nocache": 1, "time": time.time() + 1} | parameters)


@contextmanager
def silent_address() -> Iterator[str]:
    """The URL of a port of our own that never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


@contextmanager
def _serving(program: str, flags: list[str], listen: str, folder: Path) -> Iterator[str]:
    folder.mkdir()
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command = [str(installed(f"bin/{program}")), *flags, f"{listen}={address}"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stderr=log) as store,
    ):

        def is_ready() -> bool:
            assert store.poll() is None, (folder / "log").read_text()
            try:
                return bool(get(f"http://{address}/-/ready"))
            except OSError:
                return False

        try:
            wait_until(f"{program} is ready", is_ready)
            yield f"http://{address}"
        finally:
            store.kill()


@contextmanager
def victoria_metrics(folder: Path) -> Iterator[VictoriaMetrics]:
    flags = ["-opentelemetry.usePrometheusNaming", "-search.latencyOffset=1ms"]
    with _serving("victoria-metrics", flags, "-httpListenAddr", folder) as url:
        yield VictoriaMetrics(url)


@contextmanager
def prometheus(folder: Path, target: str, native: bool = False) -> Iterator[Store]:
    """Scrapes `target`, which is an address and a port, every second. Unless it keeps `native`
    histograms, it asks for text."""
    job = {
        "job_name": "rocspan",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [target]}],
    }
    config = folder.with_suffix(".yaml")
    config.write_text(json.dumps({"scrape_configs": [job]}))
    features = "exemplar-storage" + (",native-histograms" if native else "")
    with configured_prometheus(folder, config, features) as store:
        yield store


@contextmanager
def configured_prometheus(folder: Path, config: Path, features: str) -> Iterator[Store]:
    flags = [f"--config.file={config}", "--storage.tsdb.path=data", f"--enable-feature={features}"]
    with _serving("prometheus", flags, "--web.listen-address", folder) as url:
        yield Store(url)
