"""What Triton otherwise takes from PyTorch: the current GPU and stream, and memory."""

import cupy
import triton
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils


class Driver(HIPDriver):  # type: ignore[misc]
    def __init__(self) -> None:
        # The base class would import PyTorch.
        self.utils, self.launcher_cls = HIPUtils(), HIPLauncher
        self.get_current_device = cupy.cuda.runtime.getDevice
        self.get_current_stream = lambda _: cupy.cuda.get_current_stream().ptr


class Halves:
    """An array of half-precision numbers on the GPU, as an argument of a kernel."""

    dtype = triton.language.float16

    def __init__(self, count: int) -> None:
        self.array = cupy.empty(count, "f2")

    def data_ptr(self) -> int:
        return int(self.array.data.ptr)


def start() -> None:
    """Call it before the first launch."""
    triton.runtime.driver.set_active(Driver())
