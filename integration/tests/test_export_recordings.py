"""Real recordings come out of Perfetto's trace processor as they went in."""

from collections import Counter

import pytest

from harness import reference, timeline
from harness.corpus import cases
from harness.exactness import assert_exact, mistimed
from harness.packets import decompressed
from harness.places import EXAMPLE
from harness.reference.rocprofv3_csv import rows

STATS_CATEGORIES = {
    "hip_api": "hip",
    "kernel": "kernel",
    "memory_copy": "copy",
    "memory_allocation": "memory",
    "scratch_memory": "scratch",
}


def check(rocspan, *inputs):
    trace = rocspan.export(*inputs)
    found = assert_exact(trace, *inputs)
    assert sum(found.facts("kernels")) == len(found.of("kernel"))
    assert sum(found.facts("copies")) == len(found.of("copy"))
    assert sum(found.facts("linked")) == len(found.flows)
    assert sum(found.facts("records_lost")) == 0
    assert set(found.facts("damaged")) == {0}

    plain = decompressed(trace)
    assert b"rocspan.source" in plain, "the search cannot see the file's text"
    assert b"CANARY" not in plain
    return found


def check_stats(found, folder):
    for kind, category in STATS_CATEGORIES.items():
        for stats in folder.glob(f"*_{kind}_stats.csv"):
            if not stats.with_name(stats.name.replace("_stats.csv", "_trace.csv")).exists():
                continue
            # Calls and kernels keep rocprofv3's names, so they are compared name by name.
            named = category in ("hip", "kernel")
            calls, total = Counter(), Counter()
            for row in rows(stats):
                calls[named and row["Name"]] += int(row["Calls"])
                total[named and row["Name"]] += int(row["TotalDurationNs"])
            for item in found.of(category):
                calls[named and item.full_name] -= 1
                total[named and item.full_name] -= item.end - item.start
            assert set(calls.values()) == set(total.values()) == {0}, stats.name


def test_the_example(rocspan):
    found = check(rocspan, EXAMPLE)
    assert len(found.flows) == len(found.of("kernel", "copy")) == 84
    assert found.facts("rocspan_format_version") == [1]
    assert len(found.facts("rocspan_source")) == 1


@cases("rocpd/*", "rocprofv3-csv/*", "same-run/*")
def test_a_folder(rocspan, corpus, case):
    found = check(rocspan, corpus / case)
    check_stats(found, corpus / case)
    if "docs-samples" in case:
        assert found.flows == [], "these are excerpts of unrelated runs"


@cases("same-run/*")
@pytest.mark.parametrize("pattern", ["*.db", "*.csv"])
def test_one_format_of_a_run(rocspan, corpus, case, pattern):
    found = check(rocspan, *sorted((corpus / case).glob(pattern)))
    assert len(found.flows) == len(found.of("kernel", "copy")) > 0


@cases("rocprofv3-csv/docs-samples-*/*.csv", keep=lambda file: reference.read(file).events)
def test_a_file_alone(rocspan, corpus, case):
    check(rocspan, corpus / case)


@cases("same-run/*/*.db")
def test_the_databases_hold_the_secret_that_is_searched_for(corpus, case):
    assert b"CANARY" in (corpus / case).read_bytes()


def test_amds_own_export_fails_the_comparison(corpus):
    folder = corpus / "rocprofv3-csv/microllm-r8s4"
    ours = {"hip_api": "hip", "kernel_dispatch": "kernel", "memory_copy": "copy"}
    theirs = timeline.load(folder / "2659034_results.pftrace").slices
    slices = [found._replace(category=ours[found.category]) for found in theirs]
    expected = reference.read(folder)
    assert mistimed(expected.calls, slices) == []
    assert (len(mistimed(expected.work, slices)), len(expected.work)) == (263, 1687)
