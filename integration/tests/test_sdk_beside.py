"""The `runtime` source beside another tool of rocprofiler-sdk, as PyTorch and JAX have one."""

import pytest

from harness.attach import WAYS, running
from harness.compiler import compiled
from harness.live import ask, hear
from harness.live_kernels import assert_as_run, in_timeline
from harness.rig import SOURCES, one_runtime
from harness.sdk import needs_sdk
from harness.sdk_beside import REAL, STYLES, OtherTool, around_none, not_among
from harness.waiting import wait_until

THE_REAL_ONE = pytest.param(REAL, marks=needs_sdk)
each_tool = pytest.mark.parametrize("style", [*STYLES, THE_REAL_ONE])
as_sdk_1_0 = pytest.mark.parametrize("style", ["fresh", THE_REAL_ONE])
# The GPU falls behind by more than this, and HSA then hands packets on from a thread of its own.
SHORT_QUEUES = {"ROC_AQL_QUEUE_SIZE": "64"}
LOST = "timed by another profiler"


@pytest.fixture
def live(live):
    return live.of("auto")


@pytest.fixture
def tool(live, style):
    return OtherTool(live, style)


def times(items):
    return [(item.start, item.end) for item in items]


def assert_whole_and_exact(live, done, replayed=False):
    done.assert_whole()
    assert set(done.timeline.facts("rocspan_source")) == {"runtime"}
    device = live.rig.device()
    assert_as_run(in_timeline(done.timeline), device.kernels, replayed=replayed)
    assert not around_none(times(done.timeline.of("copy")), copies_on(device))


def copies_on(device):
    return device.copy_times + times(it for it in device.dispatches if not it.order)


def assert_unharmed(tool, traces):
    """The other tool has the device's times, of all that ran while it traced."""
    device, kernels, copies = tool.live.rig.device(), tool.saw("kernel"), tool.saw("copy")
    assert not not_among(kernels, times(device.dispatches))
    # The real SDK moves a copy that starts before its call has returned.
    assert tool.style == REAL or not around_none(copies, copies_on(device))
    # HSA's own kernels may go by a queue that no tool sees.
    ran, all_ran = len(device.kernels), len(device.dispatches)
    least, most = {"never": (0, 0), "always": (ran, all_ran), "at_times": (1, all_ran - 1)}[traces]
    assert least <= len(kernels) <= most


@as_sdk_1_0
@pytest.mark.parametrize("traces", ["never", "always"])
def test_both_get_every_kernel_and_copy(live, tool, traces):
    done = live("streams", env=tool.env(traces))
    assert_whole_and_exact(live, done)
    assert len(done.timeline.of("copy")) == 80
    assert_unharmed(tool, traces)
    assert len(tool.saw("copy")) >= (80 if traces == "always" else 0)


@one_runtime
@each_tool
@pytest.mark.parametrize(
    ("program", "more"), [("streams 4 2 150", {}), ("shared_streams 8 4 400", SHORT_QUEUES)]
)
def test_a_tool_that_starts_and_stops_under_load(live, tool, program, more):
    assert_whole_and_exact(live, live(program, env=tool.env("at_times") | more))
    assert_unharmed(tool, "at_times")


@one_runtime
@each_tool
def test_a_graphs_kernels(live, tool):
    assert_whole_and_exact(live, live("graph", env=tool.env("always")), replayed=True)
    assert_unharmed(tool, "always")


@one_runtime
@as_sdk_1_0
def test_copies_of_every_kind_are_as_without_the_tool(live, tool):
    def work(done):
        done.assert_whole()
        return sorted((it.name, it.arguments.get("bytes")) for it in done.timeline.of("copy"))

    # The real SDK intercepts HSA's cooperative queue, and HSA then crashes as it shuts down.
    env = tool.env("always")
    status = live.rig.untraced("mixed", env=env).returncode if tool.style == REAL else 0
    assert work(live("mixed", env=env, status=status)) == work(live("mixed")) != []


@one_runtime
@each_tool
def test_the_last_kernels_of_a_program_that_ends_at_once(live, tool):
    done = live("scripted", env=tool.env("always"), stdin="timed:5:1 wait\n")
    assert_whole_and_exact(live, done)


@one_runtime
@pytest.mark.parametrize("announced", [True, False])
def test_a_kernel_that_is_left_out_gives_no_times_to_an_earlier_one(live, announced):
    tool, words = OtherTool(live, "pooled"), "timed:1:1 wait pause timed:3:2 wait resume\n"
    source, roctx = (
        (SOURCES / "libraries/roctx_control.c").read_text(),
        "librocprofiler-sdk-roctx.so",
    )
    program = [*live.program("scripted"), compiled(live.folder / roctx, source, "-shared", "-fPIC")]
    done = live(program, env=tool.env("always", announced), stdin=words * 50)
    first = [it for it in live.rig.device().kernels if it.grid[0] == it.workgroup[0]]
    assert len(done.timeline.of("kernel")) == len(first) == 50
    assert not not_among(times(done.timeline.of("kernel")), times(first))


@pytest.mark.parametrize("style", ["fresh", "pooled", "one_by_one"])
def test_beneath_a_tool_that_came_first_each_kernel_is_exact_or_counted(live, tool):
    # One by one, HSA itself would put a kernel behind later ones where the queue is full.
    queues = {} if tool.style == "one_by_one" else SHORT_QUEUES
    done = live("shared_streams 8 4 200", env=tool.env("at_times", announced=False) | queues)
    shown, ran = done.timeline.of("kernel"), live.rig.device().kernels
    assert not not_among(times(shown), times(ran))
    assert len(shown) + done.total("records_lost") == len(ran) == 1600
    if tool.style == "one_by_one" or live.rig.runtime.startswith("hip6"):
        assert 0 < done.total("records_lost") <= len(tool.saw("kernel"))
        assert f"lost {done.total('records_lost'):,} ({LOST})" in done.stderr
    else:
        done.assert_whole()
    assert_unharmed(tool, "at_times")


@as_sdk_1_0
@pytest.mark.parametrize("way", WAYS)
def test_attachments_beside_an_idle_tool(live, tool, way):
    with running(live, way, "scripted", tool.env("never")) as target:
        ask(target.process, "timed:1:1 pinned wait")
        for grid in (2, 3):
            with target.attached() as attachment:
                ask(target.process, f"timed:20:{grid} pinned pinned wait")
                done = attachment.detach()
            ask(target.process, "timed:1:1 wait")
            done.assert_whole()
            assert done.timeline.facts("rocspan_source") == ["runtime"]
            device = live.rig.device()
            ran = [it for it in device.kernels if it.grid[0] == grid * it.workgroup[0]]
            assert_as_run(in_timeline(done.timeline), ran)
            assert len(done.timeline.of("copy")) == 2
            assert not around_none(times(done.timeline.of("copy")), copies_on(device))
        assert live.finish(target.process).status == 0
    assert_unharmed(tool, "never")


@one_runtime
@as_sdk_1_0
def test_an_attachment_through_ptrace_before_hsa_starts(live, tool):
    env = tool.env("never")
    with running(live, "ptrace", "on_demand", env) as target, target.attached() as attachment:
        ask(target.process, 5)
        done = attachment.detach()
    assert_whole_and_exact(live, done)


@one_runtime
@as_sdk_1_0
def test_through_ptrace_the_copies_that_a_tool_traces_are_counted(live, tool):
    with running(live, "ptrace", "scripted", tool.env("always")) as target:
        ask(target.process, "timed:1:1 pinned wait")
        with target.attached() as attachment:
            ask(target.process, "timed:20:2 pinned pinned pinned wait")
            done = attachment.detach()
        assert live.finish(target.process).status == 0
    assert_as_run(in_timeline(done.timeline), live.rig.device().kernels[1:])
    assert (done.timeline.of("copy"), done.total("records_lost")) == ([], 3)
    assert LOST in done.stderr
    assert "`--dormant`" in done.stderr
    assert_unharmed(tool, "always")


def attached_for_requests(live, target, count):
    with target.attached() as attachment:
        end = len(live.rig.device().kernels) + count
        wait_until("they are served", lambda: len(live.rig.device().kernels) >= end)
        return attachment.detach()


@one_runtime
@each_tool
@pytest.mark.parametrize("way", WAYS)
def test_attachments_under_load_beside_a_tool_that_starts_and_stops(live, tool, way):
    with running(live, way, "server 3600 20", tool.env("at_times")) as target:
        assert hear(target.process) == "serving"
        attachments = [attached_for_requests(live, target, 100) for _ in range(2)]
        assert target.process.poll() is None, live.finish(target.process)
        device = live.rig.device()
    for done in attachments:
        kernels, copies = done.timeline.of("kernel"), done.timeline.of("copy")
        assert len(kernels) == len(done.named("hipLaunchKernel", "hip")) > 0
        assert len(copies) + done.total("records_lost") == len(done.named("hipMemcpyAsync", "hip"))
        assert not not_among(times(kernels), times(device.kernels))
        assert not around_none(times(copies), copies_on(device))
        assert (done.total("records_lost") > 0) == (way == "ptrace")
