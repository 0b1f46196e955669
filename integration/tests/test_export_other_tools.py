"""The databases of rocprofiler-systems, rpd on ROCm 7 and rocm-trace-lite; graphs in recordings;
and the files that SGLang merges."""

import json

import pytest

from harness import timeline
from harness.pytorch import Profile
from harness.samples import SAMPLES, sample
from harness.synthetic import Run

SYSTEMS = """
    UPDATE rocpd_string_RUN SET string = 'rocm_hip_api' WHERE id = 1;
    UPDATE rocpd_string_RUN SET string = 'rocm_marker_api' WHERE id = 3;
"""


def region(number, category, name, start, end):
    id = 100 + 2 * number
    return f"""
        INSERT INTO rocpd_string_RUN VALUES ({id}, '{category}'), ({id + 1}, '{name}');
        INSERT INTO rocpd_event_RUN VALUES ({id}, {id}, 0, '{{}}');
        INSERT INTO rocpd_region_RUN VALUES ({id}, 70, 70, {id + 1}, {id}, {start}, {end});
    """


def test_the_categories_of_rocprofiler_systems(rocspan, tmp_path):
    kinds = ["host", "user", "python", "kokkos", "mpi"]
    regions = [region(at, it, f"in {it}", 900 + at, 3100 - at) for at, it in enumerate(kinds[:4])]
    regions.append(region(4, "mpi", "MPI_Barrier", 2500, 2600))
    database = sample("rocpd.sql", tmp_path, SYSTEMS + "".join(regions))
    ranges = rocspan.summary(database, "--frames")["ranges"]
    assert {it["name"]: (it["kind"], it["gpu_ns"]) for it in ranges} == {
        "step": ("annotation", 900),
        **{f"in {it}": ("frame" if it == "python" else "annotation", 900) for it in kinds[:4]},
    }
    found = timeline.load(rocspan.export(database))
    assert [it.name for it in found.of("hip", "mpi")] == [
        "hipLaunchKernel",
        "hipMemcpyAsync",
        "MPI_Barrier",
    ]


def test_an_unknown_category_is_named_and_kept_apart(rocspan, tmp_path):
    database = sample("rocpd.sql", tmp_path, region(0, "HIP_TELEPORT", "hipBeam", 2500, 2600))
    assert '"hip_teleport" is not known' in rocspan("export", database, "-o", "a.pftrace").stderr
    found = timeline.load(tmp_path / "a.pftrace")
    assert [it.category for it in found.slices if it.name == "hipBeam"] == ["hip_teleport"]


def test_the_samples_of_a_tick_share_an_event(rocspan, tmp_path):
    then = "DELETE FROM rocpd_pmc_event_RUN; DELETE FROM rocpd_sample_RUN;"
    for cpu in range(5):
        then += f"INSERT INTO rocpd_info_pmc_RUN VALUES ({10 + cpu}, 0, 'frequency {cpu}');"
        for tick in range(3):
            then += f"""
                INSERT INTO rocpd_sample_RUN VALUES (NULL, 2, {1500 + tick}, {50 + tick});
                INSERT INTO rocpd_pmc_event_RUN
                VALUES (NULL, {50 + tick}, NULL, {10 + cpu}, 0, {cpu});"""
    found = timeline.load(rocspan.export(sample("rocpd.sql", tmp_path, then)))
    readings = {it.path[-1]: all for it, all in found.counters.items() if "freq" in it.path[-1]}
    assert readings == {
        f"frequency {cpu}": [(1500 + tick, cpu) for tick in range(3)] for cpu in range(5)
    }
    assert [it.name for it in found.of("roctx")] == ["step"]
    assert not found.of("other")


def graph_database(folder, calls):
    then = """
        ALTER TABLE rocpd_kernel_dispatch_RUN ADD graph_exec_id DEFAULT 0;
        ALTER TABLE rocpd_kernel_dispatch_RUN ADD graph_node_id DEFAULT 0;
        INSERT INTO rocpd_string_RUN VALUES (20, 'hipGraphLaunch');"""
    for id, at in [(20, 4000), (21, 5000)]:
        then += f"""
            INSERT INTO rocpd_event_RUN VALUES ({id}, 1, {id}, '{{}}');
            INSERT INTO rocpd_graph_launch_RUN
            VALUES (NULL, 70, 70, {id}, {at + 1}, {at + 9}, 6, 2);"""
        if calls:
            then += (
                f"INSERT INTO rocpd_region_RUN VALUES (NULL, 70, 70, 20, {id}, {at}, {at + 10});"
            )
        for node in (1, 0):
            start = at + 100 + 100 * node
            then += f"""INSERT INTO rocpd_kernel_dispatch_RUN VALUES (NULL, 70, 70, {id}, {start},
                {start + 50}, 1, 1, 1, 1, {start}, 256, 1, 1, 64, 1, 1, 0, 0, 6, {node});"""
    return sample("rocpd.sql", folder, then)


def graph_json(folder, calls):
    document = json.loads((SAMPLES / "rocprofv3.json").read_text())
    [process] = document["rocprofiler-sdk-tool"]
    kinds, lists = process["strings"]["buffer_records"], process["buffer_records"]
    kinds[1]["operations"].append("hipGraphLaunch")
    kinds.append({"kind": "HIP_EVENT", "operations": ["NONE", "HIP_EVENT_RECORD"]})
    kernel = lists["kernel_dispatch"][0]

    def record(id, start, end, **more):
        times = {"start_timestamp": 5 * 10**12 + start, "end_timestamp": 5 * 10**12 + end}
        return {"kind": 1, "thread_id": 71, "correlation_id": {"internal": id}, **times, **more}

    lists["hip_graph"] = []
    lists["hip_event"] = [record(9, 950, 960, kind=len(kinds) - 1, operation=1, agent_id=902)]
    for id, at in [(20, 4000), (21, 5000)]:
        counts = {"graph_exec_id": {"handle": 6}, "kernel_dispatch_count": 2}
        lists["hip_graph"].append(record(id, at + 1, at + 9, **counts))
        lists["hip_api"] += [record(id, at, at + 10, operation=2)] * calls
        for node in (1, 0):
            start, place = at + 100 + 100 * node, {"graph_exec_id": 6, "graph_node_id": node}
            dispatch = kernel["dispatch_info"] | {"dispatch_id": start}
            timed = record(id, start, start + 50, kind=3, dispatch_info=dispatch, **place)
            lists["kernel_dispatch"].append(kernel | timed)
    (path := folder / "results.json").write_text(json.dumps(document))
    return path


@pytest.mark.parametrize("calls", [True, False], ids=["with calls", "without"])
@pytest.mark.parametrize("make", [graph_database, graph_json])
def test_graphs_and_events_of_later_releases(rocspan, tmp_path, make, calls):
    recording = make(tmp_path, calls)
    found = timeline.load(rocspan.export(recording), arguments=True)
    replayed = [(call, work) for call, work in found.flows if call.name == "hipGraphLaunch"]
    names = ["graph_id", "graph_replay", "graph_node"]
    assert sorted(
        (call.start % 10000, *(work.arguments[it] for it in names)) for call, work in replayed
    ) == [(at + (not calls), 6, at // 5000, node) for at in (4000, 5000) for node in (0, 1)]
    assert [it.name for it in found.of("hip")].count("hipGraphLaunch") == 2
    assert len(found.of("hip_event")) == 1
    [graph] = rocspan.summary(recording)["graphs"]
    assert (graph["graph_id"], graph["nodes"], graph["replays"]) == (6, 2, 2)
    assert "lost" not in rocspan.doubts(recording)


def test_rpd_from_rocm_7_on(rocspan, tmp_path):
    found = timeline.load(rocspan.export(sample("rpd-sdk.sql", tmp_path)), arguments=True)
    [kernel], [copy] = found.of("kernel"), found.of("copy")
    assert (kernel.arguments["grid_x"], copy.arguments["bytes"]) == (512, 4096)
    assert (copy.name, copy.track.path[-2]) == ("Copy device to host", kernel.track.path[-2])
    assert found.of("hip")[0].arguments["args.numBlocks"] == "{z=1, y=1, x=8}"
    assert len(found.flows) == 2


def test_rpd_from_rocm_7_on_without_arguments_or_copies(rocspan, tmp_path):
    then = """delete from rocpd_ustring; delete from rocpd_op where id = 2;
        insert into rocpd_string values (9, 'RocprofDataSource::buffer_callback');
        insert into rocpd_api values (3, 7, 8, 5000, 5100, 9, 7, 0);"""
    found = timeline.load(rocspan.export(sample("rpd-sdk.sql", tmp_path, then)), arguments=True)
    assert found.of("kernel")[0].arguments["grid_x"] == 512


def test_both_parts_of_a_copy_are_on_its_gpu(rocspan, tmp_path):
    then = """insert into rocpd_op values (3, 0, 0, 1900, 2400, 7, 6);
        insert into rocpd_api_ops values (3, 2, 3);"""
    found = timeline.load(rocspan.export(sample("rpd-sdk.sql", tmp_path, then)))
    assert [it.track.path[-2] for it in found.of("kernel", "copy")] == ["GPU (agent 1)"] * 3


def test_a_copy_whose_gpu_cannot_be_told_is_on_none(rocspan, tmp_path):
    then = "insert into rocpd_op values (3, 0, 2, 2000, 2100, 5, 4);"
    found = timeline.load(rocspan.export(sample("rpd-sdk.sql", tmp_path, then)))
    assert "Device 3" in found.of("copy")[0].track.path[-2]


def test_an_operation_of_an_unknown_type_is_named_and_is_no_kernel(rocspan, tmp_path):
    then = """insert into rocpd_string values (9, 'PageMigration');
        insert into rocpd_op values (3, 1, 2, 2000, 2100, 7, 9);"""
    database = sample("rpd-sdk.sql", tmp_path, then)
    assert len(timeline.load(rocspan.export(database)).of("kernel")) == 1
    assert "PageMigration" in rocspan("summary", database, check=False).stdout


def test_rocm_trace_lite(rocspan, tmp_path):
    database = sample("trace-lite.sql", tmp_path)
    found = timeline.load(rocspan.export(database), arguments=True)
    [kernel], [copy] = found.of("kernel"), found.of("copy")
    assert (kernel.track.pid, kernel.arguments["grid_y"], copy.arguments["bytes"]) == (41, 2, 4096)
    [step] = rocspan.summary(database)["ranges"]
    assert (step["name"], step["gpu_ns"]) == ("step", 700)
    merged = sample(
        "trace-lite.sql", tmp_path / "b", "insert into rocpd_metadata values (2, 'pid', 5)"
    )
    assert rocspan.summary(merged)["ranges"][0]["gpu_ns"] is None


@pytest.mark.parametrize(
    "labels",
    [
        ["TP00", "TP01"],
        ["TP00-DP00-EP00", "TP01-DP01-EP01"],
        ["TP00-PP00", "TP01-PP00", "TP00-PP01", "TP01-PP01"],
    ],
    ids=lambda it: it[-1],
)
def test_the_ranks_that_sglang_merged(rocspan, tmp_path, labels):
    events = []
    (tmp_path / "run").mkdir()
    for rank, label in enumerate(labels):
        profile = Profile(rank)
        profile.work(profile.call(10 + rank), 20, 30 + rank)
        trace = json.loads(profile.write(tmp_path / "run" / f"1-TP-{rank}.json").read_text())
        events += [it | {"pid": f"[{label}] {it['pid']}"} for it in trace["traceEvents"]]
    merged = tmp_path / "run" / "merged-1.json"
    merged.write_text(json.dumps(trace | {"traceEvents": events}))
    for given in (merged, merged.parent):
        assert [it["rank"] for it in rocspan.summary(given)["processes"]] == [*range(len(labels))]
        found = timeline.load(rocspan.export(given))
        assert len(found.of("kernel")) == len(labels)
        lengths = sorted((call.start, work.end - work.start) for call, work in found.flows)
        assert [it for _, it in lengths] == [1000 * (10 + rank) for rank in range(len(labels))]


@pytest.mark.parametrize("name", ["101", "out"])
def test_a_parent_and_a_child_under_one_name(rocspan, tmp_path, name):
    """The child's table of kernels lies beside the parent's ranges. A part of it was kept too."""
    parent, child, part = Run(100), Run(101), Run(101)
    parent.range(1, 1000, 9000, "whole run")
    for id in range(1, 5):
        for run in [child, part] if id > 2 else [child]:
            run.call(id, 1000 * id + 100, 1000 * id + 150)
            run.kernel(id, 1000 * id + 200, 1000 * id + 300)
    part.write(tmp_path / "in" / "part")
    for run, table in [(parent, "marker_api_trace"), (child, "kernel_trace")]:
        [file] = run.write(tmp_path / table).glob(f"*{table}.csv")
        file.rename(tmp_path / "in" / f"{name}_{table}.csv")
    kernels = timeline.load(rocspan.export(tmp_path / "in")).of("kernel")
    assert len(kernels) == 4
    assert name == "out" or {it.track.pid for it in kernels} == {101}
