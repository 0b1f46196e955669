"""The targets of spans. Each of the `PARTS` gives some rows of `targets`."""

from collections.abc import Iterator

from benchmarks import span_cost
from benchmarks.bench import Bench, Row


def otlp(bench: Bench) -> Iterator[Row]:
    figures = span_cost.compare(bench.database, bench.folder, bench.rounds)
    for protocol, (ours, theirs, ratio) in figures.items():
        figure = f"{ratio:.2f} times ({ours:.1f} against {theirs:.1f} µs)"
        yield Row(f"CPU for a span, {protocol}", "Less than the Collector's", figure, ratio < 1)


PARTS = [otlp]
