"""The summary's tables of calls, counters and thread traces agree with their inputs."""

from collections import Counter

import pytest

from harness import timeline
from harness.corpus import cases
from harness.reference.rocprofv3_csv import rows
from harness.synthetic import Run


def has_trace(stats):
    return stats.with_name(stats.name.replace("_stats", "_trace")).exists()


@cases("**/*_hip_api_stats.csv", keep=has_trace)
def test_calls_equal_rocprofv3s_statistics(rocspan, corpus, case):
    found = rocspan.summary((corpus / case).parent)["calls"]
    theirs = {
        it["Name"]: (int(it["Calls"]), int(it["TotalDurationNs"])) for it in rows(corpus / case)
    }
    assert {it["name"]: (it["calls"], it["total_ns"]) for it in found} == theirs


def test_failures_are_unknown_where_results_were_not_recorded(rocspan, tmp_path):
    run = Run()
    run.call(1, 10, 30, "hipMalloc")
    [call] = rocspan.summary(run.write(tmp_path / "in"))["calls"]
    assert (call["name"], call["total_ns"], call["failed"]) == ("hipMalloc", 20, None)


def test_failed_calls_of_a_live_run_are_counted(live, rocspan):
    done = live("helpers blocked", status=1)
    failed = {it["name"]: it["failed"] for it in rocspan.summary(done.trace)["calls"]}
    assert (failed["hipSetDevice"], failed["hipLaunchKernel"]) == (1, 0)
    assert "; 1 failed" in rocspan("summary", done.trace).stdout


def test_counters_are_summed_for_each_kernel(rocspan, tmp_path):
    run = Run()
    for id, (name, waves) in enumerate([("scale", 10), ("scale", 30), ("norm", 7)], 1):
        run.kernel(id, id * 100, id * 100 + 50, name)
        run.counter(id, "SQ_WAVES", waves)
    keys = ("name", "kernel", "readings", "sum", "mean", "min", "max")
    found = rocspan.summary(run.write(tmp_path / "in"))["counters"]
    assert [tuple(map(it.get, keys)) for it in found] == [
        ("SQ_WAVES", "scale", 2, 40, 20, 10, 30),
        ("SQ_WAVES", "norm", 1, 7, 7, 7, 7),
    ]


@cases("rocprofv3-csv/*counters*")
def test_real_counters_equal_their_tables(rocspan, corpus, case):
    expected, found = Counter(), Counter()
    for file in (corpus / case).rglob("*counter_collection.csv"):
        for row in rows(file):
            expected[row["Counter_Name"]] += float(row["Counter_Value"])
    for row in rocspan.summary(corpus / case)["counters"]:
        found[row["name"]] += row["sum"]
    assert dict(found) == pytest.approx(dict(expected)) != {}


@cases("att/*")
def test_thread_traces_equal_their_slices(rocspan, corpus, case):
    slices = timeline.load(rocspan.export(corpus / case))
    found = rocspan.summary(corpus / case)["thread_traces"]
    assert found["waves"] == len(slices.of("wave"))
    assert found["instructions"] == len(slices.of("instruction"))
    assert sum(it["cycles"] for it in found["by_instruction"]) == found["cycles"]
