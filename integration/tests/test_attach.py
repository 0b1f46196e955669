"""`rocspan attach`, to a dormant probe and through ptrace."""

import csv
import os
import signal

import pytest

from benchmarks.attachments import attach_often, ends
from harness.attach import WAYS, running, serving
from harness.live import ask, hear, tally
from harness.live_kernels import assert_as_run, in_timeline
from harness.rig import need_null_gpu, one_runtime
from harness.waiting import wait_until

both_ways = pytest.mark.parametrize("way", WAYS)


def until_every_thread_has_served(live, attachment):
    """Three kernels of a thread after this moment mean two whole requests."""
    before = len(live.rig.device().kernels)

    def all_have():
        threads = [kernel.order.thread for kernel in live.rig.device().kernels[before:]]
        return sum(threads.count(thread) >= 3 for thread in set(threads)) == 32

    wait_until("all threads have served requests", all_have)
    return attachment.detach()


def assert_no_gap(shown, ran):
    """Each thread's kernels are all there, from its first in the trace to its last."""
    spans = {}
    for kernel in shown:
        for launch in kernel.launches:
            first, last = spans.get(launch.thread, (kernel.start, kernel.end))
            spans[launch.thread] = (min(first, kernel.start), max(last, kernel.end))
    inside = [
        it
        for it in ran
        if it.end > spans[it.order.thread][0] and it.start < spans[it.order.thread][1]
    ]
    assert_as_run(shown, inside)


@both_ways
def test_two_attachments_to_a_server(live, way):
    with serving(live, way) as server:
        traces = []
        for options in ([], ["--sys-trace"]):
            with server.attached(*options) as attachment:
                traces.append(until_every_thread_has_served(live, attachment))
    assert ["ptrace" in done.stderr for done in traces] == [way == "ptrace", False]
    for done in traces:
        kernels = done.named("simple_kernel", "kernel")
        assert {tuple(k.arguments[f"workgroup_{x}"] for x in "xyz") for k in kernels} == {
            (256, 1, 1)
        }
        work = done.timeline.of("kernel", "copy")
        assert all(item.correlation > 0 for item in work)
        assert {item.id for item in work} == {item.id for _, item in done.timeline.flows}
        assert len({item.track.number("Stream") for item in work}) == 8
        assert len({call.track.tid for call in done.timeline.of("hip")}) == 32
        directions = {copy.name for copy in done.timeline.of("copy")}
        assert len(directions) == 2, directions
        agents = [item.name for item in done.timeline.of("rocspan") if "agent_id" in item.arguments]
        assert sorted(name[:3] for name in agents) == ["CPU", "GPU"]
        done.assert_whole()
        assert_no_gap(in_timeline(done.timeline), live.rig.device().kernels)
    plain, with_hsa = ({call.name for call in done.timeline.of("hsa")} for done in traces)
    assert not plain and {"hsa_amd_memory_pool_allocate", "hsa_amd_memory_pool_free"} <= with_hsa


def test_two_attachments_as_csv(live):
    def table(name, kind):
        with (live.folder / f"{name}_{kind}.csv").open() as file:
            return list(csv.DictReader(file))

    with serving(live, "dormant") as server:
        for name in ("first", "second"):
            with server.attached("--sys-trace", "--output-format", "csv", "-o", name) as attachment:
                until_every_thread_has_served(live, attachment)
    for name in ("first", "second"):
        kernels = table(name, "kernel_trace")
        for column in ("Queue_Id", "Kernel_Id", "Correlation_Id"):
            assert min(int(row[column]) for row in kernels) > 0, column
        assert [len({row[it] for row in kernels}) for it in ("Stream_Id", "Thread_Id")] == [8, 32]
        assert {row["Direction"] for row in table(name, "memory_copy_trace")} == {
            "MEMORY_COPY_HOST_TO_DEVICE",
            "MEMORY_COPY_DEVICE_TO_HOST",
        }
        domains = {row["Domain"] for row in table(name, "hsa_api_trace")}
        assert domains == {"HSA_CORE_API", "HSA_AMD_EXT_API"}
        assert {
            (row["Agent_Type"], int(row["Cpu_Cores_Count"]) > 0, int(row["Simd_Count"]) > 0)
            for row in table(name, "agent_info")
        } == {("CPU", True, False), ("GPU", False, True)}


@both_ways
def test_each_attachment_has_exactly_the_work_of_its_time(live, way):
    with running(live, way, "on_demand") as program:
        traces = []
        for count, options in [(20, []), (30, ["--kernel-trace"]), (40, ["--marker-trace"])]:
            assert ask(program.process, 7) == "done"
            with program.attached(*options) as attachment:
                assert ask(program.process, count) == "done"
                traces.append(tally(attachment.detach().trace))
        assert live.finish(program.process).status == 0
    assert [it.of("kernel").get("timed_kernel") for it in traces] == [20, 30, None]
    assert [it.of("hip").get("hipLaunchKernel") for it in traces] == [20, None, None]
    assert [it.of("roctx") for it in traces] == [{"request": 1}, {}, {"request": 1}]


@both_ways
def test_attachments_in_a_row_leave_nothing_behind(live, way):
    first, last = ends(attach_often(live, way, 8))
    assert (last.threads, last.descriptors) == (first.threads, first.descriptors)
    # A thread that sits out an attachment keeps the one before, but some must go.
    assert last.segments < first.segments + 5
    assert last.rings <= (last.segments - 1) * last.threads
    assert last.resident_kb < first.resident_kb + 32_000


@one_runtime
@both_ways
def test_the_program_goes_on_when_rocspan_is_killed(live, way):
    with running(live, way, "on_demand") as program:
        assert ask(program.process, 1) == "done"
        with program.attached() as attachment:
            assert ask(program.process, 100) == "done"
            attachment.rocspan.kill()
            assert ask(program.process, 20_000) == "done"
        wait_until("the probe is asleep", program.is_asleep)
        with program.attached() as attachment:
            assert ask(program.process, 5) == "done"
            done = attachment.detach()
        assert live.finish(program.process).status == 0
    assert len(done.named("timed_kernel", "kernel")) == 5
    done.assert_whole()


@one_runtime
@both_ways
def test_the_end_of_the_program_ends_the_attachment(live, way):
    with running(live, way, "on_demand") as program:
        assert ask(program.process, 1) == "done"
        with program.attached() as attachment:
            assert live.finish(program.process, "9\n").status == 0
            done = attachment.finish()
    assert (done.status, len(done.named("timed_kernel", "kernel"))) == (0, 9)


@one_runtime
def test_detaching_waits_for_work_in_flight_but_not_for_ever(live):
    need_null_gpu("kernels whose time is set from outside")

    def detach_during(nanoseconds):
        with running(live, "dormant", "in_flight") as program:
            assert ask(program.process, 0) == "launched"
            with program.attached() as attachment:
                assert ask(program.process, nanoseconds) == "launched"
                first = attachment.detach()
            with program.attached() as attachment:
                assert ask(program.process, "wait") == "done"
                return first, attachment.detach()

    first, second = detach_during(1_000_000_000)
    assert len(first.timeline.of("kernel")) == 1 and "in flight" not in first.stderr
    # The range that ends in the second began in the first.
    assert not second.timeline.of("kernel", "roctx") and second.total("records_lost") == 0
    first, second = detach_during(8_000_000_000)
    assert len(first.timeline.of("unreported")) == 1 and "in flight after 5 s" in first.stderr
    assert not second.timeline.of("kernel")


@one_runtime
@both_ways
def test_a_tree_is_followed_as_it_grows(live, way):
    script = 'for n in 1 2; do "$0" 3600 & done; read -r _; "$0" 3600 & wait'
    with running(live, way, ["sh", "-c", script, live.rig.path("server")]) as shell:
        assert [hear(shell.process) for _ in range(2)] == ["serving"] * 2
        with shell.attached() as attachment:
            attachment.until_it_says("attached to 2 processes")
            assert ask(shell.process, "") == "serving"
            attachment.until_it_says("attached to 3 processes")
            before = len(live.rig.device().kernels)

            def all_have_served():
                pids = [kernel.pid for kernel in live.rig.device().kernels[before:]]
                return sum(pids.count(pid) > 64 for pid in set(pids)) == 3

            wait_until("all servers have served", all_have_served)
            done = attachment.detach()
    assert len({kernel.track.pid for kernel in done.timeline.of("kernel")}) == 3


@both_ways
def test_forked_workers_are_traced_and_an_inherited_hsa_is_left_alone(live, way):
    with running(live, way, "workers") as program:
        assert ask(program.process, "") == "done"
        with program.attached() as attachment:
            attachment.until_it_says("attached to 3 processes")
            assert ask(program.process, "") == "done"
            found = tally(attachment.detach().trace)
        assert ask(program.process, "") == "done"
    assert (found.of("kernel"), found.of("roctx")) == ({"timed_kernel": 3}, {"loaded": 1})
    assert [n for name, n in found.of("rocspan").items() if name.startswith("GPU")] == [2]


@one_runtime
def test_a_preloaded_probe_is_woken_once_its_program_uses_rocm(live, rocspan):
    preload = f"{live.rig.env().get('LD_PRELOAD', '')} {rocspan('probe').stdout.strip()}"
    with running(live, "plain", "on_demand", {"LD_PRELOAD": preload}) as program:
        wait_until("it is loaded", lambda: "librocspan" in (program.proc / "maps").read_text())
        with program.attaching() as attachment:
            attachment.until_it_says("waiting for process")
            assert ask(program.process, 0) == "done"
            attachment.until_it_says("attached to 1 process")
            assert ask(program.process, 3) == "done"
            done = attachment.detach()
    assert len(done.named("timed_kernel", "kernel")) == 3 and "ptrace" not in done.stderr


@one_runtime
@both_ways
def test_another_tracer_keeps_hips_callback(live, way):
    files = map(live.rig.path, ["on_demand", "libcounting.so"])
    words = ["sh", "-c", 'LD_PRELOAD="$LD_PRELOAD $1" exec "$0"', *files]
    with running(live, way, words) as program:
        assert ask(program.process, 1) == "done"
        with program.attached() as attachment:
            assert ask(program.process, 20) == "done"
            done = attachment.detach()
        wait_until("the probe is asleep", program.is_asleep)
        # HIP may exit before it has reported the last kernels. Each launch is three calls.
        *_, calls, _, _, kernels, _ = live.finish(program.process, "300\n").stdout.split()
        assert int(calls) >= 3 * 321
        assert int(kernels) > 1
    assert len(done.named("hipLaunchKernel", "hip")) == 20


@one_runtime
def test_what_cannot_be_attached_to_is_an_error_that_spares_the_old_trace(live, rocspan):
    old = live.folder / "old.pftrace"
    old.write_text("kept")

    def refusal(pid):
        done = rocspan("attach", str(pid), "-o", old, check=False)
        assert done.returncode == 1 and old.read_text() == "kept"
        return done.stderr

    with running(live, "plain", ["cat"]) as cat:
        assert ask(cat.process, "here") == "here"
        assert "has loaded HIP, HSA or ROCTx" in refusal(cat.process.pid)
        live.finish(cat.process)
        assert "no such process" in refusal(cat.process.pid)
    with running(live, "dormant", "on_demand") as program:
        assert ask(program.process, 1) == "done"
        with program.attached() as attachment:
            assert "another rocspan is attached" in refusal(program.process.pid)
            assert ask(program.process, 2) == "done"
            assert len(attachment.detach().timeline.of("kernel")) == 2


def test_dormant_becomes_the_command_and_takes_no_other_option(rocspan):
    done = rocspan("run", "--dormant", "--", "sh", "-c", "echo $PPID; kill $$", check=False)
    assert (done.stdout, done.stderr) == (f"{os.getpid()}\n", "")
    assert done.returncode == -signal.SIGTERM
    refused = rocspan("run", "--dormant", "-o", "a.pftrace", "--", "true", check=False)
    assert refused.returncode == 2 and "cannot be used with" in refused.stderr
    assert not list(rocspan.folder.iterdir())
