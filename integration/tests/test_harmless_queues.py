"""Unusual queues, signals and clocks: the program runs as it does untraced, and its work is either
timed rightly or counted."""

from collections import Counter

import pytest

from harness.attach import WAYS, running
from harness.live import ask
from harness.live_kernels import TOLERANCE_NS, assert_as_run, in_timeline
from harness.rig import need_null_gpu

KERNELS = 40


@pytest.fixture(autouse=True)
def _null_gpu():
    need_null_gpu("these queues and clocks")


def losses(done):
    counts = Counter()
    for loss in done.named("Lost records", "rocspan"):
        counts[loss.arguments["cause"]] += loss.arguments["count"]
    return counts


@pytest.mark.parametrize("way", ["bare", "shared", "extended"])
def test_kernels_that_can_be_timed_are(live, way):
    done = live.alike(f"hsa_unusual {way}")
    done.assert_whole()
    ran = live.rig.device().kernels
    shown = done.timeline.of("kernel")
    assert len(shown) == len(ran) == len(done.timeline.flows) == KERNELS
    for kernel, dispatch in zip(in_timeline(done.timeline), ran, strict=True):
        assert abs(kernel.start - dispatch.start) <= TOLERANCE_NS
        assert abs(kernel.end - dispatch.end) <= TOLERANCE_NS
        assert kernel.shape == dispatch.grid + dispatch.workgroup
    assert ran[0].grid == ((640, 12, 2) if way == "extended" else (64, 2, 1))


@pytest.mark.parametrize(("way", "cause"), [("counting", "one signal"), ("doorbell", "doorbell")])
def test_kernels_that_cannot_are_left_alone_and_counted(live, rocspan, way, cause):
    done = live.alike(f"hsa_unusual {way}")
    [(said, lost)] = losses(done).items()
    assert cause in said and cause in rocspan.doubts(done.trace)
    assert lost + len(done.timeline.of("kernel")) == len(live.rig.device().kernels) == KERNELS
    assert lost >= (KERNELS - 1 if way == "doorbell" else KERNELS / 2), "the rest was held or timed"
    starts = [dispatch.start for dispatch in live.rig.device().kernels]
    for kernel in done.timeline.of("kernel"):
        assert min(abs(kernel.start - start) for start in starts) <= TOLERANCE_NS


def test_copies_that_share_a_signal_are_left_alone_and_counted(live):
    done = live("hsa_dispatch 200 counted")
    [(cause, lost)] = losses(done).items()
    device = live.rig.device()
    kernels, copies = done.timeline.of("kernel"), done.timeline.of("copy")
    assert "one signal" in cause and len(device.kernels) == 200
    assert lost + len(kernels) + len(copies) == 200 + 4
    # The last of a signal's operations has it to itself, if the others have ended by its launch.
    assert all(abs(it.start - device.kernels[-1].start) <= TOLERANCE_NS for it in kernels)
    second_halves = device.copy_times[1::2]
    for copy in copies:
        assert any(
            copy.start - TOLERANCE_NS <= start <= end <= copy.end + TOLERANCE_NS
            for start, end in second_halves
        )


@pytest.mark.parametrize("kinds", ["--runtime-trace", "--marker-trace"])
def test_a_graph_may_be_destroyed_before_hip_has_handled_its_launches(live, kinds):
    """With its handlers in any order, HIP 7.2 crashed in about half of these runs."""
    assert live.untraced("graph 3 300").status == 0
    for _ in range(8):
        live("graph 3 300", kinds)


def test_a_copy_of_many_rows_is_one_operation_and_does_not_hold_its_range(live):
    done = live("scripted", stdin="push:rows rows:2000 pop push:after timed:1:1 wait pop\n")
    assert len(done.timeline.of("copy")) + sum(losses(done).values()) == 1
    assert [it.name for it in done.timeline.of("gpu_range")][-1] == "after"
    assert done.total("evicted") == done.total("damaged") == 0


@pytest.mark.parametrize("fetch", ["1", "2"], ids=["at once", "to the doorbell"])
@pytest.mark.parametrize("program", ["shared_streams", "hsa_dispatch 96 batch", "graph 3 300"])
def test_however_far_the_device_reads_a_queue(live, program, fetch):
    done = live(program, env={"NULLGPU_FETCH": fetch})
    done.assert_whole()
    replayed = not program.startswith("shared")
    assert_as_run(in_timeline(done.timeline), live.rig.device().kernels, replayed=replayed)


def test_each_packet_is_read_once(live):
    """A packet takes a few loads: its header, its body and its signal."""
    nodes, env = 500, {"NULLGPU_COUNT_READS": "1"}
    assert live.rig.untraced("graph", 1, nodes, env=env).returncode == 0
    own = live.rig.device().ring_reads
    assert len(live(f"graph 1 {nodes}", env=env).timeline.of("kernel")) == nodes
    added = live.rig.device().ring_reads - 2 * own
    assert nodes <= added <= 8 * nodes


@pytest.mark.parametrize(
    "error", ["EARLY_NS=209000", "EARLY_NS=5000000", "STEP_NS=2000000", "DRIFT_PPM=20000"]
)
def test_a_gpu_clock_that_is_off_costs_no_flow_and_no_duration(live, error):
    name, value = error.split("=")
    script = "timed:1:1:50000 wait sleep:1\n" * 200
    done = live("scripted", env={f"NULLGPU_{name}": value}, stdin=script)
    done.assert_whole()
    kernels, ran = done.timeline.of("kernel"), live.rig.device().kernels
    assert len(done.timeline.flows) == len(kernels) == len(ran) == 200
    launches = done.named("hipLaunchKernel", "hip")
    assert all(it.end <= after.start for it, after in zip(kernels, launches[1:], strict=False))
    for kernel, dispatch in zip(kernels, ran, strict=True):
        assert abs(kernel.end - kernel.start - (dispatch.end - dispatch.start)) <= TOLERANCE_NS
    [shifts] = [it for track, it in done.timeline.counters.items() if "shift" in track.path[-1]]
    assert "were moved by up to" in done.stderr
    if name != "DRIFT_PPM":
        assert 0 < max(shift for _, shift in shifts) <= int(value) + TOLERANCE_NS


@pytest.mark.parametrize("way", WAYS)
def test_a_queue_that_has_latched_its_profiling_flag_gives_no_false_time(live, way):
    """Without copy engines, HSA copies with a queue of its own, which runs before we attach."""
    with running(live, way, "scripted", env={"HSA_ENABLE_SDMA": "0"}) as program:
        before = int(ask(program.process, "pinned wait"))
        with program.attached() as attachment:
            after = int(ask(program.process, "pinned wait " * 10))
            done = attachment.detach()
    copies = done.timeline.of("copy")
    assert all(before < copy.start <= copy.end < after for copy in copies)
    assert len(copies) + sum(losses(done).values()) == 10
    assert way == "ptrace" or len(copies) == 10
