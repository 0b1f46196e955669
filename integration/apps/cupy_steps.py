"""cupy_steps.py STEPS: a softmax on one stream and its sum on another, then replays of a graph.

Each step is a range, and launches one `cupy_exp`. So does each of the STEPS replays.
"""

import sys

import cupy
import numpy
from cupy.cuda import nvtx


def softmax(x: cupy.ndarray) -> cupy.ndarray:
    raised = cupy.exp(x - x.max(1, keepdims=True))
    return raised / raised.sum(1, keepdims=True)


def main(steps: int) -> None:
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    for _ in range(steps):
        nvtx.RangePush("step")
        with first:
            x = cupy.asarray(numpy.ones((512, 512), "f4"))
            y = softmax(x)
        with second:
            second.wait_event(first.record())
            y.sum(1, keepdims=True).get()
        nvtx.RangePop()

    with first:
        first.begin_capture()
        softmax(x)
        graph = first.end_capture()
        for _ in range(steps):
            graph.launch(first)
        first.synchronize()


if __name__ == "__main__":
    main(int(sys.argv[1]))
