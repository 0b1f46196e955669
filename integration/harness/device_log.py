"""The null GPU's own record of what it ran: the truth that a live trace is held to."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Order:
    """What a test program says of a launch, through the kernel's first argument."""

    given: int
    """When the program was about to launch it."""
    thread: int
    stream: int
    """The program's own number for the stream."""


@dataclass(frozen=True)
class Dispatch:
    pid: int
    gpu: int
    """The driver's number, which HIP_VISIBLE_DEVICES does not change."""
    queue: int
    start: int
    end: int
    grid: tuple[int, ...]
    workgroup: tuple[int, ...]
    order: Order | None


@dataclass(frozen=True)
class DeviceLog:
    dispatches: list[Dispatch]
    """Those that ended, the runtime's own copy and fill kernels among them."""
    hung: list[Dispatch]
    copied_bytes: list[int]
    """One entry for each packet of a copy engine."""
    copy_times: list[tuple[int, int]]
    """The start and end of each of those."""
    ring_reads: int
    """How often the host has read a packet ring, under NULLGPU_COUNT_READS."""

    @property
    def kernels(self) -> list[Dispatch]:
        """The dispatches that came with an order, which only a test program's do."""
        return [dispatch for dispatch in self.dispatches if dispatch.order]


def _dispatch(row: dict[str, str]) -> Dispatch:
    pid, gpu, queue, start, end = (int(row[k]) for k in ("pid", "gpu", "queue", "start", "end"))
    grid, workgroup = (tuple(map(int, row[key].split(","))) for key in ("grid", "workgroup"))
    order = Order(*(int(row[k]) for k in ("given", "thread", "stream"))) if "given" in row else None
    return Dispatch(pid, gpu, queue, start, end, grid, workgroup, order)


def read(path: Path) -> DeviceLog:
    rows: dict[str, list[dict[str, str]]] = {"kernel": [], "hung": [], "copy": [], "reads": []}
    # What follows the last newline is still being written.
    for line in path.read_text().split("\n")[:-1]:
        kind, *fields = line.split()
        rows[kind].append(dict(field.split("=") for field in fields))
    return DeviceLog(
        dispatches=[_dispatch(row) for row in rows["kernel"]],
        hung=[_dispatch(row) for row in rows["hung"]],
        copied_bytes=[int(row["bytes"]) for row in rows["copy"]],
        copy_times=[(int(row["start"]), int(row["end"])) for row in rows["copy"]],
        ring_reads=sum(int(row["count"]) for row in rows["reads"]),
    )
