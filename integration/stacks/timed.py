"""timed.py FRAMES LAUNCHES: prints the nanoseconds of this thread's CPU for a launch at that depth.

Each frame is another function's. The figure is the median of many short batches.
"""

import statistics
import sys
import time
from typing import Any

from launcher import arguments, hip, wait

BATCH = 100


def measure(launches: int) -> None:
    launch, given, batches = hip.hipModuleLaunchKernel, arguments(1), []
    for _ in range(max(launches // BATCH, 1)):
        start = time.thread_time_ns()
        for _ in range(BATCH):
            launch(*given)
        batches.append((time.thread_time_ns() - start) / BATCH)
        wait()
    print(round(statistics.median(batches)))


if __name__ == "__main__":
    call: Any = measure
    for layer in range(int(sys.argv[1]) - 2):
        call = eval(compile("lambda n: inner(n)", f"/layer{layer}.py", "eval"), {"inner": call})
    call(int(sys.argv[2]))
