"""Later rocpd schemas, merged databases, and the tables that `rocpd convert` makes of them."""

import csv
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest

from harness import timeline
from harness.command import TIMEOUT_S, binary
from harness.packets import decompressed
from harness.samples import SAMPLES, sample
from harness.synthetic import Run


@pytest.fixture
def later(rocspan, tmp_path):
    trace = rocspan.export(sample("rocpd.sql", tmp_path))
    assert b"CANARY" not in decompressed(trace)
    return timeline.load(trace, arguments=True)


def test_a_network_card_does_not_take_a_gpus_place(later):
    [kernel] = later.of("kernel")
    assert "Test GPU" in kernel.track.path[-2]
    assert len(set(later.facts("agent_id"))) == 3


def test_a_streamed_counter_has_one_reading_for_each_sample(later):
    readings = [it for track in later.counters.values() for it in track if it[0] in (1400, 1800)]
    assert readings == [(1400, 3.0), (1800, 30.0)]
    assert later.of("kernel")[0].arguments["counters.SQ_WAVES"] == 33
    assert [it.name for it in later.of("roctx")] == ["step", "done"]


def test_pc_samples_of_both_kinds(later):
    stochastic, host_trap = later.of("sample")
    assert (stochastic.start, stochastic.name) == (1300, "s_waitcnt vmcnt(0)")
    expected = {"source_line": "scale.hip:4", "stall_reason": "WAITCNT", "wave_count": 4}
    assert expected.items() <= stochastic.arguments.items()
    assert (host_trap.start, host_trap.track) == (1500, later.of("kernel")[0].track)
    assert "stall_reason" not in host_trap.arguments


def test_a_wait_for_an_event_is_on_its_gpu(later):
    [wait] = later.of("hip_event")
    assert (wait.name, wait.start, wait.end) == ("Wait for event", 2010, 2090)
    assert "Test GPU" in wait.track.path[-2]
    assert (wait.arguments["queue_id"], wait.arguments["source_queue_id"]) == (1, 2)
    assert not later.facts("count")


def with_arguments(folder, rows):
    database = sample("rocpd.sql", folder)
    with closing(sqlite3.connect(database)) as db, db:
        db.executemany("INSERT INTO rocpd_arg_RUN VALUES (NULL, ?, ?, ?)", rows)
    return database


def test_arguments_find_their_call_in_any_order(rocspan, tmp_path):
    rows = [(2, "stream", "a\0b"), (4, "kind", None), (2, "flags", "7")]
    found = timeline.load(rocspan.export(with_arguments(tmp_path, rows)), arguments=True)
    launch, copy = (
        {name: value for name, value in call.arguments.items() if name.startswith("args.")}
        for call in found.of("hip")
    )
    assert launch == {"args.sharedMemBytes": 0, "args.stream": "a b", "args.flags": 7}
    assert copy == {"args.sizeBytes": 1024, "args.kind": ""}


def test_an_argument_of_no_event_is_refused_with_its_row(rocspan, tmp_path):
    done = rocspan("export", with_arguments(tmp_path, [("two", "flags", "7")]), check=False)
    assert done.returncode == 1
    assert "table rocpd_arg: event_id is not a whole number in row 3" in done.stderr


def test_a_database_that_was_merged_from_more_runs_than_files_may_be_open(tmp_path):
    script = (SAMPLES / "rocpd.sql").read_text()
    with closing(sqlite3.connect(tmp_path / "merged.db")) as db:
        runs = "".join(script.replace("_RUN", f"_{run}") for run in range(80))
        db.executescript(f"begin; {runs} commit;")
    subprocess.run(
        [binary(), "export", "merged.db"],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
        timeout=TIMEOUT_S,
        check=True,
    )
    found = timeline.load(tmp_path / "merged.pftrace")
    assert len({work.track.process for _, work in found.flows}) == 80


def convert(runs, folder):
    """One table of each kind for all runs, and a `Guid` in each row."""
    folder.mkdir()
    for table, rows in runs[0].tables.items():
        name = table.replace("hip_api", "regions")
        with (folder / f"out_{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, ["Guid", *rows[0]])
            writer.writeheader()
            for number, run in enumerate(runs):
                writer.writerows({"Guid": f"guid-{number}", **row} for row in run.tables[table])
    return folder


@pytest.mark.parametrize("calls", [True, False], ids=["with calls", "without"])
def test_converted_ranks_with_one_process_id_stay_apart(rocspan, tmp_path, calls):
    runs = [Run(), Run()]
    for rank, run in enumerate(runs):
        run.tables["agent_info"][1]["Product_Name"] = f"Model {rank}"
        run.kernel(1, 1100 + rank, 1200)
        run.copy(2, 1300 + rank, 1400)
        for id in [1, 2] if calls else []:
            run.call(id, 1000 + 10 * id + rank, 1005 + 10 * id)
    found = timeline.load(rocspan.export(convert(runs, tmp_path / "in")))
    work = found.of("kernel", "copy")
    assert len({(it.start % 10, it.track.process) for it in work}) == 2
    assert len({it.track.process for it in work}) == 2
    assert all(f"Model {it.start % 10}" in it.track.path[-2] for it in work)
    assert [work.start % 10 - call.start % 10 for call, work in found.flows] == [0] * 4 * calls


def test_converted_scratch_counts_once_and_has_its_size(rocspan, tmp_path):
    run = Run()
    run.scratch(1000, 1010, queue=1, size=4096)
    del run.tables["scratch_memory_trace"][0]["Allocation_Size"]
    run.allocation(0, 1000, 1010, address=0, size=4096)
    run.allocation(1, 1100, 1110, address=64, size=512)
    run.allocation(2, 1200, 1210, address=64, size=0)
    scratch, _, release = run.tables["memory_allocation_trace"]
    scratch["Operation"], release["Agent_Id"] = "SCRATCH_MEMORY_ALLOCATE", '"'
    found = timeline.load(rocspan.export(convert([run], tmp_path / "in")), arguments=True)
    assert [it.arguments["bytes"] for it in found.of("scratch")] == [4096]
    assert [it.start for it in found.of("memory")] == [1100, 1200]


@pytest.mark.parametrize(
    ("table", "columns", "name"),
    [
        ("hip_event_trace", "Operation Queue_Id Thread_Id Event_Handle Source_Queue_Id", "events"),
        ("graph_launch_trace", "Queue_Id Graph_Exec_Id Kernel_Dispatch_Count", "graph launches"),
        (
            "spm_counter_collection_trace",
            "Dispatch_Id Grid_Size Counter_Name Counter_Value Timestamp",
            "streamed counters",
        ),
    ],
)
def test_a_converted_table_that_is_not_read_is_named(rocspan, tmp_path, table, columns, name):
    run = Run()
    run.kernel(1, 1100, 1200)
    run.tables[table].append(dict.fromkeys(columns.split(), 1))
    said = rocspan("export", convert([run], tmp_path / "in")).stderr
    assert name in said
    assert "read 1 kernel;" in said
