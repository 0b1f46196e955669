"""Collection periods, ROCTx's pause and resume, and the flush interval."""

import itertools
import json
import os
from pathlib import Path

import pytest

from harness import excerpts
from harness.excerpts import labelled, names, operations_by_range
from harness.live import ask, tally
from harness.live_kernels import TOLERANCE_NS
from harness.receiver import attributes, read_spans
from harness.rig import one_runtime
from harness.roctx import build_stand_in
from harness.waiting import wait_until

SDK_ROCTX = Path(os.environ.get("ROCSPAN_TEST_SDK", "/opt/rocm"), "lib/librocprofiler-sdk-roctx.so")


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    return build_stand_in(tmp_path_factory.mktemp("roctx"))


@pytest.fixture(params=["stand-in", "sdk"])
def roctx(request, stand_in):
    if request.param == "sdk" and not SDK_ROCTX.exists():
        pytest.skip("librocprofiler-sdk-roctx is absent: set ROCSPAN_TEST_SDK to a ROCm with it")
    return SDK_ROCTX if request.param == "sdk" else stand_in


def test_work_launched_before_a_pause_is_delivered(live, roctx, rocspan):
    script = """push:epoch timed:4:1:50000000 pause pause
        push:unseen timed:5:2 copy mark:paused wait pop push:step timed:1:2 resume resume
        timed:6:3 wait pop pause timed:7:4 wait pop
        """
    done = live(f"scripted {roctx}", "-o", "out.otlp.jsonl", stdin=script)
    assert roctx == SDK_ROCTX or done.stderr.count("the library") == 5
    found = excerpts.load(done.trace)
    assert set(names(found, "roctx")) == {"epoch", "step"}
    assert operations_by_range(found) == {"epoch": 10, "step": 6}
    assert not names(found, "hip")["hipMemcpy"]
    assert not any(item.arguments.get("rocspan_unfinished") for item in found.slices)

    first, last = found.of("paused")
    assert first.arguments["cause"] == "program"
    sent = read_spans(live.folder / "out.otlp.jsonl")
    events = [attributes(event) for span in sent for event in span.raw.get("events", [])]
    lengths = sorted(it["rocspan.paused_ns"] for it in events if "rocspan.paused_ns" in it)
    assert lengths == sorted(it.end - it.start for it in (first, last))
    assert excerpts.content(excerpts.load(rocspan.export(done.trace, name="again.pftrace"))) == (
        excerpts.content(found)
    )

    ran = live.rig.device().kernels
    excerpts.assert_holds(found, labelled(ran, 1, 3))
    for dispatch in ran:
        in_pause = any(it.start <= dispatch.order.given <= it.end for it in (first, last))
        assert in_pause == bool(labelled([dispatch], 2, 4))


@one_runtime
def test_selected_regions(live, stand_in):
    script = "timed:2:1 resume timed:3:2 pause timed:4:3 resume timed:5:4 wait\n"
    found = excerpts.load(live(f"scripted {stand_in}", "--selected-regions", stdin=script).trace)
    assert len(found.of("paused")) == 2
    assert not names(found, "hip")["hipMalloc"]
    excerpts.assert_holds(found, labelled(live.rig.device().kernels, 2, 4))


@one_runtime
def test_paused_time_is_not_idle_in_a_summary(live, stand_in, rocspan):
    script = "timed:1:1 wait pause sleep:300 resume timed:1:2 wait\n"
    done = live(f"scripted {stand_in}", "--kernel-trace", stdin=script)
    [pause] = done.timeline.of("paused")
    summary = json.loads(rocspan("summary", done.trace, "--json", "--check").stdout)
    first, last = live.rig.device().kernels
    paused_ns = pause.end - pause.start
    assert summary["trust"]["paused_ns"] == paused_ns >= 300_000_000
    [gpu] = summary["gpus"]
    assert abs(gpu["span_ns"] - (last.end - first.start - paused_ns)) <= 2 * TOLERANCE_NS


def assert_paused_as_marked(found, ran):
    """Every launch outside the marked pauses is there, and next to none inside them.

    A launch is made between its order and its thread's next.
    """
    pauses, shown = found.of("paused"), set(excerpts.shown_of(found, ran))
    inside, outside = set(), set()
    for dispatch, following in itertools.pairwise(ran):
        start, end = dispatch.order.given, following.order.given
        if any(pause.start < start and end < pause.end for pause in pauses):
            inside.add(dispatch)
        elif not any(pause.start <= end and start <= pause.end for pause in pauses):
            outside.add(dispatch)
    assert outside
    assert outside <= shown
    # A mark begins just before its pause and ends just after, and rocspan may be held up there.
    assert len(inside & shown) < len(inside) / 2
    excerpts.assert_holds(found, [dispatch for dispatch in ran if dispatch in shown])


def test_periods_without_end(live):
    script = "push:epoch " + "push:step timed:5:1 sleep:4 pop " * 300 + "wait pop\n"
    options = "-P", "100:50:0", "--collection-period-unit", "msec"
    found = excerpts.load(live("scripted", *options, stdin=script).trace)
    assert len(found.of("paused")) >= 3
    assert {pause.arguments["cause"] for pause in found.of("paused")} == {"schedule"}
    kernels, launched = len(found.of("kernel")), operations_by_range(found)
    assert launched == {"epoch": kernels, "step": kernels}, "also ranges that began in a pause"
    assert names(found, "hip")["hipLaunchKernel"] == kernels
    assert_paused_as_marked(found, live.rig.device().kernels)


@one_runtime
def test_periods_follow_one_another_and_end(live):
    periods = "--collection-period", "0:0.05:1", "20ms:20ms:2"
    done = live("scripted", *periods, stdin="sleep:2000 timed:3:1 wait\n")
    found = excerpts.load(done.trace)
    assert not found.of("kernel")
    assert 1 <= len(found.of("paused")) <= 3
    last = found.of("paused")[-1]
    assert all(last.start < it.start < last.end for it in live.rig.device().kernels)


@one_runtime
def test_a_trace_that_is_empty_for_its_pauses_says_so(live):
    done = live("markers libroctx64.so.4", "-P", "1:1:1", "--collection-period-unit", "hour")
    assert "while it was not paused" in done.stderr


@one_runtime
def test_many_threads_through_many_short_periods(live):
    found = excerpts.load(live("server 2", "-P", "20ms:5ms:0").trace)
    assert not found.of("hsa"), "no work has lost its HIP call to the edge of a pause"
    assert names(found, "hip")["hipLaunchKernel"] == len(found.of("kernel"))
    ran = live.rig.device().kernels
    assert 0 < len(found.of("kernel")) < len(ran)


@one_runtime
def test_the_flush_interval_decides_when_a_file_has_its_records(live):
    with live.started(live.command("scripted", ["--flush-interval", "20ms"])) as process:
        ask(process, "timed:3:1 wait")
        wait_until("they are in the file", lambda: tally(live.trace).flows >= 3)
    with live.started(live.command("scripted", ["--flush-interval", "1h"])) as process:
        ask(process, "timed:3:1 wait sleep:1500")
        assert live.trace.stat().st_size < 200
        assert tally(live.finish(process).trace).of("kernel") == {"timed_kernel": 3}
