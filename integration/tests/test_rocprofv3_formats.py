"""`--output-format csv json` writes what rocprofv3 would have."""

import json
import os
import shutil
import socket

import pytest

from harness import timeline
from harness.exactness import assert_exact
from harness.places import EXAMPLE
from harness.reference.rocprofv3_csv import rows
from harness.reference.rocprofv3_results import load, spelled_out
from harness.synthetic import Run

SAME_RUN = pytest.mark.parametrize("run", ["runtime", "sys"])


def write(rocspan, *inputs, formats=("csv",), name="out", check=True):
    done = rocspan("export", *inputs, "-d", "out", "-o", name, "-f", *formats, check=check)
    return rocspan.folder / "out", done


def lines(file):
    """rocprofv3 writes its rows in no particular order."""
    header, *rest = file.read_text().splitlines()
    return [header, *sorted(rest)]


def assert_same_tables(ours, theirs):
    names = sorted(file.name for file in theirs.glob("*.csv"))
    assert names and sorted(file.name for file in ours.glob("*.csv")) == names
    for name in names:
        assert lines(ours / name) == lines(theirs / name), name


def one_kernel(folder, pid=100, name="scale"):
    run = Run(pid)
    run.call(1, 1000 + pid, 2000)
    run.kernel(1, 3000 + pid, 4000, name)
    return run.write(folder)


def test_the_example_comes_back_byte_for_byte(rocspan):
    out, _ = write(rocspan, EXAMPLE, name="runtime")
    assert_same_tables(out, EXAMPLE)
    assert {file.stat().st_mode & 0o777 for file in out.iterdir()} == {0o600}


@SAME_RUN
def test_a_database_gives_the_rows_of_rocprofv3s_own_csv(rocspan, corpus, run):
    folder = corpus / f"same-run/{run}-trace"
    out, _ = write(rocspan, folder / f"{run}_results.db", name=run)
    assert_same_tables(out, folder)


@pytest.mark.parametrize(
    ("case", "table"),
    [
        ("docs-samples-2025-08/pc_sampling_host_trap_debug.csv", "pc_sampling_host_trap"),
        ("docs-samples-2025-08/pc_sampling_stochastic_debug.csv", "pc_sampling_stochastic"),
        ("docs-samples-2025-08/counter_collection.csv", "counter_collection"),
        ("docs-samples-2025-08/rccl_trace.csv", "rccl_api_trace"),
        ("r9700-counters-kernels/*counter_collection.csv", "counter_collection"),
        ("r9700-markers-kernels/*kernel_trace.csv", "kernel_trace"),
    ],
)
def test_tables_from_real_gpus_come_back_byte_for_byte(rocspan, corpus, case, table):
    (original,) = (corpus / "rocprofv3-csv").glob(case)
    out, _ = write(rocspan, original)
    assert lines(out / f"out_{table}.csv") == lines(original)


@SAME_RUN
def test_a_database_gives_the_records_of_rocprofv3s_own_json(rocspan, corpus, run):
    folder = corpus / f"same-run/{run}-trace"
    out, _ = write(rocspan, folder / f"{run}_results.db", formats=["json"])
    ours, theirs = load(out / "out_results.json"), load(folder / f"{run}_results.json")
    assert "CANARY" not in (out / "out_results.json").read_text()
    assert list(ours) == list(theirs)
    for part in ("strings", "buffer_records", "callback_records"):
        assert ours[part].keys() == theirs[part].keys()
    assert theirs["metadata"].keys() < ours["metadata"].keys()
    assert ours["kernel_symbols"][-1].keys() == theirs["kernel_symbols"][-1].keys()

    def known(record, array):
        """Without what the record model does not hold."""
        if array in ("hip_api", "memory_allocation"):
            record |= {"stream_id": None, "retval": None}
        if array == "memory_allocation":
            del record["correlation_id"]["ancestor"]
        return record | {"args": [(it["name"], it["value"]) for it in record.get("args", [])]}

    for array in theirs["buffer_records"]:
        found, wanted = (
            [known(it, array) for it in spelled_out(process, array)] for process in (ours, theirs)
        )
        assert found == wanted, array
    lists = ("mem_banks", "caches", "io_links")
    for found, wanted in zip(ours["agents"], theirs["agents"], strict=True):
        assert found.keys() == wanted.keys()
        differing = {key for key in wanted if found[key] != wanted[key]}
        assert all(key.startswith(("id", "runtime_visibility", *lists)) for key in differing)


def test_json_holds_counters_and_samples(rocspan, corpus):
    folder = corpus / "rocprofv3-csv/docs-samples-2025-08"
    out, _ = write(rocspan, folder / "counter_collection.csv", formats=["json"])
    process = load(out / "out_results.json")
    names = {counter["id"]["handle"]: counter["name"] for counter in process["counters"]}
    found = [
        (
            it["dispatch_data"]["start_timestamp"],
            names[value["counter_id"]["handle"]],
            value["value"],
        )
        for it in process["callback_records"]["counter_collection"]
        for value in it["records"]
    ]
    assert sorted(found) == sorted(
        (int(row["Start_Timestamp"]), row["Counter_Name"], float(row["Counter_Value"]))
        for row in rows(folder / "counter_collection.csv")
    )

    write(rocspan, folder / "pc_sampling_stochastic_debug.csv", formats=["json"])
    process = load(out / "out_results.json")
    texts = process["strings"]["pc_sample_instructions"]
    found = [
        (texts[it["inst_index"]], it["record"]["snapshot"]["stall_reason"])
        for it in process["buffer_records"]["pc_sample_stochastic"]
    ]
    wanted = rows(folder / "pc_sampling_stochastic_debug.csv")
    assert sorted(found) == sorted((row["Instruction"], row["Stall_Reason"]) for row in wanted)


def test_every_field_of_a_stochastic_sample_is_kept_through_a_perfetto_file(rocspan, tmp_path):
    run = Run()
    run.kernel(1, 1000, 2000)
    run.sample(1, 1500, "v_add_f32 v0, v1, v2", "WAITCNT")
    out, _ = write(rocspan, run.write(tmp_path / "in"), formats=["json"])
    process = load(out / "out_results.json")
    [record] = [it["record"] for it in process["buffer_records"]["pc_sample_stochastic"]]
    pipes = [
        "valu",
        "matrix",
        "lds",
        "lds_direct",
        "scalar",
        "vmem_tex",
        "flat",
        "exp",
        "misc",
        "brmsg",
    ]
    bits = [f"arb_state_{state}_{pipe}" for state in ("issue", "stall") for pipe in pipes]
    record["snapshot"] |= {name: n % 3 % 2 for n, name in enumerate(bits)} | {"dual_issue_valu": 1}
    record |= {"wrkgrp_id": {"x": 4000, "y": 0, "z": 2}, "wave_in_grp": 31}
    record["hw_id"] = {
        **{"chiplet": 63, "wave_id": 127, "simd_id": 2, "pipe_id": 9, "cu_or_wgp_id": 15},
        **{"shader_array_id": 1, "shader_engine_id": 17, "workgroup_id ": 100, "vm_id": 33},
        **{"queue_id": 8, "microengine_id": 3},
    }
    (tmp_path / "full.json").write_text(json.dumps({"rocprofiler-sdk-tool": [process]}))

    trace = rocspan.export(tmp_path / "full.json")
    [sample] = timeline.load(trace, arguments=True).of("sample")
    assert [sample.arguments[it] for it in ("snapshot.dual_issue_valu", "hw_id.wave_id")] == [
        1,
        127,
    ]
    write(rocspan, trace, formats=["json"], name="again")
    again = load(out / "again_results.json")["buffer_records"]["pc_sample_stochastic"]
    assert [it["record"] for it in again] == [record]


def test_a_formula_stays_text_and_is_read_back_as_it_was(rocspan, tmp_path):
    names = ["=1+1", "+x", "-2", "@SUM(A1)", " =A1", 'say "a,b"\nnow', "'tis"]
    run = Run()
    for index, name in enumerate(names, 1):
        run.range(index, 100 * index, 100 * index + 50, name)
    run.range(1, 5000, 6000, "an ID that is taken")
    run.kernel(0, 7000, 8000, "=cmd|' /C calc'!A0")
    original = run.write(tmp_path / "in")
    out, _ = write(rocspan, original, formats=["csv", "json"])

    cells = [row["Function"] for row in rows(out / "out_marker_api_trace.csv")]
    assert cells[:7] == [*(f"'{name}" for name in names[:5]), *names[5:]]
    assert rows(out / "out_kernel_trace.csv")[0]["Kernel_Name"].startswith("'=")
    markers = spelled_out(load(out / "out_results.json"), "marker_api")
    assert [it["message"] for it in markers] == [*names, "an ID that is taken"]
    assert_exact(rocspan.export(*out.glob("*.csv")), original)


def test_both_formats_are_read_back_as_one_run(rocspan):
    out, _ = write(rocspan, EXAMPLE, formats=["csv", "json"])
    assert_exact(rocspan.export(out / "out_results.json"), EXAMPLE)
    assert_exact(rocspan.export(out), EXAMPLE)


def test_each_process_has_its_own_files(rocspan, tmp_path):
    for pid in (100, 200):
        one_kernel(tmp_path / "in", pid)
    rocspan("export", "in", "--output-format", "CSV,json", "pftrace")
    host = tmp_path / socket.gethostname()
    for pid in (100, 200):
        assert load(host / f"{pid}_results.json")["metadata"]["pid"] == pid
        assert rows(host / f"{pid}_kernel_trace.csv")[0]["Thread_Id"] == str(pid)
        trace = rocspan.export(host / f"{pid}_results.pftrace")
        assert_exact(trace, *(tmp_path / "in").glob(f"{pid}_*"))

    out, done = write(rocspan, "in", formats=["csv", "pftrace"])
    assert "2 processes were given one name" in done.stderr
    assert rows(out / "out_hip_api_trace.csv")[0]["Process_Id"] == "100"
    assert rows(out / "out_200_hip_api_trace.csv")[0]["Process_Id"] == "200"
    assert_exact(rocspan.export(out / "out_results.pftrace"), tmp_path / "in")


def test_placeholders_in_a_file_name(rocspan, tmp_path):
    for pid in range(100, 140):
        one_kernel(tmp_path / "app", pid)
    name = "%env{WHERE}%/%tag%-%job%-%p.pftrace"
    rocspan("export", "app", "-o", name, env={"WHERE": "a/b", "SLURM_JOB_ID": "77"})
    assert sorted(os.listdir(tmp_path / "a_b")) == [f"app-77-{n}.pftrace" for n in range(100, 140)]
    assert_exact(tmp_path / "a_b/app-77-100.pftrace", *(tmp_path / "app").glob("100_*"))


def test_an_input_is_never_replaced(rocspan, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "out")
    out, done = write(rocspan, "out", formats=["csv", "json"], name="runtime", check=False)
    assert done.returncode == 1 and "is also an input" in done.stderr
    assert {file.name: file.read_bytes() for file in out.iterdir()} == {
        file.name: file.read_bytes() for file in EXAMPLE.iterdir()
    }


def test_a_failed_export_replaces_nothing(rocspan, tmp_path):
    out, _ = write(rocspan, one_kernel(tmp_path / "first", name="first"))
    (out / "out_scratch_memory_trace.csv").mkdir()
    before = sorted(os.listdir(out))
    assert write(rocspan, EXAMPLE, check=False)[1].returncode == 1
    assert sorted(os.listdir(out)) == before
    assert [row["Kernel_Name"] for row in rows(out / "out_kernel_trace.csv")] == ["first"]


def test_a_table_of_an_earlier_run_is_pointed_out(rocspan, tmp_path):
    write(rocspan, EXAMPLE)
    _, done = write(rocspan, one_kernel(tmp_path / "in"))
    assert "out_marker_api_trace.csv is left from an earlier run" in done.stderr


@pytest.mark.parametrize(
    ("level", "said"),
    {"fatal": 0, "error": 0, "WARNING": 1, "info": 2, "trace": 3, "env": 3, "config": 3}.items(),
)
def test_log_levels(rocspan, tmp_path, level, said):
    for pid in (100, 200):
        one_kernel(tmp_path / "in", pid)
    args = ["-f", "csv", "-o", "out", "--log-level", level]
    done = rocspan("export", "in", *args, env={"OTEL_EXPORTER_OTLP_HEADERS": "key=CANARY"})
    assert len(done.stderr.splitlines()) == said and "CANARY" not in done.stderr
    assert "error: absent" in rocspan("export", "absent", *args, check=False).stderr


@pytest.mark.parametrize("formats", [["pftrace"], ["csv", "json", "pftrace"]])
def test_the_default_name_replaces_no_other_recording(rocspan, tmp_path, formats):
    for name in ("first", "second"):
        rocspan("export", one_kernel(tmp_path / name, name=name), "-d", "out", "-f", *formats)
    out = tmp_path / "out" / socket.gethostname()
    assert {file.name.split("_")[0] for file in out.iterdir()} == {"100", "100-2"}
    for prefix, name in [("100", "first"), ("100-2", "second")]:
        assert_exact(rocspan.export(out / f"{prefix}_results.pftrace"), tmp_path / name)
        if "csv" in formats:
            assert rows(out / f"{prefix}_kernel_trace.csv")[0]["Kernel_Name"] == name
