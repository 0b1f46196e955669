"""Recordings as spans, judged by the Collector's own receiver."""

import json
import re
import time
from collections import Counter

import pytest

from harness import pytorch, reference
from harness.corpus import cases
from harness.places import EXAMPLE, ROOT
from harness.receiver import read_spans
from harness.spans import assert_complete, assert_sound, of_category
from harness.synthetic import Run

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def export(rocspan, receiver, *args, protocol="http/protobuf", env=None):
    url, chosen = receiver.over(protocol)
    return rocspan("export", *args, "--otlp", url, env={**chosen, **(env or {})})


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf", "http/json"])
def test_each_gpu_operation_arrives_under_its_launch(rocspan, receiver, protocol, compression):
    env = {"OTEL_EXPORTER_OTLP_COMPRESSION": compression}
    said = export(rocspan, receiver, EXAMPLE, protocol=protocol, env=env).stderr
    spans = receiver.spans()
    assert_complete(spans, reference.read(EXAMPLE))
    assert f"{len(spans)} spans to" in said
    assert set(re.findall(r"trace ([0-9a-f]{32})", said)) == {span.trace_id for span in spans}
    assert not list(rocspan.folder.iterdir())


@pytest.mark.parametrize(("protocol", "detail"), [("grpc", "all"), ("http/protobuf", "gpu")])
@cases("rocpd/*", "rocprofv3-csv/*", "same-run/*")
def test_the_corpus_arrives_whole_and_keeps_its_secrets(
    rocspan, receiver, corpus, case, protocol, detail
):
    export(rocspan, receiver, corpus / case, "--otlp-detail", detail, protocol=protocol)
    assert b"CANARY" not in receiver.log.read_bytes()
    assert_complete(receiver.spans(), reference.read(corpus / case), detail)


@cases("kineto/*", keep=lambda case: "four-ranks" not in case.name)  # the largest adds only time
def test_deep_ranges_and_graphs_are_cut_into_small_whole_traces(rocspan, receiver, corpus, case):
    export(rocspan, receiver, corpus / case)
    assert b"CANARY" not in receiver.log.read_bytes()
    spans = receiver.spans()
    assert_sound(spans)
    assert max(Counter(span.trace_id for span in spans).values()) <= 5000
    kernels = sum(span.attributes.get("rocspan.kernels", 0) for span in spans)
    assert len(of_category(spans, "kernel")) == kernels > 0


def test_ranges_alone_carry_the_totals_of_their_work(rocspan, receiver):
    export(rocspan, receiver, EXAMPLE, "--otlp-detail", "ranges")
    spans, recording = receiver.spans(), reference.read(EXAMPLE)
    assert_sound(spans)
    assert {span.attributes.get("rocm.category") for span in spans} == {"roctx", None}
    found = [(s.end - s.start, s.attributes["rocm.gpu.kernel_ns"]) for s in spans if s.parent_id]
    kernels = [flow for flow in recording.flows if flow.work.category == "kernel"]

    def launched_in(it):
        inside = (
            k for call, k in kernels if call.tid == it.tid and it.start <= call.start < it.end
        )
        return sum(kernel.end - kernel.start for kernel in inside)

    expected = [
        (it.end - it.start, launched_in(it)) for it in recording.ranges if it.end > it.start
    ]
    assert sorted(found) == sorted(expected)


def test_a_file_holds_what_a_receiver_gets_and_can_be_sent_later(rocspan, receiver):
    rocspan("export", EXAMPLE, "-o", "out.otlp.jsonl")
    file = rocspan.folder / "out.otlp.jsonl"
    assert file.stat().st_mode & 0o777 == 0o600
    assert_complete(read_spans(file), reference.read(EXAMPLE))
    rocspan("send", file, "--otlp", receiver.http)
    sent = receiver.spans()
    export(rocspan, receiver, EXAMPLE)
    assert [span.raw for span in receiver.spans()] == [span.raw for span in sent] * 2


def test_the_wall_clock_is_given_or_marked_as_a_guess(rocspan, receiver):
    export(rocspan, receiver, EXAMPLE)
    guessed = receiver.spans()
    export(rocspan, receiver, EXAMPLE, "--start-time", "1800000000", "--otlp-detail", "all")
    given = receiver.spans()[len(guessed) :]
    assert {span.resource["rocspan.wall_clock"] for span in guessed} == {"estimated"}
    assert {span.resource["rocspan.wall_clock"] for span in given} == {"given"}
    assert min(span.start for span in given) == 1_800_000_000 * 10**9


def test_the_environment_names_the_receiver_the_service_and_the_parent(rocspan, receiver):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.http,
        "OTEL_SERVICE_NAME": "trainer",
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=other, team=a%2Cb",
        "TRACEPARENT": f"00-{TRACE}-{PARENT}-01",
        "TRACESTATE": "vendor=7",
    }
    rocspan("export", EXAMPLE, "-o", "out.pftrace", env=env)
    assert not receiver.spans(), "a variable alone must not make data leave"
    rocspan("export", EXAMPLE, "--otlp", env=env)
    spans = receiver.spans()
    assert_sound(spans, remote=[PARENT])
    found = {(s.trace_id, s.resource["service.name"], s.resource["team"]) for s in spans}
    assert found == {(TRACE, "trainer", "a,b")}
    assert [span.raw["traceState"] for span in spans if span.parent_id == PARENT] == ["vendor=7"]


def test_long_names_fit_requests_and_traces(rocspan, receiver, tmp_path):
    run = Run()
    for n in range(1, 1201):
        run.call(n, n * 100, n * 100 + 50)
        run.kernel(n, n * 100 + 60, n * 100 + 90, name=f"k{n % 7}_" + "x" * 10_000)
    said = export(rocspan, receiver, run.write(tmp_path / "in"), protocol="grpc").stderr
    spans = receiver.spans()
    assert_complete(spans, reference.read(tmp_path / "in"))
    assert {len(s.attributes["rocm.kernel.name"]) for s in of_category(spans, "kernel")} == {10_003}
    json_bytes = Counter()
    for span in spans:
        json_bytes[span.trace_id] += len(json.dumps(span.raw))
    assert max(json_bytes.values()) < 5_000_000
    assert "split" not in said


def test_processes_with_the_same_correlation_ids_stay_apart(rocspan, receiver, tmp_path):
    for pid in (100, 200):
        run = Run(pid)
        run.call(1, 100, 200 + pid)
        run.kernel(1, 500, 600 + pid)
        run.write(tmp_path / "in")
    export(rocspan, receiver, tmp_path / "in")
    spans = receiver.spans()
    assert_complete(spans, reference.read(tmp_path / "in"))
    assert len({(span.resource["process.pid"], span.trace_id) for span in spans}) == 2


def test_a_range_with_a_traceparent_is_in_that_trace_and_a_batch_links(rocspan, receiver, tmp_path):
    other = f"00-{'ab' * 16}-{'cd' * 8}-01"
    run = Run()
    run.range(1, 100, 400, f"prefill 00-{TRACE}-{PARENT}-01")
    run.range(2, 500, 800, f"decode 00-{TRACE}-{PARENT}-01 {other}")
    for id, start in ((3, 200), (4, 600)):
        run.call(id, start, start + 50)
        run.kernel(id, start + 900, start + 950)
    export(rocspan, receiver, run.write(tmp_path / "in"))
    spans = receiver.spans()
    assert_sound(spans, remote=[PARENT])
    in_request = sorted(span.name for span in spans if span.trace_id == TRACE)
    assert in_request == ["hipLaunchKernel", "prefill", "scale"]
    [batch] = (span for span in spans if span.name == "decode")
    assert {link["traceId"] for link in batch.raw["links"]} == {TRACE, "ab" * 16}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "udp"),
        ("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "soon"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: CANARY"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "deflate"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team"),
        ("OTEL_SDK_DISABLED", "1"),
        ("TRACEPARENT", "00-1-2-01"),
    ],
)
def test_a_malformed_variable_is_warned_about_once_and_ignored(rocspan, receiver, name, value):
    args = ["export", EXAMPLE, "--otlp", receiver.http, "--otlp-metrics", receiver.http]
    said = rocspan(*args, env={name: value, "OTEL_SERVICE_NAME": "trainer"}).stderr
    assert len(re.findall(f"{name}.*it is ignored", said)) == 1 and "CANARY" not in said
    assert_complete(receiver.spans(), reference.read(EXAMPLE))
    assert {span.resource["service.name"] for span in receiver.spans()} == {"trainer"}


def test_a_malformed_address_is_an_error_and_nothing_is_replaced(rocspan):
    old = rocspan.folder / "old.pftrace"
    old.write_text("old")
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": "ftp://me:CANARY@127.0.0.1"}
    done = rocspan("export", EXAMPLE, "-o", old, "--otlp", env=env, check=False)
    assert done.returncode != 0 and "OTEL_EXPORTER_OTLP_ENDPOINT" in done.stderr
    assert old.read_text() == "old" and "CANARY" not in done.stderr


def test_a_disabled_sdk_sends_nothing_and_files_are_still_written(rocspan, receiver):
    env = {"OTEL_SDK_DISABLED": "TRUE"}
    args = ["export", EXAMPLE, "--otlp", receiver.http, "--otlp-metrics", receiver.http]
    assert rocspan(*args, env=env).stderr.count("OTEL_SDK_DISABLED is true") == 1
    assert not list(rocspan.folder.iterdir())
    rocspan(*args, "-o", "out.otlp.jsonl", env=env)
    assert_complete(read_spans(rocspan.folder / "out.otlp.jsonl"), reference.read(EXAMPLE))
    sent = rocspan("send", "out.otlp.jsonl", "--otlp", receiver.http, env=env, check=False)
    assert sent.returncode != 0 and not receiver.requests()


@pytest.mark.parametrize("protocol", ["grpc", "http/json"])
def test_a_resources_attributes_are_in_order(rocspan, receiver, protocol):
    env = {"OTEL_RESOURCE_ATTRIBUTES": "z=1,a=2,m=3,b=4"}
    export(rocspan, receiver, EXAMPLE, protocol=protocol, env=env)
    [keys] = {tuple(span.resource) for span in receiver.spans()}
    assert list(keys) == sorted(keys) and len(keys) >= 8


@pytest.mark.parametrize("ranks", [1, 2])
def test_now_is_when_the_recording_ended(rocspan, tmp_path, ranks):
    hour = 3600 * 10**6
    for rank in range(ranks):
        profile = pytorch.Profile(rank)
        profile.launch(10, 20, 30, "ncclDevKernel")
        profile.launch(hour, hour + 10, hour + 20 + rank)
        profile.write(tmp_path / f"rank{rank}.json")
    before = time.time_ns()
    rocspan("export", *tmp_path.glob("rank*.json"), "-o", "out.otlp.jsonl", "--start-time", "now")
    spans = read_spans(rocspan.folder / "out.otlp.jsonl")
    assert before <= max(span.end for span in spans) <= time.time_ns()


def test_steps_alone_are_sent_and_a_slow_one_in_full(rocspan, receiver, tmp_path):
    profile = pytorch.Profile()
    for step in range(8):
        at = step * 10_000
        profile.annotation(f"ProfilerStep#{step}", at, at + 500)
        profile.operator("aten::mm", at + 5, at + 20)
        profile.launch(at + 10, at + 20, at + (5000 if step == 5 else 400))
    profile.operator("aten::save", 90_000, 91_000)
    export(rocspan, receiver, profile.write(tmp_path / "in.json"), "--otlp-detail", "steps")
    by_id = assert_sound(spans := receiver.spans())
    names = Counter(span.name for span in spans if span.parent_id)
    assert names == {"ProfilerStep#N": 8, "aten::mm": 1, "hipLaunchKernel": 1, "gemm": 1}
    [operator] = (span for span in spans if span.name == "aten::mm")
    slow = by_id[operator.parent_id]
    assert (slow.full_name, slow.attributes["rocspan.budget"]) == ("ProfilerStep#5", "slow")
    steps = [span.attributes for span in spans if span.name == "ProfilerStep#N"]
    assert sorted(it["rocm.step.compute_ns"] for it in steps) == [380_000] * 7 + [4_980_000]


def test_each_filter_has_its_own_ids_and_keeps_them(rocspan):
    def ids(*options):
        rocspan("export", EXAMPLE, "-o", "out.otlp.jsonl", *options)
        return {span.span_id for span in read_spans(rocspan.folder / "out.otlp.jsonl")}

    seen = ids()
    for options in [
        ["--kernel-exclude-regex", "scale"],
        ["--hip-trace", "--kernel-trace"],
        ["--hip-trace", "--memory-copy-trace"],
    ]:
        found = ids(*options)
        assert found == ids(*options) and not found & seen
        seen |= found


def test_the_manual_names_every_attribute(rocspan):
    rocspan("export", EXAMPLE, "-o", "out.otlp.jsonl", "--otlp-detail", "all")
    keys = set(
        re.findall(r'"key":"(rocm\.[\w.]+)"', (rocspan.folder / "out.otlp.jsonl").read_text())
    )
    manual = (ROOT / "docs/otlp.md").read_text()
    # `rocm.gpu.kernels`, `.copies` names two, and `rocm.grid.x` stands for `y` and `z` too.
    whole = {re.sub(r"\.[yz]$", ".x", key) for key in keys if not key.startswith("rocm.arg.")}
    unnamed = {
        it for it in whole if f"`{it}`" not in manual and f"`.{it.split('.')[-1]}`" not in manual
    }
    assert keys and not unnamed
