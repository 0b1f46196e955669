"""Metrics hold every record, whichever way they leave."""

import math
import os
import signal
import socket
import time
from itertools import accumulate, pairwise

import pytest
from pytest import approx

from harness import metrics
from harness.live import Live, ask, hear
from harness.metrics import exported, get, lint, samples, union
from harness.places import EXAMPLE
from harness.receiver import attributes, free_ports
from harness.rig import RUNTIMES, Rig
from harness.synthetic import Run
from harness.waiting import wait_until

SECOND = 10**9
DELTA, CUMULATIVE = 1, 2


@pytest.fixture
def newest(tmp_path):
    """`rocspan run` on one runtime, since metrics do not depend on it."""
    return Live(Rig(RUNTIMES[-1], tmp_path / "device.log"), tmp_path)


def points(receiver, name):
    """The data points of one metric, in the order of their arrival."""
    return [
        point | {"kind": kind, "temporality": data.get("aggregationTemporality")}
        for request in receiver.requests()
        for group in request.get("resourceMetrics", [])
        for metric in group["scopeMetrics"][0]["metrics"]
        if metric["name"] == name
        for kind in ("sum", "gauge", "histogram", "exponentialHistogram")
        for data in [metric.get(kind, {})]
        for point in data.get("dataPoints", [])
    ]


def series(text):
    return sum(not line.startswith("#") for line in text.splitlines())


def last_points(receiver, name, label):
    return {attributes(point)[label]: point for point in points(receiver, name)}


def test_the_example_passes_promtool_and_is_served_to_this_machine_only():
    with exported(EXAMPLE) as url:
        text = get(url)
    assert url.startswith("http://127.0.0.1:")
    lint(text)
    assert sum(n for _, n in samples(text, "rocm_kernel_duration_seconds_count")) == 36
    assert sum(n for _, n in samples(text, "rocm_copy_duration_seconds_count")) == 48


def test_100000_kernel_names_stay_under_the_cap_with_exact_totals(tmp_path):
    run = Run()
    for n in range(100_000):
        run.kernel(0, SECOND + 2000 * n, SECOND + 2000 * n + 1 + n % 1000, f"kernel_{n}")
    with exported(run.write(tmp_path)) as url:
        text = get(url)
    lint(text)
    counts = samples(text, "rocm_kernel_duration_seconds_count")
    assert 15 < len(counts) <= 31 and series(text) < 100
    assert sum(count for _, count in counts) == 100_000
    total = sum(1 + n % 1000 for n in range(100_000))
    assert (
        sum(round(s * SECOND) for _, s in samples(text, "rocm_kernel_duration_seconds_sum"))
        == total
    )
    assert [round(s * SECOND) for _, s in samples(text, "rocm_gpu_busy_seconds_total")] == [total]


@pytest.mark.parametrize(
    ("native", "counts"),
    [
        (False, "rocm_kernel_duration_seconds_count"),
        (True, "histogram_count(rocm_kernel_duration_seconds)"),
    ],
    ids=["text", "protobuf"],
)
def test_any_name_reaches_prometheus_as_text(tmp_path, native, counts):
    names = ['say "hi" \\', "two\nlines 1", '"} 1 # {', "größe"]
    run = Run()
    for n, name in enumerate(names):
        run.kernel(0, SECOND + n, 2 * SECOND, name)
    with exported(run.write(tmp_path / "run")) as url:
        lint(get(url))
        with metrics.prometheus(tmp_path / "store", url.split("/")[2], native) as store:
            counts = f"sum by (kernel) ({counts})"
            wait_until("it is scraped", lambda: store.query(counts))
            assert store.query(counts) == {(name,): 1 for name in names}


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf", "http/json"])
def test_a_recording_is_sent_as_it_unfolded(rocspan, receiver, tmp_path, protocol):
    run = Run()
    for n in range(30):
        run.call(n + 1, (100 + n) * SECOND, (100 + n) * SECOND + 1000)
        run.kernel(n + 1, (100 + n) * SECOND + 5000, (100 + n) * SECOND + 5000 + SECOND // 4)
    url, env = receiver.over(protocol)
    start = 1_800_000_000
    outputs = ["--otlp", url, "--otlp-metrics", url, "--start-time", str(start)]
    rocspan("export", run.write(tmp_path / "run"), *outputs, env=env)

    busy = points(receiver, "rocm.gpu.busy")
    assert {point["startTimeUnixNano"] for point in busy} == {str(start * SECOND)}
    times = [int(point["timeUnixNano"]) / SECOND - start for point in busy]
    assert times == sorted(set(times)) and times[0] == 0 and len(times) >= 4
    assert [point["asDouble"] for point in busy] == [0] + [int(t + 0.8) / 4 for t in times[1:]]
    last = points(receiver, "rocm.kernel.launch_delay")[-1]
    assert (int(last["count"]), last["sum"]) == (30, approx(30 * 5e-6))
    [exemplar] = points(receiver, "rocm.kernel.duration")[-1]["exemplars"]
    [span] = [span for span in receiver.spans() if span.span_id == exemplar["spanId"]]
    assert (span.trace_id, span.name, exemplar["asDouble"]) == (exemplar["traceId"], "scale", 0.25)
    assert not list(tmp_path.glob("*.pftrace"))


def test_busy_time_is_the_union_of_the_devices_log_however_few_spans_are_sent(newest, receiver):
    outputs = ["--otlp", receiver.http, "--otlp-budget", "1", "--otlp-metrics", receiver.http]
    newest("shared_streams", *outputs)
    device = newest.rig.device()
    times = [(dispatch.start, dispatch.end) for dispatch in device.dispatches]
    [busy] = last_points(receiver, "rocm.gpu.busy", "gpu_id").values()
    kernels = last_points(receiver, "rocm.kernel.duration", "kernel").values()
    assert union(times) < 0.95 * sum(end - start for start, end in times)
    assert busy["asDouble"] * SECOND == approx(union(times), rel=1e-3)
    assert sum(int(point["count"]) for point in kernels) == len(device.kernels)
    assert len(receiver.spans()) < len(device.kernels)


@pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
def test_gpu_id_is_the_hosts_number_whichever_gpus_are_visible(newest, receiver, variable):
    newest("devices", "--otlp-metrics", receiver.http, gpus=4, env={variable: "3,1"})
    ran = [str(dispatch.gpu) for dispatch in newest.rig.device().kernels]
    counted = last_points(receiver, "rocm.kernel.duration", "gpu_id")
    assert {gpu: int(point["count"]) for gpu, point in counted.items()} == {"3": 1, "1": 2}
    assert sorted(ran) == ["1", "1", "3"]


def test_processes_that_inherit_one_rank_have_their_own_series(newest, receiver):
    script = 'for steps in 2 3 5; do "$0" $steps 2 & done; wait'
    command = newest.command(
        ["sh", "-c", script, newest.rig.path("rank")], ["--otlp-metrics", receiver.http]
    )
    with newest.started(command, env={"RANK": "4"}) as run:
        assert [hear(run) for _ in range(3)] == ["waiting"] * 3
        pids = {it.pid for it in newest.rig.device().kernels}
        for pid in pids:
            os.kill(pid, signal.SIGTERM)
        newest.finish(run)
    last = {}
    for point in points(receiver, "rocm.collective.duration"):
        labels = attributes(point)
        last[labels["rank"], labels.get("pid")] = int(point.get("count", 0))
    assert sorted(last.values()) == [2, 3, 5]
    assert set(last) - {("4", str(pid)) for pid in pids} == {("4", None)}
    assert {attributes(it).get("pid") for it in points(receiver, "rocm.gpu.busy")} == {None}


def test_prometheus_scrapes_a_live_rank_with_exemplars_that_lead_to_spans(
    newest, receiver, tmp_path
):
    [port] = free_ports(1)
    outputs = ["--prometheus", port - 2, "--otlp", receiver.http]
    env = {"RANK": "10", "LOCAL_RANK": "2", "POD_NAME": "train-1", "NODE_NAME": "n7"}
    with (
        newest.started(newest.command("rank 5 2", outputs), env=env) as run,
        metrics.prometheus(tmp_path / "store", f"127.0.0.1:{port}", native=True) as store,
    ):
        assert hear(run) == "waiting"
        counts = "histogram_count(rocm_collective_duration_seconds)"
        counts = f"sum by (hostname, gpu_id, pod, rank) ({counts})"
        wait_until(
            "all is scraped", lambda: store.query(counts) == {("0", "n7", "train-1", "10"): 5}
        )
        selector = 'rocm_kernel_duration_seconds{kernel="timed_kernel"}'

        def exemplars():
            found = store.api("query_exemplars", query=selector, start=0, end=time.time() + 60)
            return [exemplar for series in found or [] for exemplar in series["exemplars"]]

        wait_until("an exemplar is stored", exemplars)
        lint(get(f"http://127.0.0.1:{port}/metrics"))
        assert get(f"http://127.0.0.1:{port}/healthz") == "ok\n"
        stored = exemplars()
        run.terminate()
        newest.finish(run)
    spans = {(span.trace_id, span.span_id): span for span in receiver.spans()}
    for exemplar in stored:
        span = spans[exemplar["labels"]["trace_id"], exemplar["labels"]["span_id"]]
        assert (span.name, span.end - span.start) == (
            "timed_kernel",
            approx(float(exemplar["value"]) * SECOND),
        )


def test_a_port_that_is_taken_is_said_and_the_program_runs(rocspan, tmp_path):
    (tmp_path / "old.pftrace").write_text("old")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = rocspan("run", "-o", "old.pftrace", "--prometheus", port, "--", "echo", "ran")
    assert done.stdout == "ran\n"
    assert f"cannot serve metrics on 127.0.0.1:{port}" in done.stderr
    assert (tmp_path / "old.pftrace.~1~").read_text() == "old"


def spread(folder):
    """A recording of 1,000 kernels from 1 µs to 20 ms over 50 s, and their durations."""
    run, durations = Run(), [int(1000 * 1.01 ** (n * 7 % 1000)) for n in range(1000)]
    for n, ns in enumerate(durations):
        run.kernel(0, SECOND + n * SECOND // 20, SECOND + n * SECOND // 20 + ns)
    return run.write(folder), sorted(ns / SECOND for ns in durations)


def test_pushed_histograms_are_exponential_and_each_duration_is_in_its_bucket(
    rocspan, receiver, tmp_path
):
    recording, durations = spread(tmp_path / "run")
    rocspan("export", recording, "--otlp-metrics", receiver.http)
    last = points(receiver, "rocm.kernel.duration")[-1]
    assert (last["kind"], last["temporality"]) == ("exponentialHistogram", CUMULATIVE)
    base, buckets = 2**2 ** -last["scale"], last["positive"]
    each = enumerate(buckets["bucketCounts"], buckets["offset"])
    lows = [base**index for index, count in each for _ in range(int(count))]
    assert base < 1.1
    assert all(low < it <= low * base for low, it in zip(lows, durations, strict=True))


@pytest.mark.parametrize("how", ["option", "variable"])
def test_explicit_buckets_can_be_asked_for(rocspan, receiver, tmp_path, how):
    recording, durations = spread(tmp_path / "run")
    if how == "option":
        with exported(recording, "--metrics-buckets", "explicit") as url:
            text = get(url)
        lint(text)
        lines = samples(text, "rocm_kernel_duration_seconds_bucket")
        below = {float(labels["le"]): count for labels, count in lines}
    else:
        name = "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION"
        env = {name: "explicit_bucket_histogram"}
        rocspan("export", recording, "--otlp-metrics", receiver.http, env=env)
        last = points(receiver, "rocm.kernel.duration")[-1]
        counts = accumulate(map(int, last["bucketCounts"]))
        below = dict(zip([*last["explicitBounds"], math.inf], counts, strict=True))
    assert len(below) == 14
    assert below == {bound: sum(it <= bound for it in durations) for bound in below}


def test_deltas_follow_one_another_and_add_up(rocspan, receiver, tmp_path):
    recording, durations = spread(tmp_path / "run")
    env = {"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "Delta"}
    rocspan("export", recording, "--otlp-metrics", receiver.http, env=env)
    busy, kernels = (points(receiver, f"rocm.{it}") for it in ("gpu.busy", "kernel.duration"))
    for each in busy, kernels:
        assert len(each) >= 5 and {it["temporality"] for it in each} == {DELTA}
        assert all(one["timeUnixNano"] == it["startTimeUnixNano"] for one, it in pairwise(each))
    assert sum(it["asDouble"] for it in busy) == approx(sum(durations))
    assert sum(it["sum"] for it in kernels) == approx(sum(durations))
    in_buckets = [sum(map(int, it["positive"]["bucketCounts"])) for it in kernels]
    assert in_buckets == [int(it["count"]) for it in kernels] and sum(in_buckets) == 1000


def test_a_live_runs_deltas_add_up_and_what_is_held_stays_cumulative(newest, receiver):
    env = {
        "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "delta",
        "OTEL_METRIC_EXPORT_INTERVAL": "500",
    }

    def counts():
        return [int(it["count"]) for it in points(receiver, "rocm.kernel.duration")]

    command = newest.command("scripted", ["--otlp-metrics", receiver.http])
    with newest.started(command, env=env) as run:
        ask(run, "timed:3:1 wait")
        wait_until("they are pushed", lambda: sum(counts()) == 3)
        ask(run, "timed:4:1 wait")
        newest.finish(run)
    assert sum(counts()) == 7 and 0 not in counts()
    assert {it["temporality"] for it in points(receiver, "rocm.gpu.busy")} == {DELTA}
    assert {it["temporality"] for it in points(receiver, "rocspan.otlp.queued")} == {CUMULATIVE}


def test_malformed_variables_are_said_and_ignored(rocspan, receiver):
    names = [
        "OTEL_METRIC_EXPORT_INTERVAL",
        "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE",
        "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION",
    ]
    env = dict.fromkeys(names, "soon")
    said = rocspan("export", EXAMPLE, "--otlp-metrics", receiver.http, env=env).stderr
    assert [said.count(name) for name in names] == [1, 1, 1]
    kinds = {(it["kind"], it["temporality"]) for it in points(receiver, "rocm.kernel.duration")}
    assert kinds == {("exponentialHistogram", CUMULATIVE)}
