"""A job that hangs, and is then killed together with rocspan, leaves its evidence."""

import os
import signal
import subprocess
from contextlib import suppress

import pytest

from harness import timeline
from harness.live import ask, hear, tally
from harness.receiver import read_spans, taken_port
from harness.rig import need_null_gpu, one_runtime
from harness.spans import of_category
from harness.waiting import wait_until

EVIDENCE = {"Blocked in hipDeviceSynchronize", "Still in step", "Pending work of hipLaunchKernel"}
DEAF = ["env", "--ignore-signal=TERM"]


@pytest.fixture(autouse=True)
def _null_gpu():
    need_null_gpu("kernels that may hang")


def hang(run):
    ask(run, "timed:3:1 wait")
    print("push:step hang timed:2:1 wait", file=run.stdin, flush=True)


def waits_in(trace):
    # It may be read halfway through a write.
    with suppress(RuntimeError, AssertionError):
        return set(tally(trace).of("wait"))


def test_the_file_and_the_spans_say_what_hangs_while_it_does(live, rocspan, receiver):
    def sent():
        with suppress(ValueError):
            return {span.name for span in of_category(receiver.spans(), "wait")}

    with live.started(live.command("scripted", ["--otlp", receiver.http])) as run:
        hang(run)
        wait_until("both have it", lambda: waits_in(live.trace) == sent() == EVIDENCE)
        os.killpg(run.pid, signal.SIGKILL)
    found = timeline.load(live.trace, arguments=True)
    pending = {it.correlation for it in found.of("wait") if it.name.startswith("Pending")}
    assert pending == {it.correlation for it in found.of("hip") if it.name == "hipLaunchKernel"} - {
        call.correlation for call, _ in found.flows
    }
    assert len(pending) == 3 and rocspan.doubts(live.trace)
    assert waits_in(rocspan.export(live.trace, name="again.pftrace")) == EVIDENCE


@one_runtime
def test_a_long_range_in_which_work_goes_on_is_no_wait(live):
    done = live("scripted", stdin="push:epoch " + "timed:1:1 wait sleep:20 " * 150 + "pop\n")
    assert not done.timeline.of("wait")


@one_runtime
@pytest.mark.parametrize("number", [signal.SIGUSR2, signal.SIGTERM])
def test_a_flight_dump_has_it_too(live, number):
    with live.started(live.command([*DEAF, *live.program("scripted")], ["--last", "1s"])) as run:
        hang(run)
        wait_until("the kernel hangs", lambda: live.rig.device().hung)
        run.send_signal(number)
        while "wrote" not in hear(run, run.stderr):
            pass
    found = tally(live.folder / "out.dump1.pftrace")
    assert set(found.of("wait")) == {"Blocked in hipDeviceSynchronize"}
    assert (found.of("roctx"), found.of("unreported")) == ({"step": 1}, {"Unreported work": 3})


@one_runtime
def test_after_sigterm_a_sigkill_loses_no_span_that_waits(live, rocspan, receiver):
    def kept():
        with suppress(ValueError, FileNotFoundError):
            files = live.folder.glob("rocspan-unsent-*.otlp.jsonl")
            return sum(len(of_category(read_spans(file), "kernel")) for file in files)

    with taken_port(listening=False) as url:
        options = ["--otlp", url, "--flush-interval", "50ms"]
        with live.started(live.command([*DEAF, *live.program("on_demand")], options)) as run:
            ask(run, 100)
            assert "trying again" in hear(run, run.stderr)
            run.terminate()
            wait_until("what waited is in the file", lambda: kept() == 100)
            ask(run, 20)
            wait_until("and what came later", lambda: kept() == 120)
            os.killpg(run.pid, signal.SIGKILL)
    rocspan("send", *live.folder.glob("rocspan-unsent-*"), "--otlp", receiver.http)
    assert len(of_category(receiver.spans(), "kernel")) == 120


@one_runtime
def test_after_sigterm_no_file_is_left_if_all_arrives(live, receiver):
    with live.started(live.command("on_demand", ["--otlp", receiver.http])) as run:
        ask(run, 100)
        run.terminate()
        assert run.wait() == -signal.SIGTERM
    assert len(of_category(receiver.spans(), "kernel")) == 100
    assert not list(live.folder.glob("rocspan-unsent-*"))


@one_runtime
def test_a_second_signal_ends_the_wait_for_an_output_that_is_stuck(live):
    os.mkfifo(live.trace)
    unread = os.open(live.trace, os.O_RDONLY | os.O_NONBLOCK)
    with live.started(live.command("on_demand")) as run:
        ask(run, 30_000)

        def ends_at_another():
            run.terminate()
            with suppress(subprocess.TimeoutExpired):
                return run.wait(timeout=1)

        wait_until("rocspan ends", ends_at_another)
        done = live.finish(run)
    os.close(unread)
    assert done.status == -signal.SIGTERM and "the trace is cut off" in done.stderr
