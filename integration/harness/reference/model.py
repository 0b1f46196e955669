"""Timed records, and which call launched which work."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

WORK = ("kernel", "copy")
MEMORY = ("memory", "scratch")
SAMPLE = "sample"
RANGE = "roctx"


class Event(NamedTuple):
    """A call, range, mark, GPU operation or allocation. `None` is what the input does not say."""

    category: str
    name: str
    start: int
    end: int
    correlation: int | None = None
    pid: int | None = None
    tid: int | None = None
    agent: int | None = None
    """The logical node ID, which counts CPUs too."""
    gpu: int | None = None
    """The index among GPUs."""
    stream: int | None = None
    queue: int | None = None

    @property
    def is_call(self) -> bool:
        return self.category not in (*WORK, *MEMORY, RANGE, SAMPLE)


class Flow(NamedTuple):
    call: Event
    work: Event


def category_of(domain: str) -> str:
    """`hip` for `HIP_RUNTIME_API_EXT`, and so on."""
    library = domain.split("_")[0].lower()
    return RANGE if library == "marker" else library


@dataclass
class Recording:
    events: list[Event] = field(default_factory=list)
    flows: list[Flow] = field(default_factory=list)

    @property
    def calls(self) -> list[Event]:
        return [event for event in self.events if event.is_call]

    @property
    def ranges(self) -> list[Event]:
        """Marks too, as ranges of no length."""
        return [event for event in self.events if event.category == RANGE]

    @property
    def work(self) -> list[Event]:
        return [event for event in self.events if event.category in WORK]

    def add_run(self, events: list[Event]) -> None:
        """Adds records whose IDs belong together."""
        calls = _Calls(event for event in events if event.is_call)
        for event in events:
            if event.category in WORK and (call := calls.launch_of(event)):
                event = event._replace(pid=call.pid)
                self.flows.append(Flow(call, event))
            self.events.append(event)


class _Calls:
    def __init__(self, calls: Iterable[Event]) -> None:
        self.by_id: dict[int | None, list[Event]] = defaultdict(list)
        self.hip: dict[tuple[int | None, int | None], list[Event]] = defaultdict(list)
        self.pids: set[int | None] = set()
        for call in sorted(calls, key=lambda call: (call.start, -call.end)):
            self.by_id[call.correlation].append(call)
            self.pids.add(call.pid)
            if call.category == "hip":
                self.hip[call.pid, call.tid].append(call)

    def launch_of(self, work: Event) -> Event | None:
        # A copy in CSV names no thread, so among several processes its ID proves nothing.
        if not work.correlation or (work.tid is None and len(self.pids) > 1):
            return None
        for call in self.by_id.get(work.correlation, []):
            if work.tid in (None, call.tid) and work.pid in (None, call.pid):
                return self._enclosing_hip(call) if call.category == "hsa" else call
        return None

    def _enclosing_hip(self, inner: Event) -> Event:
        calls = self.hip[inner.pid, inner.tid]
        earlier = calls[: bisect_right(calls, inner.start, key=lambda call: call.start)]
        return next((call for call in reversed(earlier) if call.end >= inner.end), inner)
