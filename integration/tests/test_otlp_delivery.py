"""Receivers that are absent, late, busy, picky or behind TLS. All are the tests' own."""

import http.server
import json
import re
import subprocess
import threading
from contextlib import contextmanager

import pytest

from harness import reference
from harness.command import TIMEOUT_S, binary, environment
from harness.places import EXAMPLE, ROOT
from harness.receiver import Receiver, free_ports, read_spans, receiving, taken_port
from harness.spans import assert_complete, assert_sound
from harness.synthetic import Run
from harness.waiting import wait_until

both_protocols = pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
RECORDING = reference.read(EXAMPLE)
# A root, the ranges without the marks, and each operation with its launch.
SPANS = 1 + sum(it.end > it.start for it in RECORDING.ranges) + 2 * len(RECORDING.flows)


def export(rocspan, receiver, protocol, *args, env=None, check=True):
    url, chosen = receiver.over(protocol)
    env = {**chosen, **(env or {})}
    return rocspan("export", EXAMPLE, "--otlp", url, *args, env=env, check=check)


def unsent(rocspan):
    [file] = rocspan.folder.glob("rocspan-unsent-*.otlp.jsonl")
    assert file.stat().st_mode & 0o777 == 0o600
    return file


@contextmanager
def answering(respond):
    """An HTTP server whose `respond(body)` gives a status, a content type and a body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            status, kind, body = respond(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@both_protocols
@pytest.mark.parametrize("listening", [False, True])
def test_what_misses_the_deadline_is_counted_and_can_be_sent_later(
    rocspan, receiver, protocol, listening
):
    with taken_port(listening) as url:
        absent = Receiver(url, url, receiver.log)
        args = ["--otlp-deadline", "1s", "-o", "out.pftrace"]
        done = export(rocspan, absent, protocol, *args, check=False)
    assert done.returncode != 0 and f"{SPANS} spans did not arrive" in done.stderr
    assert listening or "trying again for up to 1s" in done.stderr
    assert unsent(rocspan).name in done.stderr and (rocspan.folder / "out.pftrace").exists()
    url, env = receiver.over(protocol)
    rocspan("send", unsent(rocspan), "--otlp", url, env=env)
    assert_complete(receiver.spans(), RECORDING)


def test_an_export_larger_than_its_queue_gives_up_too(rocspan, tmp_path):
    run = Run()
    for n in range(1, 1501):
        run.kernel(n, n * 100, n * 100 + 90, name="x" * 10_000)
    with taken_port(listening=False) as url:
        args = [run.write(tmp_path / "in"), "--otlp", url, "--otlp-deadline", "1"]
        done = rocspan("export", *args, check=False)
    kept = read_spans(unsent(rocspan))
    assert_complete(kept, reference.read(tmp_path / "in"))
    assert done.returncode != 0 and f"{len(kept):,} spans did not arrive" in done.stderr


@both_protocols
def test_a_late_receiver_gets_everything(tmp_path, protocol):
    ports = free_ports(2)
    url, env = Receiver(*(f"http://127.0.0.1:{port}" for port in ports), tmp_path).over(protocol)
    command = [binary(), "export", EXAMPLE, "--otlp", url]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment(env), stderr=subprocess.PIPE, text=True
    ) as export:
        assert any("trying again for up to 60s" in line for line in export.stderr)
        with receiving(tmp_path / "received", ports=ports) as receiver:
            assert export.wait(TIMEOUT_S) == 0
    assert_complete(receiver.spans(), RECORDING)


@both_protocols
def test_a_receiver_that_asks_for_a_pause_gets_it(rocspan, tmp_path, protocol):
    with receiving(tmp_path / "received", "-throttle=1s") as receiver:
        assert "1 retried, 1 throttled" in export(rocspan, receiver, protocol).stderr
    assert len(receiver.spans()) == SPANS


@both_protocols
def test_a_refusal_is_counted_and_credentials_stay_out_of_it(rocspan, tmp_path, protocol):
    def signed(token):
        return {"OTEL_EXPORTER_OTLP_HEADERS": f"x-team=a,Authorization=Bearer%20{token}"}

    with receiving(tmp_path / "received", "-token=Bearer right") as receiver:
        done = export(rocspan, receiver, protocol, env=signed("CANARY"), check=False)
        assert done.returncode != 0 and f"{SPANS} spans did not arrive" in done.stderr
        assert "unknown credentials" in done.stderr and "retried" not in done.stderr
        assert "CANARY" not in done.stdout + done.stderr + unsent(rocspan).read_text()
        export(rocspan, receiver, protocol, env=signed("right"))
    assert len(receiver.spans()) == SPANS


def test_a_password_in_the_url_is_sent_and_not_shown(rocspan, tmp_path):
    with receiving(tmp_path / "received", "-token=Basic bWU6Q0FOQVJZ") as receiver:
        url = receiver.http.replace("//", "//me:CANARY@") + "?key=CANARY"
        assert "CANARY" not in rocspan("export", EXAMPLE, "--otlp", url).stderr
    assert len(receiver.spans()) == SPANS


def test_a_partial_success_over_grpc_is_counted_and_not_repeated(rocspan, tmp_path):
    with receiving(tmp_path / "received", "-partial") as receiver:
        done = export(rocspan, receiver, "grpc", check=False)
    assert done.returncode != 0 and f"{SPANS - 1} spans to" in done.stderr
    assert re.search(r"1 span did not arrive .*too old", done.stderr)
    assert len(receiver.spans()) == SPANS


@pytest.mark.parametrize(
    ("protocol", "kind", "body"),
    [
        ("http/protobuf", "application/x-protobuf", b"\x0a\x0b\x08\x03\x12\x07too old"),
        (
            "http/json",
            "application/json",
            b'{"partialSuccess": {"rejectedSpans": "3", "errorMessage": "too old"}}',
        ),
    ],
)
def test_a_partial_success_over_http_is_counted(rocspan, tmp_path, protocol, kind, body):
    with answering(lambda _: (200, kind, body)) as url:
        done = export(rocspan, Receiver(url, url, tmp_path), protocol, check=False)
    assert done.returncode != 0 and f"{SPANS - 3} spans to" in done.stderr
    assert re.search(r"3 spans did not arrive .*too old", done.stderr)


def test_requests_overlap_and_the_oldest_is_retried_first_and_each_span_counts(rocspan, tmp_path):
    run = Run()
    for n in range(1, 2501):
        run.call(n, n * 100, n * 100 + 50)
        run.kernel(n, n * 100 + 60, n * 100 + 90)
    log, starts, lock, both = tmp_path / "received", [], threading.Lock(), threading.Barrier(2)

    def respond(body):
        with lock:
            starts.append(int(re.search(rb'"startTimeUnixNano":"(\d+)', body)[1]))
            number = len(starts)
        if number == 1:
            wait_until("the other requests are queued", (rocspan.folder / "out.pftrace").exists)
        elif number in (2, 3):
            both.wait(TIMEOUT_S)
            return 503, "text/plain", b"busy"
        elif number == 5:
            return 400, "application/json", b'{"error": "too old"}'
        with lock, log.open("ab") as file:
            file.write(body + b"\n")
        return 200, "application/json", b"{}"

    env = {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json", "OTEL_EXPORTER_OTLP_TIMEOUT": "0"}
    with answering(respond) as url:
        args = [run.write(tmp_path / "in"), "-o", "out.pftrace", "--otlp", url]
        done = rocspan("export", *args, "--otlp-deadline", "5m", env=env, check=False)
    assert starts[3] == min(starts[1:3])
    arrived, kept = read_spans(log), read_spans(unsent(rocspan))
    assert_complete(arrived + kept, reference.read(tmp_path / "in"))
    assert done.returncode != 0 and f"{len(arrived):,} spans to" in done.stderr
    assert re.search(f"{len(kept):,} spans did not arrive.*400 Bad Request: too old", done.stderr)
    assert re.search("2 retried.*503 Service Unavailable: busy", done.stderr)


def test_tempos_rate_limit_is_retried_and_a_warning_is_shown(rocspan, tmp_path):
    answers = [
        (500, "text/plain", b"RATE_LIMITED: ingestion rate limit exceeded"),
        (200, "application/json", b'{"partialSuccess": {"errorMessage": "slow down"}}'),
    ]
    with answering(lambda _: answers.pop(0)) as url:
        said = export(rocspan, Receiver(url, url, tmp_path), "http/json").stderr
    assert "1 retried, 1 throttled" in said and "warns: slow down" in said
    assert f"{SPANS} spans to" in said


def test_spans_go_through_the_proxy_that_the_environment_names(rocspan, tmp_path):
    log = tmp_path / "received"

    def respond(body):
        log.write_bytes(body)
        return 200, "application/json", b"{}"

    with answering(respond) as proxy:
        env = {"HTTP_PROXY": proxy, "NO_PROXY": "localhost"}
        behind = Receiver("", "http://behind-the-proxy.invalid", log)
        export(rocspan, behind, "http/json", env=env)
    assert_complete(read_spans(log), RECORDING)


def test_a_proxy_with_a_small_limit_gets_small_requests(rocspan, tmp_path):
    log = tmp_path / "received"

    def respond(body):
        if len(body) > 20_000:
            return 413, "text/html", b"<h1>Too large</h1>"
        with log.open("ab") as file:
            file.write(body + b"\n")
        return 200, "application/json", b"{}"

    with answering(respond) as url:
        assert "split for size" in export(rocspan, Receiver(url, url, log), "http/json").stderr
    assert_complete(read_spans(log), RECORDING)


@pytest.mark.parametrize(("protocol", "limit"), [("grpc", 4 << 20), ("http/protobuf", 20 << 20)])
def test_a_request_over_the_collectors_limit_is_split(rocspan, receiver, protocol, limit):
    def span(n, size):
        ids = {"traceId": "01" * 16, "spanId": f"{n:016x}"}
        return {**ids, "name": "x" * size, "startTimeUnixNano": "1", "endTimeUnixNano": "2"}

    spans = [span(n, limit // 8) for n in range(1, 10)] + [span(10, limit)]
    file = rocspan.folder / "large.otlp.jsonl"
    file.write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
    url, env = receiver.over(protocol)
    done = rocspan("send", file, "--otlp", url, env=env, check=False)
    assert len(assert_sound(receiver.spans())) == 9
    assert done.returncode != 0 and "1 span did not arrive" in done.stderr


def test_send_takes_what_the_first_release_kept(rocspan, receiver):
    rocspan("send", ROOT / "integration/samples/early-unsent.otlp.jsonl", "--otlp", receiver.http)
    spans = assert_sound(receiver.spans()).values()
    assert {span.name for span in spans} >= {"step 1", "hipLaunchKernel", "scale"}


def test_send_names_the_line_where_a_file_is_cut_off(rocspan, receiver):
    rocspan("export", EXAMPLE, "-o", "cut.otlp.jsonl")
    file = rocspan.folder / "cut.otlp.jsonl"
    whole = file.read_text().strip()
    file.write_text(f"\ufeff{whole}\r\n\r\n{whole[:500]}")
    done = rocspan("send", file.name, "--otlp", receiver.http, check=False)
    assert done.returncode != 0 and "cut.otlp.jsonl: line 3: it is cut off" in done.stderr
    assert len(receiver.spans()) == SPANS


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, and what it has signed for a server and a client."""
    folder = tmp_path_factory.mktemp("keys")

    def make(name, *more):
        new = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(["openssl", *new, *files, *more], cwd=folder, check=True)

    make("authority")
    signed = ["-CA", "authority.pem", "-CAkey", "authority.key"]
    for name in ("server", "client"):
        extensions = ["basicConstraints=CA:FALSE", "subjectAltName=IP:127.0.0.1"]
        make(name, *signed, *(word for it in extensions for word in ("-addext", it)))
    return folder


@both_protocols
@pytest.mark.parametrize("mutual", [False, True])
def test_tls_trusts_only_what_it_is_told_to(rocspan, tmp_path, keys, protocol, mutual):
    server = {"cert_file": f"{keys}/server.pem", "key_file": f"{keys}/server.key"}
    trust = {"SSL_CERT_FILE": f"{keys}/authority.pem"}
    if mutual:
        server["client_ca_file"] = f"{keys}/authority.pem"
        trust = {
            "OTEL_EXPORTER_OTLP_CERTIFICATE": f"{keys}/authority.pem",
            "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": f"{keys}/client.pem",
            "OTEL_EXPORTER_OTLP_CLIENT_KEY": f"{keys}/client.key",
        }
    with receiving(tmp_path / "received", f"-tls={json.dumps(server)}") as plain:
        urls = (url.replace("http:", "https:") for url in (plain.grpc, plain.http))
        receiver = Receiver(*urls, plain.log)
        done = export(rocspan, receiver, protocol, check=False)
        assert done.returncode != 0 and "TLS: invalid peer certificate" in done.stderr
        assert not receiver.spans()
        export(rocspan, receiver, protocol, env=trust)
    assert len(receiver.spans()) == SPANS


@pytest.mark.parametrize("option", ["--otlp", "--otlp-metrics"])
def test_an_input_is_not_taken_for_the_receiver(rocspan, option):
    with taken_port(listening=False) as url:
        name = url.removeprefix("http://")
        (rocspan.folder / name).symlink_to(EXAMPLE)
        done = rocspan("export", option, name, EXAMPLE, "--otlp-deadline", "1s", check=False)
    assert done.returncode == 2 and "it names a file, folder or program" in done.stderr


def test_an_absent_receiver_is_no_reason_to_say_more_than_was_asked(rocspan):
    with taken_port(listening=False) as url:
        args = ["export", EXAMPLE, "--otlp", url, "--otlp-deadline", "1s", "--log-level"]
        errors, usual = (rocspan(*args, level, check=False).stderr for level in ("error", "info"))
    assert {line.split()[1] for line in errors.splitlines()} == {"error:"}
    assert "trying again" in usual and "rocspan: trace " not in usual


def test_a_trace_id_is_said_once_and_is_no_warning(rocspan, receiver):
    args = [rocspan, receiver, "http/protobuf", "-o", "out.otlp.jsonl"]
    assert export(*args).stderr.count("rocspan: trace ") == 1
    assert "rocspan: trace " not in export(*args, "--log-level", "warning").stderr
