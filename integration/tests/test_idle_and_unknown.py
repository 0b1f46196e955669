"""Idle time has its cause, and what is not known is neither zero nor idle."""

import pytest

from harness.pytorch import Profile, training
from harness.spans import of_category
from harness.synthetic import Run

MS = 10**6


def causes(gpu):
    return {cause: ns for cause, ns in gpu["idle_by_cause"].items() if ns}


def test_each_part_of_a_gap_has_its_cause(rocspan, tmp_path):
    run = Run()

    def launch(id, at, start):
        run.call(id, at, at + 1000)
        run.kernel(id, start, start + MS)

    launch(1, MS, 2 * MS)
    run.call(2, 2 * MS, 4 * MS, "hipDeviceSynchronize")
    run.call(3, 5 * MS, 8 * MS, "hipModuleLoadData")
    launch(4, 10 * MS - 1000, 10 * MS + 5000)
    run.call(5, 10 * MS + 100, 10 * MS + 200, "hipStreamWaitEvent")
    launch(6, 10 * MS + 300, 16 * MS + 5000)
    run.call(7, 11 * MS, 11 * MS + 100, "hipLaunchHostFunc")
    launch(8, 12 * MS, 23 * MS + 5000)
    launch(9, 13 * MS, 31 * MS + 5000)
    # A thread that only waits is to blame for none of it.
    run.call(10, 14 * MS, 40 * MS, "hipStreamSynchronize")
    found = rocspan.summary(run.write(tmp_path / "in"))
    assert causes(found["gpus"][0]) == {
        "synchronisation": MS,
        "code_loading": 3 * MS,
        "host_late": 3 * MS,
        "dispatch": 5000,
        "event_wait": 5 * MS,
        "host_callback": 6 * MS,
        "unknown": 7 * MS,
    }
    assert [gap["cause"] for gap in found["idle_gaps"][1:]] == [
        "unknown",
        "host_callback",
        "event_wait",
    ]


def test_a_long_first_launch_of_a_kernel_loads_its_code(rocspan, tmp_path):
    run = Run()
    for id, name in enumerate(["first", "second", "second"], 1):
        run.call(id, 10 * id * MS + MS, 10 * id * MS + 10 * MS)
        run.kernel(id, 10 * id * MS + 10 * MS, 10 * id * MS + 11 * MS, name)
    [gpu] = rocspan.summary(run.write(tmp_path / "in"))["gpus"]
    assert causes(gpu) == {"code_loading": 9 * MS, "host_late": 9 * MS}


def test_a_live_callback_and_event_are_drawn_and_blamed(live, rocspan):
    done = live("helpers blocked", gpus=2)
    done.assert_whole()
    [callback] = done.timeline.of("host_callback")
    length = callback.end - callback.start
    assert length >= 300 * MS
    flows = {other.category: (one, other) for one, other in done.timeline.other_flows}
    assert flows["host_callback"][0].name == "hipLaunchHostFunc"
    long = max(done.timeline.of("kernel"), key=lambda it: it.end - it.start)
    last = done.timeline.of("kernel")[-1]
    reached, waited = flows["event_wait"]
    assert (reached.start, reached.track) == (long.end, long.track)
    assert (waited.start, waited.track) == (last.start, last.track)

    found = rocspan.summary(done.trace)
    first, second = found["gpus"]
    assert length <= causes(first)["host_callback"] < long.start - done.timeline.of("kernel")[0].end
    [wait] = done.named("hipLaunchKernel", "hip")[-1:]
    assert causes(second)["event_wait"] == last.start - wait.end
    [gap] = [it for it in found["idle_gaps"] if it["start_ns"] + it["duration_ns"] == long.start]
    assert (gap["cause"], gap["activity"]) == ("host_callback", "host_callback")


def test_without_calls_a_ranges_work_is_unknown(rocspan, receiver, tmp_path):
    run = Run()
    for step in range(1, 4):
        run.range(10 * step, step * MS, step * MS + 900, "step")
        run.kernel(10 * step + 1, step * MS + 30, step * MS + 130)
    folder = run.write(tmp_path / "in")
    found = rocspan.summary(folder)
    assert [(it["gpu_ns"], it["kernels"]) for it in found["ranges"]] == [(None, None)]
    assert [(it["gpu_ns"], it["idle_ns"], it["unknown_ns"]) for it in found["steps"]] == [
        (None, None, 2700)
    ]
    assert "unknown  step" in rocspan("summary", folder).stdout
    rocspan("export", folder, "--otlp", receiver.http)
    keys = {key for span in of_category(receiver.spans(), "roctx") for key in span.attributes}
    assert "rocm.step.unknown_ns" in keys
    assert not keys & {"rocm.gpu.kernel_ns", "rocm.step.idle_ns"}


def test_without_kernels_busy_time_is_unknown(rocspan, tmp_path):
    run = Run()
    for id in (1, 3):
        run.call(id, id * MS, id * MS + 10, "hipMemcpyAsync")
        run.copy(id, id * MS + 20, id * MS + 50)
    [gpu] = rocspan.summary(run.write(tmp_path / "only-copies"))["gpus"]
    assert gpu["busy_ns"] == 60
    run.call(2, 2 * MS, 2 * MS + 10)
    found = rocspan.summary(folder := run.write(tmp_path / "in"))
    assert [(it["busy_ns"], it["idle_by_cause"]) for it in found["gpus"]] == [(None, None)]
    assert not found["idle_gaps"]
    assert "busy time is unknown" in rocspan("summary", folder).stdout


def test_a_real_recording_without_kernels(rocspan, corpus):
    found = rocspan.summary(corpus / "rocprofv3-csv/r9700-llama-api-scratch")
    assert [gpu["busy_ns"] for gpu in found["gpus"]] == [None]


def test_work_from_before_the_window_is_no_fault_and_no_idle_time(rocspan, tmp_path):
    profile = Profile()
    profile.annotation("ProfilerStep#4", 0, 50)
    profile.launch(10, 400, 500)
    for id in range(1, 4):
        profile.work(id, 100 * id, 100 * id + 100)
    trace = profile.write(tmp_path / "in.json")
    found = rocspan.summary("--check", trace)
    assert (found["trust"]["launched_earlier"], found["outside_steps_ns"]) == (3, 300_000)
    assert [(it["duration_ns"], it["idle_ns"]) for it in found["steps"]] == [(100_000, 0)]
    profile.work(5000, 600, 700)
    assert "work without a launch: 1" in rocspan.doubts(profile.write(trace))


def test_a_wait_for_work_that_is_not_in_the_trace_is_no_idle_time(rocspan, tmp_path):
    profile = Profile()
    profile.annotation("execute", 0, 50)
    profile.launch(10, 8000, 8100)
    [steps] = rocspan.summary(profile.write(tmp_path / "in.json"))["steps"]
    assert (steps["duration_ns"], steps["idle_ns"]) == (100_000, 0)


def test_pytorchs_launches_without_kernels_are_a_fault(rocspan, tmp_path):
    profile = training()
    profile.events = [it for it in profile.events if it["cat"] not in ("kernel", "gpu_memcpy")]
    assert "launches without work: 9" in rocspan.doubts(profile.write(tmp_path / "in.json"))


@pytest.mark.parametrize(
    ("stream", "graph", "is_fault"), [(0, False, True), (7, False, False), (0, True, False)]
)
def test_a_kernel_cannot_cover_later_launches_of_its_stream(
    rocspan, tmp_path, stream, graph, is_fault
):
    profile = Profile()
    first = profile.call(0, "hipGraphLaunch" if graph else "hipLaunchKernel")
    profile.work(first, 10, 1_000_000, stream=stream)
    for at in range(100, 500, 100):
        profile.work(first if graph else profile.call(at), at + 10, at + 50)
    assert ("stretched" in rocspan.doubts(profile.write(tmp_path / "in.json"))) == is_fault


def test_a_launch_without_a_start_gives_no_delay(rocspan, receiver, tmp_path):
    run = Run()
    run.call(1, 0, 70 * MS)
    run.kernel(1, 71 * MS, 72 * MS)
    rocspan("export", run.write(tmp_path / "in"), "--otlp", receiver.http)
    [kernel] = of_category(receiver.spans(), "kernel")
    assert "rocm.launch_delay_ns" not in kernel.attributes


@pytest.mark.parametrize("lost", ["kernel", "cuda_runtime", None])
def test_a_step_that_lacks_a_record_is_not_idle_and_an_empty_one_is(rocspan, tmp_path, lost):
    profile = Profile()
    for step in range(4):
        profile.annotation(f"ProfilerStep#{step}", 1000 * step, 1000 * step + 900)
        if step:
            profile.launch(1000 * step + 10, 1000 * step + 20, 1000 * step + 120)
        if step == 2:
            profile.events[-2:] = [it for it in profile.events[-2:] if it["cat"] != lost]
    [steps] = rocspan.summary(profile.write(tmp_path / "in.json"))["steps"]
    idle = {it["name"][-1]: it["idle_ns"] for it in steps["slowest"]}
    assert idle == {"0": 900_000, "1": 800_000, "2": None if lost else 800_000, "3": 800_000}
