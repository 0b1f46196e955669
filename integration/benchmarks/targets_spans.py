"""The targets of spans and of rotation. Each of the `PARTS` gives some rows of `targets`."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import span_cost
from benchmarks.bench import Bench, Row
from benchmarks.distance import far_away
from benchmarks.measure import Cost, cpu, measure
from harness.receiver import receiving
from harness.synthetic import Run


def launches(bench: Bench, count: int) -> Path:
    """Steps of 100 launches, which make two spans each."""
    run, folder = Run(), bench.folder / f"launches-{count}"
    if folder.exists():
        return folder
    for n in range(1, count + 1):
        if n % 100 == 1:
            run.range(count + n, n * 1000 - 10, (n + 100) * 1000 - 20, f"step {n // 100}")
        run.call(n, n * 1000, n * 1000 + 300)
        run.kernel(n, n * 1000 + 400, n * 1000 + 900, f"void scale<{n % 50}>(float*, int)")
    return run.write(folder)


def send(command: Path, recording: Path, url: str, protocol: str) -> Cost:
    setting = f"OTEL_EXPORTER_OTLP_PROTOCOL={protocol}"
    return measure("env", setting, command, "export", recording, "--otlp", url)


def span_json(bench: Bench) -> Iterator[Row]:
    recording, file = launches(bench, 50_000), bench.folder / "out.otlp.jsonl"
    to_file = bench.in_turns(lambda command: measure(command, "export", recording, "-o", file))
    file.unlink()
    with receiving(bench.folder / "received", "-discard") as receiver:
        sent = bench.in_turns(lambda command: send(command, recording, receiver.http, "http/json"))
    for where, turns in [("to a file", to_file), ("to a receiver", sent)]:
        (release, ours), ratio = turns.medians(cpu), turns.ratio(cpu)
        what, figure = f"100,000 spans as JSON, {where}", f"{ratio:.2f} times ({ours:.2f} s)"
        yield Row(what, "Half the release's CPU", figure, ratio <= 0.5, f"{release:.2f} s")


def span_distance(bench: Bench) -> Iterator[Row]:
    # The release's rate does not depend on the length, and the same input would take it a minute.
    recordings = {bench.release: launches(bench, 5_000), bench.ours: launches(bench, 150_000)}

    def rate(url: str, protocol: str, command: Path) -> float:
        cost = send(command, recordings[command], url, protocol)
        return span_cost.spans_sent(cost) / cost.seconds

    for protocol in span_cost.PROTOCOLS:
        with (
            receiving(bench.folder / "received", "-discard") as receiver,
            far_away(receiver.over(protocol)[0], 0.1) as url,
        ):
            release, ours = bench.in_turns(partial(rate, url, protocol)).medians(float)
        what = f"Spans a second to a receiver 100 ms away, {protocol}"
        yield Row(what, "60,000", f"{ours:,.0f}", ours >= 60_000, f"{release:,.0f}")


def span_memory(bench: Bench) -> Iterator[Row]:
    run = Run()
    run.call(1, 1000, 2000, "hipGraphLaunch")
    for n in range(3, 320_003):
        run.kernel(1, n * 1000, n * 1000 + 900)
    recording = run.write(bench.folder / "one-call")
    with receiving(bench.folder / "received", "-discard") as receiver:
        turns = bench.in_turns(lambda command: send(command, recording, receiver.grpc, "grpc"))
    release, ours = turns.medians(lambda cost: cost.peak_bytes / 1e6)
    what = "One call with 320,000 kernels to OTLP"
    yield Row(what, "100 MB", f"{ours:.0f} MB", ours <= 100, f"{release:.0f} MB")


def rotation(bench: Bench) -> Iterator[Row]:
    def nested(depth: int) -> Path:
        run = Run()
        for n in range(1, depth + 1):
            run.range(n, n * 1000, 10**9 - n * 1000, f"level {n}")
        return run.write(bench.folder / f"nested-{depth}")

    def rotate(command: Path, recording: Path) -> float:
        (pieces := bench.folder / "pieces").mkdir()
        cost = measure(command, "export", recording, "--rotate", "20KB", "-o", pieces / "a.pftrace")
        shutil.rmtree(pieces)
        return cost.cpu_seconds

    shallow, deep = nested(4000), nested(8000)
    turns = bench.in_turns(lambda command: rotate(command, deep) / rotate(command, shallow))
    release, ours = turns.medians(float)
    what = "CPU of `--rotate` for twice the depth of ranges"
    yield Row(what, "2.2 times", f"{ours:.1f} times", ours <= 2.2, f"{release:.1f} times")


def span_cpu(bench: Bench) -> Iterator[Row]:
    figures = span_cost.compare(launches(bench, 50_000), bench.folder, bench.rounds)
    for protocol, (ours, theirs, ratio) in figures.items():
        figure = f"{ratio:.2f} times ({ours:.1f} against {theirs:.1f} µs)"
        yield Row(f"CPU for a span, {protocol}", "Less than the Collector's", figure, ratio < 1)


PARTS = [span_json, span_distance, span_memory, rotation, span_cpu]
