"""Scratch, hardware counters and PC samples keep their counts and sums."""

from collections import Counter

import pytest

from harness import thread_trace, timeline
from harness.exactness import assert_exact
from harness.receiver import attributes, read_spans
from harness.reference.rocprofv3_csv import rows
from harness.synthetic import Run
from harness.trace_processor import query

PARENTS = """
    select parent.category, parent.name, count(*) as samples from slice
    left join slice parent on parent.id = slice.parent_id where slice.category = 'sample'
    group by parent.id order by parent.ts"""


def entries(item, dictionary):
    found = item.arguments.items()
    return {key.split(".", 1)[1]: it for key, it in found if key.startswith(f"{dictionary}.")}


def sums(pairs):
    total = Counter()
    for name, value in pairs:
        total[name] += float(value)
    return pytest.approx(dict(total), rel=1e-12)


@pytest.mark.parametrize(
    "case",
    [
        "course-counters-12-passes",
        "r9700-counters-kernels",
        "docs-samples-2025-08/counter_collection.csv",
        "docs-samples-2025-08/kernel_names.csv",
        "docs-samples-2024-10/counter_collection.csv",
    ],
)
def test_counters(rocspan, corpus, case):
    path = corpus / "rocprofv3-csv" / case
    table = [row for file in [*path.rglob("*collection.csv")] or [path] for row in rows(file)]
    wanted = sums((row["Counter_Name"], row["Counter_Value"]) for row in table)
    timed = "Start_Timestamp" in table[0]
    found = timeline.load(rocspan.export(path), arguments=True)
    assert found.import_errors == [] and sum(found.facts("records_lost")) == 0

    kernels = found.of("kernel" if timed else "untimed_kernel")
    values = [pair for kernel in kernels for pair in entries(kernel, "counters").items()]
    assert len(values) == len(table) and sums(values).expected == wanted
    tracks = [(track.path[-1], value) for track, all in found.counters.items() for _, value in all]
    assert sums(tracks).expected == (wanted if timed else {})
    assert timed or found.of("kernel") == []


def test_counters_without_times_join_the_kernel_trace(rocspan, tmp_path):
    run = Run()
    for dispatch in (1, 2):
        run.kernel(dispatch, 1000 * dispatch, 1000 * dispatch + 500)
        run.counter(dispatch, "SQ_WAVES", 10 * dispatch, timed=False)
    del run.tables["kernel_trace"][1]
    trace = rocspan.export(run.write(tmp_path / "in"))
    found = assert_exact(trace, tmp_path / "in", arguments=True)
    assert [entries(it, "counters") for it in found.of("kernel")] == [{"SQ_WAVES": 10}]
    assert [entries(it, "counters") for it in found.of("untimed_kernel")] == [{"SQ_WAVES": 20}]
    assert list(found.counters.values()) == [[(1000, 10), (1500, 0)]]

    spans = read_spans(rocspan.export(tmp_path / "in", name="out.otlp.jsonl"))
    events = [attributes(event) for span in spans for event in span.raw.get("events", [])]
    assert [event["rocm.counter.SQ_WAVES"] for event in events] == [20]
    rocspan("export", "in", "-f", "csv", "-o", "again")
    assert len(rows(tmp_path / "again_kernel_trace.csv")) == 1
    again = timeline.load(rocspan.export(*tmp_path.glob("again_*")))
    assert (len(again.of("kernel")), len(again.of("untimed_kernel"))) == (1, 1)


@pytest.mark.parametrize("kind", ["host_trap", "host_trap_debug", "stochastic_debug"])
def test_real_samples(rocspan, corpus, kind):
    file = corpus / f"rocprofv3-csv/docs-samples-2025-08/pc_sampling_{kind}.csv"
    table, trace = rows(file), rocspan.export(file)
    found = assert_exact(trace, file, arguments=True)
    assert Counter(
        (it.name, it.arguments.get("source_line", ""), it.arguments.get("stall_reason", ""))
        for it in found.of("sample")
    ) == Counter(
        (it["Instruction"], it["Instruction_Comment"], it.get("Stall_Reason", "").split("SON_")[-1])
        for it in table
    )
    under = {row["name"]: row["samples"] for row in query(trace, PARENTS)[0]}
    assert under == Counter(f"Dispatch {row['Dispatch_Id']}" for row in table)
    assert {
        (str(it.arguments["dispatch_id"]), reason): count
        for it in found.of("stalls")
        for reason, count in entries(it, "stalls").items()
    } == Counter(
        (row["Dispatch_Id"], row["Stall_Reason"].split("_REASON_")[1])
        for row in table
        if row.get("Wave_Issued_Instruction") == "0"
    )


def test_samples_lie_in_their_own_kernel_where_kernels_overlap(rocspan, tmp_path):
    run = Run()
    for id, name in enumerate(["gemm", "softmax", "gemm"], 1):
        run.call(id, 100 * id, 100 * id + 50)
        run.kernel(id, 1000 * id, 1000 * id + 1500, name)
    for _ in range(300):
        run.sample(1, 2200, "s_waitcnt vmcnt(0)", "WAITCNT")
    for _ in range(100):
        run.sample(1, 1000, "v_mfma")
    run.sample(2, 2200, "s_barrier", "BARRIER_WAIT")
    run.sample(3, 3100, "s_barrier", "BARRIER_WAIT")
    run.sample(3, 9000, "s_endpgm")
    trace = rocspan.export(run.write(tmp_path / "in"))
    found = timeline.load(trace, arguments=True)

    assert found.import_errors == []
    kernels = [(it.start, it.end) for it in found.of("kernel")]
    assert kernels == [(1000, 2500), (2000, 3500), (3000, 4500)]
    assert [tuple(row.values()) for row in query(trace, PARENTS)[0]] == [
        ("kernel", "gemm", 400),
        ("kernel", "softmax", 1),
        ("kernel", "gemm", 1),
        ("dispatch", "Dispatch 3", 1),
    ]
    stalls = found.of("stalls")
    assert [it.name for it in stalls] == ["WAITCNT 75%", "BARRIER_WAIT 100%", "BARRIER_WAIT 50%"]
    assert [(it.start, it.end) for it in stalls] == kernels
    gemm, softmax = found.of("kernel_stalls")
    assert (gemm.name, gemm.arguments["samples"], gemm.arguments["issued"]) == ("gemm", 402, 101)
    assert entries(gemm, "stalls") == {"WAITCNT": 300, "BARRIER_WAIT": 1}
    assert gemm.arguments["hottest_source_line"] == "kernel.hip:18"
    assert softmax.arguments["samples"] == 1

    spans = read_spans(rocspan.export(tmp_path / "in", name="out.otlp.jsonl"))
    assert [span.attributes.get("rocm.samples.stall.WAITCNT") for span in spans].count(300) == 1


@pytest.mark.parametrize(
    "case", ["rocprofv3-csv/r9700-llama-api-scratch", "same-run/runtime-trace"]
)
def test_scratch(rocspan, corpus, case):
    (file,) = (corpus / case).glob("*scratch_memory_trace.csv")
    found = timeline.load(rocspan.export(file), arguments=True)
    table = rows(file)
    assert [(it.arguments["bytes"], it.arguments["flags"]) for it in found.of("scratch")] == [
        (int(row["Allocation_Size"]), int(row["Alloc_Flags"])) for row in table
    ]
    in_use = sums((row["Agent_Id"], row["Allocation_Size"]) for row in table).expected
    assert [values[-1][1] for values in found.counters.values()] == list(in_use.values())
    assert {track.path[-1] for track in found.counters} == {"Scratch in use"}


def test_scratch_that_grows_stays_in_use(rocspan, tmp_path):
    """ROCr 7 releases the old block within the allocation of the new one."""
    run = Run()
    run.scratch(1000, 1100, queue=1, size=300)
    run.scratch(2000, 2100, queue=1, size=900)
    run.scratch(2010, 2020, queue=1, size=0)
    run.scratch(3000, 3010, queue=1, size=0)
    found = assert_exact(rocspan.export(run.write(tmp_path / "in")), tmp_path / "in")
    assert list(found.counters.values()) == [[(1100, 300), (2100, 900), (3010, 0)]]


def test_all_of_it_is_read_back(rocspan, tmp_path):
    run = Run()
    for id in (1, 2):
        run.call(id, 100 * id, 100 * id + 50)
        run.kernel(id, 1000 * id, 1000 * id + 500)
        run.counter(id, "SQ_WAVES", id, timed=False)
        run.sample(id, 1000 * id + 10, "s_waitcnt vmcnt(0)", "WAITCNT")
        run.sample(id, 1000 * id + 20, "v_mfma")
    del run.tables["kernel_trace"][1]
    run.scratch(900, 950, queue=1, size=4096)
    thread_trace.write(run.write(tmp_path / "in"))
    first = rocspan.export(tmp_path / "in", name="first.pftrace")
    second = rocspan.export(first, name="second.pftrace")

    def content(trace):
        found = timeline.load(trace, arguments=True)
        slices = [(*it[1:5], it.track.path, sorted(it.arguments.items())) for it in found.slices]
        return sorted(slices), {track.path: values for track, values in found.counters.items()}

    slices, counters = content(first)
    deep = {"sample", "stalls", "untimed_kernel", "file", "wave", "instruction", "wave_state"}
    assert deep < {category for category, *_ in slices} and len(counters) == 5
    assert content(second) == (slices, counters)


def test_a_copy_of_counters_without_times_counts_once(rocspan, tmp_path):
    untimed, timed = Run(100), Run(200)
    untimed.kernel(1, 1000, 2000)
    untimed.counter(1, "SQ_WAVES", 7, timed=False)
    del untimed.tables["kernel_trace"]
    timed.kernel(1, 10**15, 10**15 + 1000)
    for run, folder in [(untimed, "a"), (untimed, "b"), (timed, "c")]:
        run.write(tmp_path / "in" / folder)
    found = timeline.load(rocspan.export(tmp_path / "in"))
    assert len(found.of("untimed_kernel")) == 1
    assert min(item.start for item in found.slices) == 10**15, "nothing stretches the timeline"
