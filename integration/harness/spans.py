"""What must hold for the spans of any run. The Collector checks none of it."""

from collections import Counter
from collections.abc import Collection, Iterable

from harness.receiver import Span
from harness.reference import Event, Recording

CONTINUATION = "rocspan.continuation"


def of_category(spans: Iterable[Span], *categories: str) -> list[Span]:
    """Without continuations."""
    return [
        span
        for span in spans
        if span.attributes.get("rocm.category") in categories
        and CONTINUATION not in span.attributes
    ]


def assert_sound(spans: list[Span], remote: Collection[str] = ()) -> dict[str, Span]:
    """IDs are unique, and each parent is in its child's trace or is `remote`."""
    by_id = {span.span_id: span for span in spans}
    assert spans and len(by_id) == len(spans), "there are no spans, or an ID is used twice"
    for span in spans:
        assert int(span.trace_id, 16) and int(span.span_id, 16) and span.name
        assert 0 < span.start <= span.end, span
        if span.parent_id and span.parent_id not in remote:
            assert span.parent_id in by_id, f"an orphan: {span}"
            assert by_id[span.parent_id].trace_id == span.trace_id
    return by_id


def _drawn(event: Event) -> tuple[int, int]:
    """A damaged time leaves a point."""
    return (event.start or event.end, max(event.start, event.end))


def assert_complete(spans: list[Span], recording: Recording, detail: str = "gpu") -> None:
    """The recording is there with its exact times, and each GPU operation is under its launch."""
    by_id = assert_sound(spans)
    work = of_category(spans, "kernel", "copy")
    ranges = of_category(spans, "roctx")
    calls = of_category(spans, *{call.category for call in recording.calls})

    # Each process may be shifted to the wall clock by another amount, but all of it by the same.
    def length(span: Span) -> int:
        return span.end - span.start

    def recorded_length(event: Event) -> int:
        start, end = _drawn(event)
        return end - start

    assert Counter(map(length, work)) == Counter(map(recorded_length, recording.work))
    under = [(by_id[span.parent_id], span) for span in work]
    launched = Counter(
        (call.name, length(call), span.start - call.start, length(span))
        for call, span in under
        if "thread.id" in call.attributes and call.attributes.get("rocm.category") != "roctx"
    )
    assert launched == Counter(
        (call.name, recorded_length(call), _drawn(op)[0] - _drawn(call)[0], recorded_length(op))
        for call, op in recording.flows
    )
    wanted = recording.calls if detail == "all" else {flow.call for flow in recording.flows}
    assert Counter((call.name, length(call)) for call in calls) == Counter(
        (call.name, recorded_length(call)) for call in wanted
    )
    assert Counter((span.full_name, length(span)) for span in ranges if length(span)) == Counter(
        (it.name, recorded_length(it)) for it in recording.ranges if recorded_length(it)
    )
