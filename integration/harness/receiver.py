"""The OpenTelemetry Collector's own OTLP receiver, on loopback."""

import json
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.places import installed
from harness.ports import free_ports

Json = dict[str, Any]


@dataclass(frozen=True)
class Span:
    """A span with its values decoded. `parent_id` is empty for a root."""

    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start: int
    end: int
    attributes: Json
    resource: Json
    raw: Json

    @property
    def full_name(self) -> str:
        """With its numbers: `step 17` for the span `step N`."""
        return str(self.attributes.get("rocspan.full_name", self.name))


def _value(tagged: Json) -> Any:
    if "intValue" in tagged:
        return int(tagged["intValue"])
    if "arrayValue" in tagged:
        return [_value(item) for item in tagged["arrayValue"].get("values", [])]
    return next(iter(tagged.values()), None)


def attributes(owner: Json) -> Json:
    """The attributes of an OTLP/JSON span, resource, event or data point."""
    return {pair["key"]: _value(pair["value"]) for pair in owner.get("attributes", [])}


def read_requests(path: Path) -> list[Json]:
    """The requests in a file of OTLP/JSON lines."""
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_spans(path: Path) -> list[Span]:
    """The spans in a file of OTLP/JSON lines."""
    return [
        Span(
            trace_id=span.get("traceId", ""),
            span_id=span.get("spanId", ""),
            parent_id=span.get("parentSpanId", ""),
            name=span.get("name", ""),
            start=int(span.get("startTimeUnixNano", 0)),
            end=int(span.get("endTimeUnixNano", 0)),
            attributes=attributes(span),
            resource=resource,
            raw=span,
        )
        for request in read_requests(path)
        for group in request.get("resourceSpans", [])
        for resource in [attributes(group.get("resource", {}))]
        for scope in group.get("scopeSpans", [])
        for span in scope.get("spans", [])
    ]


@dataclass(frozen=True)
class Receiver:
    """A request is in `log` before its sender has the reply, so no test has to wait."""

    grpc: str
    http: str
    log: Path

    def over(self, protocol: str) -> tuple[str, dict[str, str]]:
        """The URL and the environment that make rocspan speak `grpc`, `http/protobuf` and so on."""
        url = self.grpc if protocol == "grpc" else self.http
        return url, {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol}

    def requests(self) -> list[Json]:
        return read_requests(self.log)

    def spans(self) -> list[Span]:
        return read_spans(self.log)


@contextmanager
def receiving(log: Path, *flags: str, ports: Sequence[int] = ()) -> Iterator[Receiver]:
    """Runs a receiver that writes what it accepts to `log`. `otlp-sink.go` lists the flags."""
    # Another program may take a port between our look and the receiver's start.
    for _ in range(5):
        chosen = [str(port) for port in ports or free_ports(2)]
        command = [str(installed("bin/otlp-sink")), *flags, *chosen]
        with (
            log.open("wb") as output,
            subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE) as sink,
        ):
            try:
                assert sink.stderr is not None
                said = sink.stderr.readline()
                if said == b"ready\n":
                    grpc, http = (f"http://127.0.0.1:{port}" for port in chosen)
                    yield Receiver(grpc, http, log)
                    return
            finally:
                sink.kill()
    raise RuntimeError(f"otlp-sink did not start: {said.decode()}")


@contextmanager
def taken_port(listening: bool) -> Iterator[str]:
    """A port of ours that refuses connections, or accepts them and says nothing."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
