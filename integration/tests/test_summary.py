"""`rocspan summary` agrees with rocprofv3, and with sums that are made here."""

import json
import math
import random
import re
import unicodedata
from collections import Counter

import pytest

from harness import reference
from harness.corpus import cases
from harness.places import EXAMPLE
from harness.reference.rocprofv3_csv import rows
from harness.synthetic import Run
from harness.terminal import on_terminal


def summary(rocspan, *args):
    return json.loads(rocspan("summary", "--json", *args).stdout)


def launches(durations, name="scale", run=None, first=1):
    """One kernel every 10 ms, each with its call."""
    run = run or Run()
    for id, ns in enumerate(durations, first):
        run.call(id, id * 10**7, id * 10**7 + 100)
        run.kernel(id, id * 10**7 + 200, id * 10**7 + 200 + ns, name)
    return run


def columns(line):
    return sum(1 + (unicodedata.east_asian_width(character) == "W") for character in line)


def has_trace(stats):
    return stats.with_name(stats.name.replace("_stats", "_trace")).exists()


@cases("**/*_kernel_stats.csv", keep=has_trace)
def test_kernels_equal_rocprofv3s_statistics(rocspan, corpus, case):
    stats = corpus / case
    found = summary(rocspan, stats.parent)["kernels"]
    ours = {k["name"]: (k["calls"], k["total_ns"], k["min_ns"], k["max_ns"]) for k in found}
    figures = ("Calls", "TotalDurationNs", "MinNs", "MaxNs")
    assert ours == {row["Name"]: tuple(int(row[it]) for it in figures) for row in rows(stats)}


def has_kernels(path):
    return "api-scratch" not in path.name


@cases("rocprofv3-csv/[mr]*", "rocpd/*", "same-run/*/*.db", keep=has_kernels)
def test_busy_time_and_gaps_equal_those_of_the_sorted_recording(rocspan, corpus, case):
    work = reference.read(corpus / case).work
    found = summary(rocspan, corpus / case)
    busy, gaps, reached = Counter(), [], {}
    for it in sorted(work, key=lambda it: it.start):
        last = reached.get(it.agent, it.start)
        gaps += [it.start - last] if it.start > last else []
        reached[it.agent] = max(last, it.end)
        busy[it.agent] += reached[it.agent] - max(last, it.start)
    assert sorted(gpu["busy_ns"] for gpu in found["gpus"]) == sorted(busy.values())
    assert [gap["duration_ns"] for gap in found["idle_gaps"]] == sorted(gaps, reverse=True)[:100]


@cases("*/*", keep=lambda path: path.parent.name in ("kineto", "rocprofv3-csv"))
def test_real_traces_fit_80_columns(rocspan, corpus, case):
    text = rocspan("summary", corpus / case).stdout
    assert max(map(columns, text.splitlines())) <= 80
    assert text.split("\n\n")[-1].startswith("Trust: ")


def test_percentiles_are_within_the_stated_error(rocspan, tmp_path):
    chance = random.Random(1)
    durations = sorted(int(chance.lognormvariate(10, 1)) + 1 for _ in range(3000))
    found = summary(rocspan, launches(durations).write(tmp_path / "in"))
    [kernel] = found["kernels"]
    assert (kernel["calls"], kernel["total_ns"]) == (3000, sum(durations))
    assert found["percentile_error"] < 0.008
    for percent in (50, 90, 99):
        exact = durations[math.ceil(30 * percent) - 1]
        assert kernel[f"p{percent}_ns"] == pytest.approx(exact, rel=found["percentile_error"])


def test_a_hundred_thousand_names_each_keep_their_row(rocspan, tmp_path):
    run = Run()
    for id in range(1, 100_001):
        run.kernel(id, id * 10**6, id * 10**6 + id, f"tuned_{id}")
    kernels = summary(rocspan, run.write(tmp_path / "in"))["kernels"]
    assert [k["total_ns"] for k in kernels] == list(range(100_000, 0, -1))


def test_gaps_name_what_the_launching_thread_was_doing(rocspan, tmp_path):
    run = Run()
    run.call(90, 1, 99_000, "hipEventSynchronize", tid=7)
    run.call(1, 100, 200)
    run.kernel(1, 1000, 2000)
    run.range(2, 1500, 11_500, "load batch")
    run.call(3, 2000, 11_000, "hipMalloc")
    run.call(4, 11_600, 11_700)
    run.kernel(4, 12_000, 13_000)
    run.call(5, 17_000, 17_100)
    run.call(6, 17_200, 17_300)
    run.kernel(5, 18_000, 19_000)
    run.kernel(6, 22_000, 23_000)
    # Launched last, on another stream, and run while the one before it was still waiting.
    run.call(7, 17_400, 17_500)
    run.kernel(7, 18_500, 20_000, stream=2)
    found = summary(rocspan, run.write(tmp_path / "in"))
    keys = ("start_ns", "duration_ns", "activity", "call", "call_ns", "range")
    assert [tuple(map(gap.get, keys)) for gap in found["idle_gaps"]] == [
        (2000, 10_000, "in_call", "hipMalloc", 9000, "load batch"),
        (13_000, 5000, "no_long_call", None, None, None),
        (20_000, 2000, "ahead", None, None, None),
    ]
    assert [(gpu["busy_ns"], gpu["span_ns"]) for gpu in found["gpus"]] == [(5000, 22_000)]


def test_a_wait_inside_a_wait_counts_once(rocspan, tmp_path):
    run = launches([10])
    run.call(2, 100, 900, "hipStreamSynchronize")
    run.call(3, 200, 800, "hsa_signal_wait_scacquire", api="hsa")
    waits = summary(rocspan, run.write(tmp_path / "in"))["synchronisation"]
    assert [(wait["name"], wait["total_ns"]) for wait in waits] == [("hipStreamSynchronize", 800)]


def test_numbered_ranges_share_a_row_and_own_what_they_launched(rocspan, tmp_path):
    run = launches([500] * 40)
    for step in range(1, 41):
        run.range(100 + step, step * 10**7 - 50, step * 10**7 + 150, f"step {step}")
    run.range(200, 5, 25, "conv1")
    run.range(201, 30, 40, "conv2")
    found = summary(rocspan, run.write(tmp_path / "in"))["ranges"]
    assert [(r["name"], r["calls"], r["total_ns"], r["gpu_ns"]) for r in found] == [
        ("step N", 40, 8000, 20_000),
        ("conv1", 1, 20, 0),
        ("conv2", 1, 10, 0),
    ]


def test_bandwidth_is_bytes_over_time(rocspan, corpus):
    found = summary(rocspan, corpus / "same-run/runtime-trace/runtime_results.db")["copies"]
    assert [copies["calls"] for copies in found] == [24, 24]
    for copies in found:
        assert copies["bytes"] > 0
        assert copies["bytes_per_second"] == pytest.approx(
            1e9 * copies["bytes"] / copies["total_ns"]
        )


def test_stall_reasons_are_those_of_the_samples(rocspan, corpus):
    [file] = (corpus / "rocprofv3-csv/docs-samples-2025-08").glob("*stochastic*.csv")
    stalled = [row for row in rows(file) if row["Wave_Issued_Instruction"] == "0"]
    expected = Counter(row["Stall_Reason"].split("REASON_")[-1] for row in stalled)
    found = summary(rocspan, file)["samples"]["stall_reasons"]
    assert {reason["name"]: reason["samples"] for reason in found} == expected != {}


def test_names_cannot_steer_the_terminal(rocspan, tmp_path):
    name = "a\x1b[2J\x9b\x07\r\nb\u202e" + "漢" * 90
    run = launches([10, 10], name)
    run.range(9, 1, 10**8, name)
    folder = run.write(tmp_path / "in")
    text, data = (rocspan("summary", folder, *more).stdout for more in ([], ["--json"]))
    assert not re.search("[\x1b\x9b\x07\r\u202e]", text + data)
    assert max(map(columns, text.splitlines())) <= 80
    assert json.loads(data)["kernels"][0]["name"] == name


def test_colour_is_for_terminals_that_want_it(tmp_path, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1mKernels" in on_terminal(tmp_path, "summary", EXAMPLE)
    monkeypatch.setenv("NO_COLOR", "1")
    assert not re.search(r"\x1b\[[\d;]*m", on_terminal(tmp_path, "summary", EXAMPLE))


@pytest.mark.parametrize(
    ("fault", "count"),
    [
        (lambda run: run.call(8, 50, 60), "launches_without_work"),
        (lambda run: run.kernel(8, 50, 60), "work_without_launch"),
        (lambda run: run.call(8, 60, 50, "hipMalloc"), "damaged"),
    ],
)
def test_check_fails_for_each_kind_of_fault(rocspan, tmp_path, fault, count):
    run = launches([10, 10])
    rocspan("summary", "--check", run.write(tmp_path / "whole"))
    fault(run)
    folder = run.write(tmp_path / "faulty")
    trust = summary(rocspan, folder)["trust"]
    assert (trust[count], len(trust["doubts"])) == (1, 1)
    done = rocspan("summary", "--check", folder, check=False)
    assert done.returncode == 3
    assert trust["doubts"][0] in done.stderr


def test_what_was_never_asked_for_is_no_fault(rocspan, tmp_path):
    kernels_only, calls_only, captured = Run(), Run(), launches([10])
    kernels_only.kernel(1, 10, 20)
    calls_only.call(1, 10, 20)
    captured.call(5, 10, 20, "hipStreamBeginCapture")
    captured.call(6, 30, 40)
    captured.call(7, 50, 60, "hipStreamEndCapture")
    for number, run in enumerate([kernels_only, calls_only, captured]):
        rocspan("summary", "--check", run.write(tmp_path / str(number)))


def model(folder, gemm, tiny=10, steps=20, name="gemm"):
    run = launches([gemm] * steps, name)
    launches([5000] * steps, "norm", run, first=101)
    launches([tiny] * steps, "tiny", run, first=201)
    for step in range(1, steps + 1):
        run.range(1000 + step, step * 10**7 - 50, step * 10**7 + 150, f"step {step}")
    return run.write(folder)


@pytest.mark.parametrize("saved", [False, True])
def test_a_threshold_fails_what_got_slower(rocspan, tmp_path, saved):
    old = model(tmp_path / "old", gemm=10_000, steps=10)
    new = model(tmp_path / "new", gemm=12_000, tiny=20, steps=20 if saved else 12)
    if saved:
        data, old = rocspan("summary", old, "--json").stdout, tmp_path / "old.json"
        old.write_text(data)

    slower = summary(rocspan, new, "--baseline", old)["comparison"]["slower"]
    assert {(it["measure"], it["name"], it["change_percent"]) for it in slower} == {
        ("kernel", "gemm", 20),
        ("range_gpu", "step N", 20),
    }
    rocspan("summary", new, "--baseline", old, "--threshold", "25%")
    done = rocspan("summary", new, "--baseline", old, "--threshold", "10", check=False)
    assert done.returncode == 4
    assert re.search(r"\+20\.0% +10\.0µs +12\.0µs +10→\d+ +kernel +gemm", done.stdout)
    strict = ["--threshold", "25%", "--min-share", "0"]
    assert rocspan("summary", new, "--baseline", old, *strict, check=False).returncode == 4


def test_faster_is_no_failure_and_a_new_name_hides_nothing(rocspan, tmp_path):
    old, quick = model(tmp_path / "old", gemm=10_000), model(tmp_path / "quick", gemm=5000)
    found = summary(rocspan, quick, "--baseline", old, "--threshold", "1")["comparison"]
    assert [it["change_percent"] for it in found["faster"]] == [-50, -50]

    renamed = model(tmp_path / "renamed", gemm=30_000, name="gemm_v2")
    found = summary(rocspan, renamed, "--baseline", old)["comparison"]
    assert [it["name"] for it in found["added"] + found["removed"]] == ["gemm_v2", "gemm"]
    assert "(all kernels)" in [it["name"] for it in found["slower"]]


def test_a_comparison_that_cannot_be_made_is_an_error(rocspan, tmp_path):
    other = launches([10], "other").write(tmp_path / "other")
    (tmp_path / "cut.json").write_text(rocspan("summary", EXAMPLE, "--json").stdout[:500])
    for old, cause in [(other, "in common"), ("cut.json", "damaged"), ("absent", "absent")]:
        done = rocspan("summary", EXAMPLE, "--baseline", old, "--threshold", "5", check=False)
        assert done.returncode == 1
        assert cause in done.stderr


def test_a_baseline_must_have_the_same_filters(rocspan, tmp_path):
    kinds = ["--kernel-trace", "--marker-trace"]
    (tmp_path / "old.json").write_text(rocspan("summary", EXAMPLE, "--json", *kinds).stdout)
    rocspan("export", EXAMPLE, "-o", "old.pftrace", *kinds)
    for old in ("old.json", "old.pftrace"):
        compare = ["summary", EXAMPLE, "--baseline", old, "--threshold", "10%"]
        rocspan(*compare, *kinds)
        for others in ([], [*kinds, "--memory-copy-trace"]):
            done = rocspan(*compare, *others, check=False)
            assert done.returncode == 1 and "the same filters" in done.stderr


def test_a_saved_baseline_keeps_its_doubts(rocspan, tmp_path):
    run = launches([10, 10])
    run.call(9, 10**9, 10**9 + 100)
    (tmp_path / "old.json").write_text(
        rocspan("summary", run.write(tmp_path / "in"), "--json").stdout
    )
    said = rocspan("summary", EXAMPLE, "--baseline", "old.json").stderr
    assert "the baseline is in doubt: launches without work: 1" in said


def test_an_empty_trace_has_a_summary_and_fails_the_check(rocspan):
    rocspan("run", "-o", "empty.pftrace", "--", "true")
    assert summary(rocspan, "empty.pftrace")["trust"]["doubts"] == ["it has no records"]
    assert rocspan("summary", "empty.pftrace", "--check", check=False).returncode == 3


def test_a_file_of_spans_is_referred_to_send(rocspan):
    rocspan("export", EXAMPLE, "-o", "a.otlp.jsonl")
    assert "rocspan send" in rocspan("summary", "a.otlp.jsonl", check=False).stderr
