"""Real GPU software under `rocspan run`: each kernel that the device ran is in the trace."""

from collections import Counter
from dataclasses import replace

import pytest

from harness import apps
from harness.live_kernels import TOLERANCE_NS

pytestmark = pytest.mark.apps

STEPS = 3


def traced_exactly(app, live):
    done = app.traced(live)
    done.assert_whole()
    apps.assert_exact(done.timeline, live.rig.device().dispatches)
    launches = Counter(work.id for _, work in done.timeline.flows)
    assert {launches[kernel.id] for kernel in done.timeline.of("kernel")} == {1}
    return done


def launched_by(done, start_of_name):
    """How many of the kernels with such a name each HIP function launched."""
    flows = done.timeline.flows
    return Counter(call.name for call, work in flows if work.name.startswith(start_of_name))


@apps.on_hip6
def test_llama_cpp_decodes_with_graphs(live):
    done = traced_exactly(apps.llama_bench(live.folder, "-p", 0, "-n", 16, "-r", 2), live)
    assert "tg16" in done.stdout
    assert launched_by(done, "").most_common(1)[0][0] == "hipGraphLaunch"


@apps.on_hip6
def test_llama_cpp_reads_a_prompt_with_rocblas_and_no_graphs(live):
    bench = apps.llama_bench(live.folder, "-p", 64, "-n", 0, "-r", 2)
    done = traced_exactly(bench.with_env(GGML_CUDA_DISABLE_GRAPHS="1"), live)
    assert "pp64" in done.stdout
    assert launched_by(done, "Cijk_"), "rocBLAS multiplied nothing"
    assert "hipGraphLaunch" not in launched_by(done, "")


@apps.on_hip7
def test_rccl_has_a_kernel_for_each_collective_on_each_gpu(live):
    done = traced_exactly(apps.rccl("rccl_smoke", 2, STEPS, gpus=2), live)
    gpus = Counter(kernel.track.number("GPU") for kernel in done.timeline.of("kernel"))
    assert gpus == {0: 3 * STEPS, 1: 3 * STEPS}


@apps.on_hip7
def test_cupy_launches_in_ranges_and_replays_a_graph(live):
    done = traced_exactly(apps.python("cupy_steps.py", STEPS), live)
    assert launched_by(done, "cupy_exp") == {
        "hipModuleLaunchKernel": STEPS,
        "hipGraphLaunch": STEPS,
    }
    assert len(done.named("step", "roctx")) == STEPS


@apps.on_hip7
def test_triton_launches_one_kernel_in_two_configurations(live):
    done = traced_exactly(apps.python("triton_matmul.py", STEPS), live)
    threads = [kernel.arguments["workgroup_x"] for kernel in done.named("matmul", "kernel")]
    assert threads == [2 * 64, 4 * 64] * STEPS


@apps.on_hip7
def test_the_judge_refuses_a_trace_that_differs_from_the_log(live):
    found = apps.python("triton_matmul.py", STEPS).traced(live).timeline
    *rest, last = live.rig.device().dispatches
    apps.assert_exact(found, [*rest, last])
    beyond = 2 * TOLERANCE_NS + 1
    for ending in (
        [],
        [last, last],
        [replace(last, start=last.start + beyond)],
        [replace(last, end=last.end - beyond)],
        [replace(last, gpu=last.gpu + 1)],
        [replace(last, pid=last.pid + 1)],
        [replace(last, grid=(1, 1, 1))],
    ):
        with pytest.raises(AssertionError, match=r"the device did not run|the trace lacks 1 "):
            apps.assert_exact(found, [*rest, *ending])
