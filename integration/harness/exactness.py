"""Compares a Perfetto file with the recording that it was made from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import reference, timeline
from harness.reference import Event, Recording
from harness.reference.model import MEMORY, SAMPLE, WORK
from harness.timeline import Slice, Timeline

# Slices that stand for no timed record of the input.
DERIVED = (
    "gpu_range",
    "graph_replay",
    "rocspan",
    "dispatch",
    "stalls",
    "kernel_stalls",
    "code_object",
    "collective",
    "step",
    "host_step",
    "gpu_activity",
    "event_wait",
)
UNTIMED = ("untimed_kernel", "file", "wave", "instruction", "wave_state")

Key = tuple[str, int, int]


def _key(item: Event | Slice) -> Key:
    return item.category, item.start, item.end


def _fits(event: Event, found: Slice, pids: dict[int | None, int]) -> bool:
    """Whether a slice with the right times is also the right one, in the right place."""
    track = found.track
    if event.pid not in (None, pids.get(track.process)):
        return False
    if event.category in (*MEMORY, SAMPLE):
        return True
    if (event.correlation or 0) != (found.correlation or 0):
        return False
    if event.category not in WORK:
        return found.name == event.name and event.tid in (0, track.tid)
    if event.category == "kernel" and event.name not in (found.full_name, found.symbol):
        return False
    if event.gpu not in (None, track.number("GPU")):
        return False
    if event.stream is not None:
        return event.stream == track.number("Stream")
    return event.queue in (None, track.number("Queue"))


def mistimed(events: Iterable[Event], slices: Iterable[Slice]) -> list[Event]:
    """The events for which no slice of their category has the same start and end."""
    left = Counter(map(_key, slices))
    wrong = []
    for event in events:
        left[_key(event)] -= 1
        if left[_key(event)] < 0:
            wrong.append(event)
    return wrong


def differences(expected: Recording, actual: Timeline) -> Iterator[str]:
    """Everything that is missing, misplaced or made up."""
    yield from (f"import error: {error}" for error in actual.import_errors)

    unclaimed: dict[Key, list[Slice]] = defaultdict(list)
    for found in actual.slices:
        if found.category not in DERIVED + UNTIMED:
            unclaimed[_key(found)].append(found)
    # A process whose ID another one has taken is shown under a substitute.
    introductions = (found for found in actual.of("rocspan") if "pid" in found.arguments)
    pids = {found.track.process: found.arguments["pid"] for found in introductions}
    events: dict[int, Event] = {}
    for event in expected.events:
        candidates = unclaimed[_key(event)]
        if match := next((found for found in candidates if _fits(event, found, pids)), None):
            candidates.remove(match)
            events[match.id] = event
        else:
            yield f"no slice for {event}"
    yield from (f"no record for {found}" for left in unclaimed.values() for found in left)

    # Perfetto cannot draw a flow back in time, so such work is marked instead.
    forward = (flow for flow in expected.flows if flow.work.start >= flow.call.start)
    wanted = Counter[tuple[Event | Slice | int, Event | Slice | int]](forward)
    for call, work in actual.flows:
        pair = events.get(call.id, call.id), events.get(work.id, work.id)
        wanted[pair] -= 1
        if wanted[pair] < 0 or call.track.process != work.track.process:
            yield f"a false flow from {call} to {work}"
    yield from (f"no flow for {flow}" for flow in +wanted)


def assert_exact(trace: Path, *inputs: Path, arguments: bool = False) -> Timeline:
    """Fails unless `trace` holds just what `inputs` do. Returns it, for further questions."""
    expected, actual = reference.read(*inputs), timeline.load(trace, arguments)
    assert expected.events, f"no timed record in {inputs}"
    wrong = list(differences(expected, actual))
    shown = wrong if len(wrong) <= 10 else [*wrong[:5], "...", *wrong[-5:]]
    assert not wrong, f"{len(wrong)} differences:\n" + "\n".join(line[:700] for line in shown)
    return actual
