"""The test programs run on the null GPU, untraced, and its log holds what they launched."""

import signal
import subprocess
from collections import Counter

import pytest

from harness.command import environment
from harness.rig import need_null_gpu
from harness.waiting import wait_until


@pytest.mark.parametrize(
    ("command", "gpus", "status", "kernels"),
    [
        ("streams 2 2 10", 2, 0, 80),
        ("graph 2 512", 1, 0, 1024),
        ("training 3", 1, 0, 27),
        ("hsa_dispatch 100", 2, 0, 200),
        ("family", 1, 0, 10),
        ("private_hip", 1, 0, 10),
        ("death kill", 1, -signal.SIGKILL, 50),
        ("hsa_copy", 2, 0, 0),
        ("mixed", 2, 0, 0),
        ("scratch", 1, 0, 0),
    ],
)
def test_the_log_holds_what_a_program_launched(rig, command, gpus, status, kernels):
    done = rig.untraced(*command.split(), gpus=gpus)
    assert done.returncode == status, done.stderr
    device = rig.device()
    assert len(device.kernels) == kernels
    assert device.dispatches or device.copied_bytes


def test_the_log_tells_each_kernels_stream_thread_shape_and_duration(rig):
    assert rig.untraced("shared_streams", 4, 8, 32, gpus=2).returncode == 0
    kernels = rig.device().kernels
    assert Counter((k.gpu, k.order.stream) for k in kernels) == {(s // 8, s): 8 for s in range(16)}
    assert len({(k.order.thread, k.grid[0]) for k in kernels}) == 4
    assert {k.workgroup for k in kernels} == {(16, 4, 2)}
    assert {k.end - k.start for k in kernels} == set(range(1000, 41000, 1000))
    assert all(k.order.given < k.start for k in kernels)


def test_kernels_without_the_barrier_bit_overlap_on_one_queue(rig):
    assert rig.untraced("overlap").returncode == 0
    kernels = sorted(rig.device().kernels, key=lambda k: k.start)
    assert [(k.end - k.start) // 10**6 for k in kernels] == [400, 100, 20, 200]
    assert len({k.queue for k in kernels}) == 1
    assert kernels[1].start < kernels[0].end


def test_a_hung_kernel_holds_up_its_queue(rig):
    need_null_gpu("kernels that may hang")
    with subprocess.Popen([rig.path("hung")], env=environment(rig.env())) as program:
        try:
            wait_until("a kernel hangs", lambda: rig.log.exists() and rig.device().hung)
            assert program.poll() is None
        finally:
            program.kill()
    assert (len(rig.device().kernels), len(rig.device().hung)) == (3, 1)


def test_hidden_gpus_get_no_work(rig):
    need_null_gpu("four GPUs to choose from")
    assert rig.untraced("devices", gpus=4, env={"HIP_VISIBLE_DEVICES": "3,1"}).returncode == 0
    assert Counter(k.gpu for k in rig.device().kernels) == {3: 1, 1: 2}


def test_the_counting_tracer_sees_what_follows_its_loading(rig):
    assert "and 20 kernels" in rig.untraced("rival", rig.path("libcounting.so")).stdout
