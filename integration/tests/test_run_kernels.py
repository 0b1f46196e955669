"""Each kernel that the device ran is in a live trace: in time, in place, and with its flow."""

import time
from collections import Counter
from itertools import pairwise

import pytest

from harness.code_objects import of_empty_kernels
from harness.live import SOURCE
from harness.live_kernels import assert_as_run, clock_offset, in_spans, in_timeline
from harness.rig import ROCM, need_null_gpu, one_runtime

# Each of these also fails under libminimal.so, which does nothing but subscribe.
broken_by_the_sdk = pytest.mark.skipif(
    SOURCE == "sdk", reason="rocprofiler-sdk itself breaks this program, with any tool"
)


def assert_exact(live, done, **how):
    done.assert_whole()
    assert_as_run(in_timeline(done.timeline), live.rig.device().kernels, **how)


@pytest.mark.parametrize("program", ["shared_streams 32 8 64", "streams 8 8 3"])
def test_4_gpus_32_threads_and_8_streams_in_perfetto_and_otlp(live, receiver, program):
    done = live(program, "--otlp", receiver.http, gpus=4)
    launches = int(done.stdout.split()[0])
    spans = receiver.spans()
    for shown in in_timeline(done.timeline), in_spans(spans):
        assert [call.name for k in shown for call in k.launches] == ["hipLaunchKernel"] * launches
    assert_exact(live, done)
    ran = live.rig.device().kernels
    assert (len({k.gpu for k in ran}), len({k.order.thread for k in ran})) == (4, 32)
    assert_as_run(in_spans(spans, clock_offset(in_spans(spans), ran)), ran)


@pytest.mark.parametrize(("replays", "nodes"), [(5, 3), (2, 512)])
def test_a_graphs_kernels_all_hang_from_its_launch(live, replays, nodes):
    done = live(f"graph {replays} {nodes}")
    launches = done.named("hipGraphLaunch", "hip")
    assert len(launches) == replays
    owners = Counter((call.id, work.category) for call, work in done.timeline.flows)
    assert [owners[call.id, "kernel"] for call in launches] == [nodes] * replays
    assert [owners[call.id, "copy"] for call in launches] == [2] * replays
    in_order = [k.launches[0].start for k in in_timeline(done.timeline)]
    assert in_order == sorted(in_order), "a kernel hangs from another replay's launch"
    assert_exact(live, done, replayed=True)


def test_kernels_that_overlap_on_one_stream_are_not_cut(live):
    done = live("overlap")
    assert len(done.named("timed_kernel", "kernel")) == 4
    assert_exact(live, done)
    first, second, *_ = in_timeline(done.timeline)
    assert second.start < first.end


def test_a_program_that_uses_hsa_alone(live):
    done = live("hsa_dispatch 100", gpus=2)
    gpus = len({kernel.gpu for kernel in in_timeline(done.timeline)})
    assert len(in_timeline(done.timeline)) == 100 * gpus > 0
    copies = [(work.name, work.arguments["bytes"]) for work in done.timeline.of("copy")]
    assert copies == [("Copy host to device", 1 << 20), ("Copy device to host", 1 << 18)] * gpus
    owners = {work.id: call for call, work in done.timeline.flows}
    for copy in done.timeline.of("copy"):
        assert owners[copy.id].name == "hsa_amd_memory_async_copy"
    assert {call.category for call in owners.values()} == {"hsa"}
    assert_exact(live, done)


@pytest.mark.parametrize("way", ["store", "swap", "batch"])
def test_each_way_of_using_an_hsa_queue(live, way):
    done = live(f"hsa_dispatch 200 {way}")
    assert len(done.timeline.of("copy")) == 2
    assert_exact(live, done, replayed=way == "batch")


@one_runtime
def test_hsa_may_be_shut_down_and_started_again(live):
    if ROCM and live.rig.untraced("hsa_dispatch", 10, "twice").returncode != 0:
        pytest.skip("this HSA cannot be started twice, even untraced")
    done = live.of("runtime")("hsa_dispatch 10 twice")
    assert len(done.named("timed_kernel", "kernel")) == 20
    assert len(done.timeline.flows) == 24
    done.assert_whole()


def test_a_library_that_uses_rocm_before_the_probes_constructor_has_run(live):
    done = live("before_main", stdin="\n")
    assert len(done.named("constructor", "roctx")) == len(done.named("hipFree", "hip")) == 1
    assert len(done.named("timed_kernel", "kernel")) == 5
    done.assert_whole()


@one_runtime
@broken_by_the_sdk
def test_a_packet_whose_doorbell_rang_too_early_still_runs(live):
    done = live("hsa_dispatch 10 early")
    assert len(done.named("timed_kernel", "kernel")) == 10
    done.assert_whole()


@broken_by_the_sdk
def test_hips_own_timing_of_a_kernel_is_as_without_us(live):
    done = live("timers")
    timed = [int(line) for line in done.stdout.split()]
    assert_exact(live, done)
    # HIP 6 gives the later kernel's length, and HIP 7 the time from one end to the next.
    pairs = list(pairwise(live.rig.device().kernels))
    answers = [b.end - b.start for _, b in pairs], [b.end - a.end for a, b in pairs]
    assert any(timed == pytest.approx(answer, abs=100, rel=1e-6) for answer in answers)


@broken_by_the_sdk
def test_an_hsa_program_still_gets_its_data_and_its_own_timestamps(live):
    # The program checks both, and fails if either is wrong.
    done = live("hsa_copy 65536 4")
    assert len(done.timeline.of("copy")) == 8 * len(done.stdout.splitlines()) > 0
    done.assert_whole()


def test_runtimes_that_come_late_from_a_private_folder(live):
    done = live("private_hip")
    loaded = done.stdout.split()
    assert len(loaded) == 3, "a second copy of a runtime was loaded"
    assert all(path.startswith(str(live.rig.path("private"))) for path in loaded)
    assert len(done.named("module", "roctx")) == 1
    assert len(done.named("timed_kernel", "kernel")) == 10
    assert_exact(live, done)


@pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
def test_gpus_are_named_as_hip_names_them(live, receiver, variable):
    need_null_gpu("four GPUs to choose from")
    done = live("devices", "--otlp", receiver.http, gpus=4, env={variable: "3,1"})
    gpus = [line.split() for line in done.stdout.splitlines()]
    assert [pci for _, pci, _ in gpus] == ["0000:13:00.0", "0000:11:00.0"]
    spans = [span for span in receiver.spans() if span.name == "timed_kernel"]
    for ordinal, pci, uuid in gpus:
        [gpu] = done.named(f"GPU {ordinal}", "rocspan")
        assert (gpu.arguments["pci_address"], gpu.arguments["uuid"]) == (pci, uuid)
        assert sum(span.attributes["hw.id"] == uuid for span in spans) == int(ordinal) + 1
    assert_exact(live, done, visible=[3, 1])


def test_work_belongs_to_the_step_that_launched_it(live, receiver):
    done = live("training 10 7", "--otlp", receiver.http)
    spans = {span.span_id: span for span in receiver.spans()}
    gpu_time, paths = Counter(), Counter()
    for kernel in (span for span in spans.values() if span.name == "timed_kernel"):
        path = [kernel]
        while path[0].parent_id in spans:
            path.insert(0, spans[path[0].parent_id])
        names = [span.full_name for span in path]
        [step] = (name for name in names if name.startswith("step "))
        gpu_time[step] += kernel.end - kernel.start
        paths["/".join(names[names.index(step) + 1 : -1])] += 1
    assert paths == {
        "forward/layer/hipLaunchKernel": 40,
        "backward/layer/hipLaunchKernel": 40,
        "optimizer/hipLaunchKernel": 10,
    }
    assert gpu_time.most_common(1)[0][0] == "step 7"
    assert set(gpu_time) <= {item.name for item in done.timeline.of("gpu_range")}
    assert_exact(live, done)


@one_runtime
def test_perfetto_keeps_the_boot_clock_and_spans_get_the_wall_clock(live, receiver):
    def now():
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME), time.time_ns()

    boot_before, wall_before = now()
    done = live("training 2", "--otlp", receiver.http)
    boot_after, wall_after = now()
    slices, spans = done.timeline.of("hip", "roctx", "kernel", "copy"), receiver.spans()
    assert slices and spans
    assert all(boot_before < item.start <= item.end < boot_after for item in slices)
    assert all(wall_before < span.start <= span.end < wall_after for span in spans)
    # A reading that is interrupted gives too large a gap, so the least of several is the best.
    gap = min(wall - boot for boot, wall in (now() for _ in range(100)))
    ours = min(k.start for k in in_spans(spans)) - min(k.start for k in in_timeline(done.timeline))
    assert abs(ours - gap) < 10**7


@one_runtime
def test_kernels_keep_their_names_when_other_code_is_loaded_in_their_place(live):
    need_null_gpu("the architecture that these kernels are compiled for")
    # A queue remembers fewer kernels than these.
    numbers = range(600)
    orders = {"up": numbers, "down": reversed(numbers)}
    files = [of_empty_kernels(live.folder / name, order) for name, order in orders.items()]
    done = live([*live.program(f"first_launches {len(numbers)}"), *files, *files])
    done.assert_whole()
    shown = [(it.name, it.arguments["grid_x"]) for it in done.timeline.of("kernel")][1:]
    assert shown == [(f"k{number}", number + 1) for number in numbers] * 4
