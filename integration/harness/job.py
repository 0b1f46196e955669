"""Generates the recordings of a job whose ranks compute, and then meet in an all-reduce."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.synthetic import Run
from harness.trace_processor import Row, query

COLLECTIVE = "ncclDevKernel_Generic_4(ncclDevKernelArgsStorage<4096ul>)"
START = 5_000 * 10**9
US = 1000

Clock = Callable[[int], int]


@dataclass(frozen=True)
class Step:
    """One rank's step, in true nanoseconds."""

    start: int
    arrival: int
    end: int


def simulate(
    ranks: int, steps: int, straggler: int | None = None, pause: int = 0, seed: int = 1
) -> list[list[Step]]:
    """Each rank's steps. The straggler takes 400 us longer in four steps of five."""
    chance = random.Random(seed)
    job: list[list[Step]] = [[] for _ in range(ranks)]
    start = START
    for step in range(steps):
        work = chance.randrange(1000, 3000) * US
        arrivals = [start + work + chance.randrange(150 * US) for _ in job]
        if straggler is not None and step % 5:
            arrivals[straggler] += 400 * US
        end = max(arrivals) + 90 * US
        for rank, arrival in zip(job, arrivals, strict=True):
            rank.append(Step(start, arrival, end + chance.randrange(6 * US)))
        start = end + 50 * US + pause
    return job


def as_csv(steps: list[Step], clock: Clock = int, finished: int | None = None) -> Run:
    """All ranks have the same IDs. Collectives after the first `finished` hang."""
    run = Run()
    for number, step in enumerate(steps):
        id, start, arrival = 10 * number + 1, clock(step.start), clock(step.arrival)
        run.call(id, start, start + 4 * US)
        run.kernel(id, start + 9 * US, arrival - US, "gemm")
        run.call(id + 1, start + 10 * US, start + 30 * US, "ncclAllReduce", api="rccl")
        run.call(id + 2, start + 15 * US, start + 20 * US, "hipExtLaunchKernel")
        if finished is None or number < finished:
            run.kernel(id + 2, arrival, clock(step.end), COLLECTIVE, stream=2)
    return run


def write_kineto(
    path: Path, rank: int, host: str, boot: int, kernels: list[tuple[str, int, int, int]]
) -> Path:
    """A trace of PyTorch's, with each kernel's name, stream, start and end since `boot`."""
    events = [
        {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": stream}
        | {"ts": start / 1000, "dur": (end - start) / 1000, "args": {"device": 0, "stream": stream}}
        for name, stream, start, end in kernels
    ]
    header = {"distributedInfo": {"rank": rank}, "host_name": host, "baseTimeNanoseconds": boot}
    path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": events, **header}))
    return path


RANKS = """
    select upid, process.name,
        cast(extract_arg(arg_set_id_, 'debug.properties.rank') as int) as rank,
        extract_arg(arg_set_id_, 'debug.properties.clock_basis') as basis,
        cast(extract_arg(arg_set_id_, 'debug.properties.clock_shift_ns') as int) as shift,
        cast(extract_arg(arg_set_id_, 'debug.properties.clock_error_ns') as int) as error
    from (
        select upid, slice.arg_set_id as arg_set_id_ from slice
        join process_track on track_id = process_track.id where slice.name = 'Process'
    ) join process using (upid) order by upid"""

# A stream's track is under its GPU's, and that under the process.
KERNELS = """
    select upid, slice.name, ts, dur, extract_arg(slice.arg_set_id, 'debug.came_last') as last,
        extract_arg(slice.arg_set_id, 'debug.collective_number') as number
    from slice join process_track on track_id = process_track.id
    where category = 'kernel' order by upid, ts"""


def read_ranks(trace: Path) -> list[Row]:
    """What the trace says of each process, in the order of the file, with its kernels."""
    ranks, kernels = query(trace, RANKS, KERNELS)
    by_upid: dict[int, Row] = {
        rank["upid"]: rank | {"kernels": [], "collectives": []} for rank in ranks
    }
    for kernel in kernels:
        kind = "collectives" if "nccl" in kernel["name"] else "kernels"
        by_upid[kernel["upid"]][kind].append(kernel)
    return list(by_upid.values())
