"""`rocspan run` writes rocprofv3's files, and they outlive a kill."""

import json
import os
import signal

import pytest

from harness.command import binary
from harness.live import ask, hear
from harness.reference.rocprofv3_csv import rows
from harness.reference.rocprofv3_results import load, spelled_out
from harness.rig import need_null_gpu, one_runtime
from harness.waiting import wait_until


def command(live, options, program):
    return [str(it) for it in (binary(), "run", *options.split(), "--", *live.program(program))]


def run(live, options, program, gpus=1, stdin=""):
    with live.started(command(live, options, program), gpus) as process:
        done = live.finish(process, stdin)
    assert done.status == 0, done.stderr
    return done


def as_launched(table):
    return sorted(rows(table), key=lambda row: int(row["Dispatch_Id"]))


def test_scratch(live):
    need_null_gpu("a known limit above which scratch is given back")
    run(live, "--scratch-memory-trace -d out -o out --output-format csv json", "scratch", gpus=2)
    out = live.folder / "out"
    names = ["out_agent_info.csv", "out_results.json", "out_scratch_memory_trace.csv"]
    assert sorted(os.listdir(out)) == names
    assert {file.stat().st_mode & 0o777 for file in out.iterdir()} == {0o600}

    table, process = rows(out / names[2]), load(out / names[1])
    records = spelled_out(process, "scratch_memory")
    assert len(records) == len(table)
    assert {(row["Operation"], int(row["Allocation_Size"]) > 0) for row in table} == {
        ("SCRATCH_MEMORY_ALLOC", True),
        ("SCRATCH_MEMORY_FREE", False),
    }
    for row, record in zip(
        sorted(table, key=lambda it: int(it["Start_Timestamp"])), records, strict=True
    ):
        assert row["Operation"] == record["operation"]
        assert int(row["Allocation_Size"]) == record["allocation_size"]
        assert int(row["Queue_Id"]) == record["queue_id"]["handle"] > 0
        assert int(row["Thread_Id"]) == record["thread_id"] > 0
        assert 0 < record["start_timestamp"] < record["end_timestamp"]
    gpus = {agent["logical_node_id"] for agent in process["agents"] if agent["type"] == 2}
    assert len(gpus) == 2 and {record["agent_id"] for record in records} == gpus
    assert {row["Agent_Id"] for row in table} == {f"Agent {gpu}" for gpu in gpus}
    assert process["metadata"]["rocspan"]["account"]["records_lost"] == 0


def test_rows_have_what_scripts_rely_on(live):
    run(live, "--sys-trace -d %tag%-%args% -o %pid% -f csv", "streams 2 2")
    (kernels,) = (live.folder / "streams-2_2").glob("*_kernel_trace.csv")
    pid = kernels.name.split("_")[0]

    def table(name):
        return rows(kernels.with_name(f"{pid}_{name}.csv"))

    launches = {row["Correlation_Id"]: row for row in table("hip_api_trace")}
    ours = [row for row in table("kernel_trace") if "simple_kernel" in row["Kernel_Name"]]
    assert ours
    for row in ours:
        assert min(int(row[f"{of}_Id"]) for of in ("Queue", "Kernel", "Stream", "Dispatch")) > 0
        assert launches[row["Correlation_Id"]]["Thread_Id"] == row["Thread_Id"]
    assert {(row["Direction"], row["Source_Agent_Id"]) for row in table("memory_copy_trace")} == {
        ("MEMORY_COPY_HOST_TO_DEVICE", "Agent 0"),
        ("MEMORY_COPY_DEVICE_TO_HOST", "Agent 1"),
    }
    assert {(row["Domain"], row["Process_Id"]) for row in table("hsa_api_trace")} == {
        ("HSA_CORE_API", pid),
        ("HSA_AMD_EXT_API", pid),
    }
    counts = ("Cpu_Cores_Count", "Simd_Count", "Max_Waves_Per_Simd")
    assert {
        (row["Agent_Type"], *(row[it] != "0" for it in counts)) for row in table("agent_info")
    } == {
        ("CPU", True, False, False),
        ("GPU", False, True, True),
    }
    assert table("agent_info")[-1]["Vendor_Id"] == str(0x1002), "only the driver says this"


def test_the_files_outlive_a_kill_of_rocspan(live):
    need_null_gpu("a kernel that never ends")
    table, document = live.folder / "out_kernel_trace.csv", live.folder / "out_results.json"

    def kernels_in_json():
        (process,) = json.loads(document.read_text())["rocprofiler-sdk-tool"]
        return len(process["buffer_records"]["kernel_dispatch"])

    with live.started(command(live, "-o out -f csv json", "hung")) as process:
        assert hear(process) == "waiting"
        wait_until("the kernels are in JSON", lambda: document.exists() and kernels_in_json() == 3)
        process.send_signal(signal.SIGKILL)
        process.wait()
    assert len(rows(table)) == kernels_in_json() == 3
    assert load(document)["metadata"]["rocspan"]["complete"] is False


@one_runtime
def test_calls_ranges_marks_and_allocations_share_one_series_of_ids(live):
    script = "push:step mark:first malloc timed:1:1 mark:second wait pop\n"
    run(live, "--hip-runtime-trace --marker-trace -o all -f csv", "scripted", stdin=script)
    both = [
        *rows(live.folder / "all_hip_api_trace.csv"),
        *rows(live.folder / "all_marker_api_trace.csv"),
    ]
    both.sort(key=lambda row: int(row["Start_Timestamp"]))
    assert [int(row["Correlation_Id"]) for row in both] == list(range(1, len(both) + 1))

    for kind in ("memory_allocation", "kernel"):
        run(live, f"--{kind.replace('_', '-')}-trace -o alone -f csv", "scripted", stdin=script)
        ids = [int(row["Correlation_Id"]) for row in rows(live.folder / f"alone_{kind}_trace.csv")]
        assert 0 not in ids and len(set(ids)) == len(ids) > 0


@one_runtime
@pytest.mark.parametrize("calls", ["", "--hip-trace"])
def test_a_kernel_is_renamed_after_its_range_or_the_last_mark_there(live, calls):
    words = ["", "mark:a", "push:outer", "push:inner", "mark:b", "pop", "pop"]
    script = " timed:1:1:5000000 ".join([*words, "mark:late wait\n"])
    run(
        live, f"--kernel-trace {calls} --kernel-rename -o out -f csv json", "scripted", stdin=script
    )
    names = ["timed_kernel", "a", "outer", "inner", "b", "outer", "a"]
    assert [
        row["Kernel_Name"] for row in as_launched(live.folder / "out_kernel_trace.csv")
    ] == names
    process = load(live.folder / "out_results.json")
    texts = {it["key"]: it["value"] for it in process["strings"]["correlation_id"]["external"]}
    kernels = spelled_out(process, "kernel_dispatch")
    assert [texts.get(it["correlation_id"]["external"], "timed_kernel") for it in kernels] == names
    assert {it["dispatch_info"]["kernel_id"][1] for it in kernels} == {"timed_kernel"}


def test_a_fill_is_the_kernel_that_does_it(live, rocspan):
    def fills(name):
        kernels = rows(live.folder / f"{name}_kernel_trace.csv")
        assert len({row["Dispatch_Id"] for row in kernels}) == len(kernels)
        return [row for row in kernels if row["Kernel_Name"].startswith("__amd_rocclr_fill")]

    run(live, "--kernel-trace -o kernels -f csv", "mixed")
    assert not (live.folder / "kernels_memory_copy_trace.csv").exists()
    rocspan("export", live("mixed").trace, "-o", "again", "-f", "csv")
    copies = rows(live.folder / "again_memory_copy_trace.csv")
    assert copies and "MEMORY_COPY_NONE" not in {row["Direction"] for row in copies}
    rocspan("export", live.trace, "--memory-copy-trace", "-o", "copies", "-f", "csv")
    assert not (live.folder / "copies_kernel_trace.csv").exists()
    for [fill] in map(fills, ["kernels", "again"]):
        start = int(fill["Start_Timestamp"])
        ran = min(live.rig.device().dispatches, key=lambda it: abs(it.start - start))
        assert abs(ran.start - start) <= 100 and ran.grid[0] == int(fill["Grid_Size_X"])


@one_runtime
def test_each_part_of_a_large_copy_has_its_row(live, rocspan):
    # HIP then stages the 8 MB, in pieces of 1 MB.
    env = {"GPU_PINNED_MIN_XFER_SIZE": "64", "GPU_STAGING_BUFFER_SIZE": "1"}
    live("scripted", "-s", "-d", "o", "-o", "out", "-f", "json", env=env, stdin="copy\n")
    process = load(live.folder / "o/out_results.json")
    copies = spelled_out(process, "memory_copy")
    engine = [it for it in spelled_out(process, "hsa_api") if "async_copy" in it["operation"]]
    assert len(copies) == len([it for it in engine if "profiling" not in it["operation"]]) > 1
    assert {it["operation"] for it in copies} == {"MEMORY_COPY_HOST_TO_DEVICE"}
    assert sum(it["bytes"] for it in copies) == 8 << 20
    assert len({it["correlation_id"]["internal"] for it in copies}) == 1
    assert not rocspan.doubts("o")


@one_runtime
def test_host_functions_lead_to_their_kernels_and_code(live):
    run(live, "-o out -f json", "scripted", stdin="timed:2:1 simple:1:1 wait\n")
    process = load(live.folder / "out_results.json")
    launches = [
        it for it in spelled_out(process, "hip_api") if it["operation"] == "hipLaunchKernel"
    ]
    addresses = [int(it["args"][0]["value"], 16) for it in launches]
    functions = process["host_functions"][1:]
    assert [
        (it["host_function_id"], it["device_function"], it["host_function"]["handle"])
        for it in functions
    ] == [
        (1, "timed_kernel", addresses[0]),
        (2, "simple_kernel", addresses[2]),
    ]
    for it in functions:
        symbol = process["kernel_symbols"][it["kernel_id"]]
        assert symbol["formatted_kernel_name"] == it["formatted_host_function_name"]
        assert symbol["code_object_id"] == it["code_object_id"]
        assert "/scripted#offset=" in process["code_objects"][it["code_object_id"]]["uri"]


@pytest.mark.parametrize("death", [signal.SIGINT, signal.SIGKILL], ids=["INT", "KILL"])
def test_kernels_in_flight_at_the_programs_death_have_rows_without_times(live, rocspan, death):
    need_null_gpu("a kernel that never ends")
    options = "--stats --kernel-rename -d o -o out -f csv json"
    with live.started(command(live, options, "scripted")) as process:
        ask(process, "timed:2:1 wait mark:outside push:inside hang simple:1:7")
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
            os.kill(int(children.read().split()[0]), death)
        assert process.wait() == -death
    table = as_launched(live.folder / "o/out_kernel_trace.csv")
    found = [
        (row["Kernel_Name"], int(row["Grid_Size_X"]), row["End_Timestamp"] != "0") for row in table
    ]
    assert found == [
        *[("timed_kernel", 64, True)] * 2,
        ("timed_kernel", 64, False),
        ("simple_kernel", 7 * 64, False),
    ]
    assert len(load(live.folder / "o/out_results.json")["buffer_records"]["kernel_dispatch"]) == 4
    assert [row["Calls"] for row in rows(live.folder / "o/out_kernel_stats.csv")] == ["2"]
    assert rocspan.doubts("o")


@one_runtime
def test_the_summary_follows_the_programs_output_and_arguments_are_kept_only_on_request(live):
    done = run(
        live,
        "-S --summary-output-file stdout -o out -f json",
        "scripted CANARY",
        stdin="timed:1:1 wait\n",
    )
    own, summary = done.stdout.split("\nROCPROFV3 SUMMARY:\n")
    assert own.strip().isdigit() and "| timed_kernel " in summary
    assert "CANARY" not in (live.folder / "out_results.json").read_text()
    run(live, "--record-arguments -o asked -f json", "scripted CANARY")
    assert load(live.folder / "asked_results.json")["metadata"]["command"][1:] == ["CANARY"]
