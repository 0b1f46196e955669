"""Two ranks in CuPy and RCCL, on a GPU each. One holds up the other, as docs/guide.md finds."""

import multiprocessing
import os
import time
from multiprocessing.synchronize import Barrier

import cupy
from cupy.cuda import nccl, nvtx

RANKS, STEPS, SIZE = 2, 10, 1 << 20


def all_reduce(communicator: nccl.NcclCommunicator, values: cupy.ndarray) -> None:
    address, stream = values.data.ptr, cupy.cuda.get_current_stream()
    communicator.allReduce(address, address, SIZE, nccl.NCCL_FLOAT, nccl.NCCL_SUM, stream.ptr)
    stream.synchronize()


def train(rank: int, group: bytes, together: Barrier) -> None:
    cupy.cuda.Device(rank).use()
    communicator = nccl.NcclCommunicator(RANKS, group, rank)
    weights = cupy.ones(SIZE, "f4")
    all_reduce(communicator, cupy.tanh(weights))  # Compiles the kernel, and connects the ranks.
    for step in range(STEPS):
        together.wait()
        nvtx.RangePush(f"step {step}")
        nvtx.RangePush("load")
        time.sleep(0.05 + 0.1 * rank)  # Stands for a data loader, which is slower on rank 1.
        nvtx.RangePop()
        all_reduce(communicator, cupy.tanh(weights))
        nvtx.RangePop()
    communicator.destroy()


def main() -> None:
    """Starts the ranks with the variables that torchrun would set."""
    if cupy.cuda.runtime.getDeviceCount() < RANKS:
        raise SystemExit(f"This example needs {RANKS} GPUs.")
    context = multiprocessing.get_context("spawn")
    group, together = nccl.get_unique_id(), context.Barrier(RANKS)
    ranks = [context.Process(target=train, args=(n, group, together)) for n in range(RANKS)]
    for rank, process in enumerate(ranks):
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(RANKS))
        process.start()
    for process in ranks:
        process.join()
    raise SystemExit(any(process.exitcode for process in ranks))


if __name__ == "__main__":
    main()
