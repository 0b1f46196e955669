"""Live runs as spans, held to the null GPU's own log. Every receiver is the tests' own."""

import os
import re
import signal
import time
from collections import Counter

import pytest

from harness.live import Live, ask, tally
from harness.receiver import free_ports, read_spans, receiving, taken_port
from harness.rig import RUNTIMES, Rig
from harness.spans import assert_sound, of_category
from harness.waiting import wait_until

PROTOCOLS = {"grpc": 0, "http/protobuf": 1}
both_protocols = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture
def live(tmp_path):
    """Spans do not depend on the runtime, so one will do."""
    return Live(Rig(RUNTIMES[0], tmp_path / "device.log"), tmp_path)


def start(live, program, ports, protocol, *options):
    """Starts a run that sends to one of `ports`, where nothing need listen yet."""
    url = f"http://127.0.0.1:{ports[PROTOCOLS[protocol]]}"
    command = live.command(program, ["--otlp", url, *options])
    return live.started(command, env={"OTEL_EXPORTER_OTLP_PROTOCOL": protocol})


def assert_all_arrived(live, done, *logs):
    """A request that was cut off from its answer comes twice, with the same IDs."""
    spans = list({span.span_id: span for log in logs for span in read_spans(log)}.values())
    by_id = assert_sound(spans)
    assert f"{len(spans):,} spans to" in done.stderr, done.stderr
    work = of_category(spans, "kernel", "copy")
    assert all(of_category([by_id[span.parent_id]], "hip") for span in work)
    grids = Counter(tuple(s.attributes.get(f"rocm.grid.{axis}") for axis in "xyz") for s in work)
    ran = Counter(kernel.grid for kernel in live.rig.device().kernels)
    assert ran and not ran - grids
    return spans


@both_protocols
@pytest.mark.parametrize("program", ["streams", "graph 5 40"])
def test_each_kernel_of_the_device_is_under_its_launch(live, receiver, protocol, program):
    url, env = receiver.over(protocol)
    before = time.time_ns()
    done = live(program, "--otlp", url, gpus=2, env={**env, "SECRET": "CANARY"})
    spans = assert_all_arrived(live, done, receiver.log)
    assert {span.resource["rocspan.wall_clock"] for span in spans} == {"recorded"}
    assert all(before < span.start <= span.end < time.time_ns() for span in spans)
    in_perfetto = sorted(it.end - it.start for it in done.timeline.of("kernel", "copy"))
    assert sorted(it.end - it.start for it in of_category(spans, "kernel", "copy")) == in_perfetto
    assert b"CANARY" not in receiver.log.read_bytes()


@pytest.mark.parametrize("requests", [1, 256])
def test_a_request_gets_its_kernels_and_a_batch_links_to_all(live, receiver, requests):
    parents = [f"00-{n:032x}-{n:016x}-01" for n in range(1, requests + 1)]
    program = [live.rig.path("on_demand"), " ".join(["decode", *parents])]
    live(program, "--otlp", receiver.http, stdin="3\n")
    spans = receiver.spans()
    assert_sound(spans, remote=[f"{1:016x}"])
    [decode] = of_category(spans, "roctx")
    assert decode.name == "decode"
    assert [span.trace_id for span in of_category(spans, "kernel")] == [decode.trace_id] * 3
    named = [link["traceId"] for link in decode.raw.get("links", [])] or [decode.trace_id]
    assert named == [parent.split("-")[1] for parent in parents]


def test_beyond_the_budget_steps_are_reduced_but_a_slow_one_is_kept(live, receiver):
    with live.started(
        live.command("on_demand", ["--otlp", receiver.http, "--otlp-budget", 1])
    ) as run:
        for kernels in [10] * 30 + [5000]:
            ask(run, kernels)
        done = live.finish(run)
    spans = receiver.spans()
    assert_sound(spans)
    steps = sorted(of_category(spans, "roctx"), key=lambda span: span.start)
    totals = [step.attributes["rocm.gpu.kernels"] for step in steps]
    fates = [step.attributes.get("rocspan.budget") for step in steps]
    assert totals == [10] * 30 + [5000] and fates[-1] == "slow" and "reduced" in fates
    sent = sum(total for total, fate in zip(totals, fates, strict=True) if fate != "reduced")
    assert len(of_category(spans, "kernel")) == sent
    said = re.search(r"kept whole: (\d+), .* slow: (\d+), .* totals: (\d+)", done.stderr)
    assert [int(n) for n in said.groups()] == [fates.count(it) for it in (None, "slow", "reduced")]
    assert sum(tally(done.trace).of("kernel").values()) == 5300


def test_replays_are_the_steps_of_a_program_without_ranges_and_a_pod_is_named(live, receiver):
    env = {"RANK": "3", "POD_NAME": "p", "POD_NAMESPACE": "team", "NODE_NAME": "n"}
    live("graph 5 40", "--otlp", receiver.http, "--otlp-detail", "steps", env=env)
    spans = receiver.spans()
    assert_sound(spans)
    replays = of_category(spans, "graph_replay")
    assert [(it.name, it.attributes["rocm.gpu.kernels"]) for it in replays] == [("graph N", 40)] * 5
    slow = sum(it.attributes.get("rocspan.budget") == "slow" for it in replays)
    assert len(of_category(spans, "kernel")) == 40 * slow
    named = {"rank": 3, "k8s.pod.name": "p", "k8s.namespace.name": "team", "k8s.node.name": "n"}
    assert all(named.items() <= span.resource.items() for span in spans)


@both_protocols
def test_a_receiver_that_is_late_and_then_down_gets_every_span(live, tmp_path, protocol):
    ports, logs = free_ports(2), [tmp_path / "first", tmp_path / "second"]
    with start(live, "on_demand", ports, protocol, "--otlp-budget", 0) as run:
        ask(run, 10)
        assert any("trying again" in line for line in run.stderr)
        with receiving(logs[0], ports=ports):
            wait_until("a root arrives", lambda: re.search("rocspan.part.*\n", logs[0].read_text()))
        # More than the queue keeps in memory. The program and its Perfetto file do not wait.
        for _ in range(20):
            ask(run, 1000)
        wait_until("the file has it", lambda: tally(live.trace).flows == 20_010)
        with receiving(logs[1], ports=ports):
            done = live.finish(run)
    assert len(of_category(assert_all_arrived(live, done, *logs), "kernel")) == 20_010


@pytest.mark.skipif(not os.environ.get("ROCSPAN_TEST_LONG"), reason="set ROCSPAN_TEST_LONG=1")
@both_protocols
def test_ten_seconds_late_and_down_for_thirty(live, tmp_path, protocol):
    ports, logs = free_ports(2), [tmp_path / "first", tmp_path / "second"]
    with start(live, "server 65", ports, protocol) as run:
        time.sleep(10)
        with receiving(logs[0], ports=ports):
            time.sleep(15)
        time.sleep(30)
        with receiving(logs[1], ports=ports):
            done = live.finish(run)
    whole_lines = logs[0].read_bytes().rpartition(b"\n")[0]
    assert logs[0].write_bytes(whole_lines)
    print(done.stderr)
    assert_all_arrived(live, done, *logs)


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM])
def test_what_is_unsent_at_the_end_stays_in_a_file(live, rocspan, receiver, ending):
    with taken_port(listening=False) as url:
        options = ["--otlp", url, "--otlp-deadline", "10m" if ending else "1s"]
        with live.started(live.command("training", options)) as run:
            if ending:
                assert any("Ctrl-C keeps" in line for line in run.stderr)
                run.send_signal(ending)
            done = live.finish(run)
    [file] = live.folder.glob("rocspan-unsent-*.otlp.jsonl")
    assert file.stat().st_mode & 0o777 == 0o600
    assert done.status == 0 and f"{len(read_spans(file))} spans did not arrive" in done.stderr
    sent = rocspan("send", file, "--otlp", receiver.http)
    assert_all_arrived(live, sent, receiver.log)
