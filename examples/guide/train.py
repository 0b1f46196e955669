"""A training loop in CuPy with two faults, which docs/guide.md finds. --batched fixes one."""

import sys
import time

import cupy
import numpy
from cupy.cuda import nvtx

STEPS, STEPS_PER_SHARD = 20, 12
ROWS, COLUMNS = 32, 4096


def load(step: int) -> cupy.ndarray:
    if step == STEPS_PER_SHARD:
        time.sleep(0.2)  # Stands for reading the next shard from a disk.
    return cupy.asarray(numpy.ones((ROWS, COLUMNS), "f4"))


def forward(batch: cupy.ndarray, weights: cupy.ndarray) -> cupy.ndarray:
    if "--batched" in sys.argv:
        batch -= batch.mean(1, keepdims=True)
    else:
        for row in batch:
            row -= row.mean()
    return cupy.tanh(batch * weights)


def update(weights: cupy.ndarray, output: cupy.ndarray) -> None:
    weights -= 0.01 * output.mean(0)


def main() -> None:
    weights = cupy.ones(COLUMNS, "f4")
    update(weights, forward(load(0), weights))  # Compiles the kernels.
    for step in range(STEPS):
        nvtx.RangePush(f"step {step}")
        nvtx.RangePush("load")
        batch = load(step)
        nvtx.RangePop()
        nvtx.RangePush("compute")
        update(weights, forward(batch, weights))
        cupy.cuda.Device().synchronize()
        nvtx.RangePop()
        nvtx.RangePop()


if __name__ == "__main__":
    main()
