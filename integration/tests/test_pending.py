"""Work that a GPU has not finished shows in the metrics while that lasts."""

import os
import signal
import time
from contextlib import ExitStack

import pytest

from harness import metrics
from harness.collectives import joined
from harness.live import ask
from harness.metrics import get, lint, samples, served_url
from harness.rig import need_null_gpu, one_runtime
from harness.roctx import build_stand_in
from harness.waiting import wait_until

pytestmark = one_runtime

PENDING, OLDEST = "rocm_gpu_pending_operations", "rocm_gpu_oldest_pending_seconds"
KERNEL = "ncclDevKernel_Generic"
GRAPH = "capture allgather:5 allreduce:9999 allreduce:6 instantiate replay:1"


@pytest.fixture(autouse=True)
def _null_gpu():
    need_null_gpu("kernels that hang")


def values(url, name):
    return {labels["gpu_id"]: value for labels, value in samples(get(url), name)}


def test_a_stuck_operation_is_named_with_its_collective(live):
    cases = [
        ("node", "allreduce:1 wait allreduce:9999 allgather:5", 2, KERNEL, "ncclAllReduce", "2"),
        ("node", GRAPH, 2, KERNEL, "ncclAllReduce", "2"),
        ("graph", GRAPH, 2, "graph 1", "ncclAllGather+ncclAllReduce", None),
    ]
    with ExitStack() as stack:
        urls = []
        for number, (timing, script, *_) in enumerate(cases):
            options = ["--prometheus", 0, "--graph-trace", timing, "-d", number, "-o", "out"]
            command = live.command("rccl_script", options)
            run = stack.enter_context(live.started(command, 2, {"HIP_VISIBLE_DEVICES": "1"}))
            urls.append(served_url(run))
            ask(run, joined(0, file=f"id{number}") + script)
        for url, (_, _, count, *names) in zip(urls, cases, strict=True):
            wait_until("it is stuck", lambda url=url: "operation=" in get(url))
            text = get(url)
            lint(text)
            [(labels, age)] = samples(text, OLDEST)
            assert [labels.get(it) for it in ("operation", "collective", "sequence")] == names
            assert labels["communicator"] and age >= 10
            assert values(url, PENDING) == {"1": count}


def test_work_is_not_pending_for_a_pause_a_loss_or_a_death(live, tmp_path):
    program = [*live.program("scripted"), build_stand_in(tmp_path)]
    outliving = ["sh", "-c", '"$@"; exec cat', "sh", *program]
    with metrics.victoria_metrics(tmp_path / "store") as store:
        options = ["--prometheus", 0, "--otlp-metrics", store.otlp]
        env = {"OTEL_METRIC_EXPORT_INTERVAL": "500"}
        with live.started(live.command(outliving, options), env=env) as run:
            url = served_url(run)
            ask(run, "timed:3:1 wait")
            wait_until("nothing is pending", lambda: values(url, PENDING) == {"0": 0})
            ask(run, "timed:2:1:50000000 pause timed:3:1 wait resume")
            run.send_signal(signal.SIGSTOP)
            ask(run, f"mark:{'x' * 60_000} " * 600 + "timed:1000:1 wait")
            run.send_signal(signal.SIGCONT)
            lost = "rocspan_lost_records_total"
            wait_until("records are lost", lambda: any(n for _, n in samples(get(url), lost)))

            before = time.monotonic()
            ask(run, "hang timed:6:1")
            wait_until("the hang shows", lambda: values(url, PENDING) == {"0": 7})
            assert 0 < values(url, OLDEST)["0"] < time.monotonic() - before
            wait_until("it is pushed", lambda: store.query(f"sum({PENDING})") == {(): 7})

            os.kill(live.rig.device().kernels[0].pid, signal.SIGKILL)
            wait_until("it is not served", lambda: "pending" not in get(url))
            wait_until("it is not stored", lambda: not store.query(f"{PENDING} or {OLDEST}"))
