"""Our own Perfetto files, read by their index. A gzipped copy is read whole."""

import gzip
import json
import shlex
from pathlib import Path

import pytest

from harness import excerpts, job, synthetic
from harness.command import Rocspan
from harness.live import tally

MS = 1_000_000
NO_TEMPORARY_FILES = {"TMPDIR": "/nonexistent"}
INDEX_KEY = b"\x8a\x97\x22"
"""Of field 70001, in protobuf's wire format."""


def gzipped(trace: Path) -> Path:
    copy = trace.with_suffix(".gz")
    copy.write_bytes(gzip.compress(trace.read_bytes(), 1))
    return copy


def training(pid: int, steps: int) -> synthetic.Run:
    """Steps of 100 ms with 500 launches, in epochs of 60. The GPU is half a step behind."""
    run, ids = synthetic.Run(pid), iter(range(1, 10**9))
    run.range(next(ids), MS, (steps + 1) * 100 * MS, "main")
    for step in range(steps):
        at = (step * 100 + 2) * MS
        if step % 60 == 0:
            run.range(next(ids), at - 1, at + 5999 * MS, f"epoch {step // 60}")
        run.range(next(ids), at, at + 99 * MS, f"batch {step}")
        for launch in range(500):
            id, start = next(ids), at + 1 + launch * 150_000
            late = start + 50 * MS + (pid + step) % 7 * 1000
            run.call(id, start, start + 900 + launch)
            run.kernel(id, late, late + 90_000, "ncclDevKernel" if launch == 7 else "scale")
    return run


@pytest.fixture(scope="module")
def trace(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("sections")
    return Rocspan(folder).export(training(100, 180).write(folder / "in"), name="all.pftrace")


def assert_same_summary(rocspan, trace: Path, *options: str) -> dict:
    whole = rocspan("summary", "--json", gzipped(trace), *options)
    # A live trace that has lost launches has no index.
    env = None if json.loads(whole.stdout)["trust"]["lost"] else NO_TEMPORARY_FILES
    streamed = rocspan("summary", "--json", trace, *options, env=env)
    assert json.loads(streamed.stdout) == json.loads(whole.stdout)
    assert options or streamed.stderr == whole.stderr
    return json.loads(streamed.stdout)


def test_a_summary_needs_no_temporary_files(rocspan, trace):
    found = assert_same_summary(rocspan, trace)
    assert [(it["name"], it["count"]) for it in found["steps"]] == [("batch N", 180)]
    sorting = rocspan("summary", gzipped(trace), env=NO_TEMPORARY_FILES, check=False)
    assert "cannot sort" in sorting.stderr


def test_a_window_has_what_it_has_in_the_whole(rocspan, trace, tmp_path):
    window = "--time-window", "13020ms:13450ms"
    found = assert_same_summary(rocspan, trace, *window)
    assert [it["name"] for it in found["steps"]] == ["batch N"]
    closing = [
        rocspan("export", source, "-o", f"{name}.pftrace", *window).stderr.partition("wrote")[0]
        for name, source in (("part", trace), ("whole", gzipped(trace)))
    ]
    part, whole = (excerpts.load(tmp_path / f"{name}.pftrace") for name in ("part", "whole"))
    assert excerpts.content(part) == excerpts.content(whole)
    assert {"main", "epoch 2", "batch 130"} <= set(excerpts.names(part, "roctx"))
    assert closing[0].splitlines()[0] == closing[1].splitlines()[0]


def test_a_window_does_not_read_what_is_far_from_it(rocspan, trace, tmp_path):
    content = bytearray(trace.read_bytes())
    at = len(content) * 6 // 10
    content[at : at + 64] = bytes(64)
    damaged = tmp_path / "damaged.pftrace"
    damaged.write_bytes(content)
    window = "--time-window", "100ms:300ms"
    assert rocspan.summary(damaged, *window) == rocspan.summary(trace, *window)
    whole = rocspan("summary", damaged, check=False)
    assert whole.returncode == 1 and "the file is damaged" in whole.stderr


def test_perfetto_passes_over_the_index_and_a_cut_needs_none(rocspan, trace, tmp_path):
    found = tally(trace)
    assert sum(found.of("kernel").values()) == found.flows == 180 * 500

    cut = tmp_path / "cut.pftrace"
    cut.write_bytes(trace.read_bytes()[:-60])
    kept = rocspan.summary(cut)
    assert kept["kernels"] == rocspan.summary(trace)["kernels"]
    assert "cut off" in str(kept["trust"]["doubts"])


def test_a_damaged_index_is_not_used(rocspan, trace, tmp_path):
    content = bytearray(trace.read_bytes())
    content[content.rindex(INDEX_KEY) + 20] ^= 1
    damaged = tmp_path / "damaged.pftrace"
    damaged.write_bytes(content)
    assert rocspan.summary(damaged) == rocspan.summary(trace)
    assert "cannot sort" in rocspan("summary", damaged, env=NO_TEMPORARY_FILES, check=False).stderr


@pytest.mark.parametrize("names", [["-o", "job.pftrace"], ["-o", "job", "-f", "pftrace"]])
def test_the_collectives_of_a_job_are_matched(rocspan, tmp_path, names):
    ranks = enumerate(job.simulate(2, 8000, straggler=1))
    folders = [job.as_csv(steps).write(tmp_path / f"rank{rank}") for rank, steps in ranks]
    rocspan("export", *folders, *names)
    [merged] = tmp_path.glob("job*.pftrace")
    assert assert_same_summary(rocspan, merged)["stragglers"]
    assert assert_same_summary(rocspan, merged, "--time-window", "9s:10s")["stragglers"]


@pytest.mark.parametrize(
    "lines", [("shared_streams 4 4 6000", "training 300"), ("graph 1500 40", "poll_loop 20000")]
)
def test_live_processes_that_interleave(live, rocspan, lines):
    line = " & ".join(shlex.join(map(str, live.program(it))) for it in lines)
    done = live(["sh", "-c", f"{line}; wait"])
    found = assert_same_summary(rocspan, done.trace)
    assert len(found["processes"]) == 2
    span = max(gpu["span_ns"] for gpu in found["gpus"])
    assert_same_summary(rocspan, done.trace, "--time-window", f"{span}ns:{span + span // 20}ns")
