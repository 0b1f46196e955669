"""Real GPU software under `rocspan run`: each kernel that the device ran is in the trace."""

import pytest

from harness import apps

pytestmark = pytest.mark.apps


def exact(app, live):
    done = app.traced(live)
    done.assert_whole()
    apps.assert_exact(done.timeline, live.rig.device().dispatches)
    return done


@apps.on_hip6
def test_llama_cpp(live):
    exact(apps.llama_bench(live.folder, "-p", 64, "-n", 16, "-r", 2), live)


@apps.on_hip7
def test_rccl(live):
    exact(apps.rccl("rccl_smoke", 2, 3), live)


@apps.on_hip7
def test_cupy(live):
    exact(apps.python("cupy_steps.py", 3), live)


@apps.on_hip7
def test_triton(live):
    exact(apps.python("triton_matmul.py", 3), live)
