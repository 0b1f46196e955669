"""The trace survives the program's death, and the program survives the tracer's."""

import os
import signal
from contextlib import suppress

import pytest

from harness.live import ask, hear, tally
from harness.live_kernels import assert_as_run, in_timeline
from harness.rig import need_null_gpu
from harness.waiting import wait_until


@pytest.mark.parametrize(
    ("how", "status"), [("kill", -9), ("segv", -11), ("abort", -6), ("_exit", 7)]
)
def test_all_that_was_reported_outlives_the_program(live, receiver, how, status):
    done = live(f"death {how} 50", "--otlp", receiver.http, status=status)
    markers = {item.name: item for item in done.timeline.of("roctx")}
    assert set(markers) == {"work", "dying", "last words"}
    assert markers["dying"].end >= markers["last words"].start
    assert len(done.named("hipGetDevice", "hip")) == 100
    assert len(done.named("timed_kernel", "kernel")) == 50
    names = [span.name for span in receiver.spans()]
    assert (names.count("timed_kernel"), names.count("dying")) == (50, 1)
    done.assert_whole()
    assert_as_run(in_timeline(done.timeline), live.rig.device().kernels)


def test_a_hung_kernel_and_those_behind_it_are_shown_as_unreported(live):
    need_null_gpu("kernels that may hang")
    with live.started(live.command("hung")) as rocspan:
        assert hear(rocspan) == "waiting"
        wait_until("the kernel hangs", lambda: live.rig.device().hung)
        rocspan.terminate()
        done = live.finish(rocspan)
    assert done.status == -signal.SIGTERM
    assert_as_run(in_timeline(done.timeline), live.rig.device().kernels)
    missing = done.timeline.of("unreported")
    launches = done.named("hipLaunchKernel", "hip")
    assert [item.correlation for item in missing] == [call.correlation for call in launches[3:]]
    assert done.total("unreported") == len(missing) == 3
    assert "reported" in done.stderr


def kernels_so_far(trace):
    # The file may be absent, or be read halfway through a write.
    with suppress(RuntimeError, AssertionError):
        return tally(trace).of("kernel").get("timed_kernel")


def test_the_program_runs_on_and_the_file_opens_when_rocspan_is_killed(live):
    program = ["sh", "-c", '"$0"; echo "status $?"', live.rig.path("on_demand")]
    with live.started(live.command(program)) as rocspan:
        assert ask(rocspan, 10) == "done"
        wait_until("an idle program's work is flushed", lambda: kernels_so_far(live.trace) == 10)
        assert ask(rocspan, 2000) == "done"
        os.kill(rocspan.pid, signal.SIGKILL)
        rocspan.wait()
        # Nobody empties the rings now, and that must not hold the program up.
        assert ask(rocspan, 100_000) == "done"
        done = live.finish(rocspan)
    assert done.stdout == "status 0\n"
    assert 10 <= tally(done.trace).of("kernel")["timed_kernel"] <= 2010


def test_children_grandchildren_and_an_exec_are_followed(live):
    done = live("family")
    pids = {role: int(pid) for role, pid in map(str.split, done.stdout.splitlines())}
    assert list(pids) == ["parent", "child", "grandchild", "heir"]
    ranges = done.timeline.of("roctx")
    assert [(item.name, item.track.pid) for item in ranges] == list(pids.items())
    for kernels, role in enumerate(ranges, 1):
        inside = [
            (call, work)
            for call, work in done.timeline.flows
            if work.name == "timed_kernel" and role.start <= call.start <= role.end
        ]
        assert [(c.track.pid, w.track.pid) for c, w in inside] == [(role.track.pid,) * 2] * kernels
    done.assert_whole()
    assert_as_run(in_timeline(done.timeline), live.rig.device().kernels)


def test_1000_forks_while_threads_emit(live):
    done = live("forks 1000 4")
    emitted = int(done.stdout)
    found = tally(done.trace)
    assert found.of("roctx") == {"emit": emitted, "child": 1000}
    assert found.of("kernel")["timed_kernel"] == found.of("hip")["hipLaunchKernel"] == emitted
    assert found.lost == 0
