"""Compares the kernels of a live trace, in Perfetto or OTLP, with the device's log."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import NamedTuple

from harness.device_log import Dispatch
from harness.receiver import Span
from harness.timeline import Timeline

TOLERANCE_NS = 100

# The kernels that take an order. A trace may show the runtime's own kernels too.
ORDERED = ("timed_kernel", "simple_kernel", "graph_scale", "graph_shift", "first", "second")

SHAPE = [(of, axis) for of in ("grid", "workgroup") for axis in "xyz"]


class Launch(NamedTuple):
    name: str
    thread: int | None
    start: int


class Kernel(NamedTuple):
    """A kernel as an output shows it."""

    start: int
    end: int
    pid: int | None
    gpu: int | None
    line: object
    """Its stream or, without HIP, its queue."""
    shape: tuple[int, ...]
    """Grid, then workgroup."""
    launches: list[Launch]
    """Where its flows come from."""


def in_timeline(found: Timeline) -> list[Kernel]:
    launches = defaultdict(list)
    for call, work in found.flows:
        launches[work.id].append(Launch(call.name, call.track.tid, call.start))
    return [
        Kernel(
            start=item.start,
            end=item.end,
            pid=item.track.pid,
            gpu=item.track.number("GPU"),
            line=(item.track.number("Stream"), item.track.number("Queue")),
            shape=tuple(item.arguments[f"{of}_{axis}"] for of, axis in SHAPE),
            launches=launches[item.id],
        )
        for item in found.of("kernel")
        if item.name in ORDERED
    ]


def in_spans(spans: Sequence[Span], offset: int = 0) -> list[Kernel]:
    """`offset` is taken from every time."""
    calls = {
        (s.trace_id, s.span_id): [Launch(s.name, s.attributes.get("thread.id"), s.start - offset)]
        for s in spans
    }
    return [
        Kernel(
            start=span.start - offset,
            end=span.end - offset,
            pid=span.resource.get("process.pid"),
            gpu=span.attributes.get("rocm.gpu"),
            line=span.attributes.get("rocm.stream", span.attributes.get("rocm.queue")),
            shape=tuple(span.attributes[f"rocm.{of}.{axis}"] for of, axis in SHAPE),
            launches=calls.get((span.trace_id, span.parent_id), []),
        )
        for span in spans
        if span.name in ORDERED
    ]


def clock_offset(shown: Sequence[Kernel], ran: Sequence[Dispatch]) -> int:
    """How far an output's clock is ahead of the device log's."""
    starts = zip(sorted(k.start for k in shown), sorted(d.start for d in ran), strict=True)
    return median_low(ours - theirs for ours, theirs in starts)


def differences(
    shown: Sequence[Kernel], ran: Sequence[Dispatch], visible: Sequence[int], replayed: bool
) -> Iterator[str]:
    orders = [(dispatch, dispatch.order) for dispatch in ran if dispatch.order]
    given = defaultdict(list)
    for _, order in sorted(orders, key=lambda pair: pair[1].given):
        given[order.thread].append(order.given)

    def faults(dispatch: Dispatch, kernel: Kernel) -> list[str]:
        assert dispatch.order is not None
        order, times = dispatch.order, given[dispatch.order.thread]
        # A launch is the one call between its order and its thread's next. A graph's comes later.
        flow = [
            call.thread == order.thread
            and call.start >= order.given
            and (replayed or times[bisect_right(times, call.start) - 1] == order.given)
            for call in kernel.launches
        ]
        checks = {
            "end": abs(kernel.end - dispatch.end) <= TOLERANCE_NS,
            "process": kernel.pid == dispatch.pid,
            "GPU": kernel.gpu == visible.index(dispatch.gpu),
            "shape": kernel.shape == dispatch.grid + dispatch.workgroup,
            "flow": flow == [True],
        }
        return [name for name, right in checks.items() if not right]

    left = sorted(shown, key=lambda kernel: kernel.start)
    places = set()
    for dispatch, order in orders:
        first = bisect_left(left, dispatch.start - TOLERANCE_NS, key=lambda kernel: kernel.start)
        last = bisect_right(left, dispatch.start + TOLERANCE_NS, key=lambda kernel: kernel.start)
        if first == last:
            yield f"no kernel starts with {dispatch}"
            continue
        wrong, at = min((faults(dispatch, left[at]), at) for at in range(first, last))
        kernel = left.pop(at)
        if wrong:
            yield f"wrong {' and '.join(wrong)} in {kernel} for {dispatch}"
        places.add(((dispatch.pid, order.stream), (kernel.pid, kernel.gpu, kernel.line)))
    yield from (f"the device did not run {kernel}" for kernel in left)

    if not len(places) == len({p[0] for p in places}) == len({p[1] for p in places}):
        yield f"the program's streams and the trace's are not one to one: {sorted(places, key=str)}"


def assert_as_run(
    shown: Sequence[Kernel],
    ran: Sequence[Dispatch],
    visible: Sequence[int] = range(16),
    replayed: bool = False,
) -> None:
    """Fails unless each kernel is shown once, in time, in place and with its flow.

    `visible` lists the driver's GPUs by HIP ordinal. `replayed` is for the kernels of graphs.
    """
    assert ran, "the device ran nothing"
    wrong = list(differences(shown, ran, visible, replayed))
    assert not wrong, f"{len(wrong)} differences:\n" + "\n".join(wrong[:5] + wrong[5:][-3:])
