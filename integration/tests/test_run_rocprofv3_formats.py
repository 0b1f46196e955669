"""`rocspan run` writes rocprofv3's files, and they outlive a kill."""

import json
import os
import signal

from harness.command import binary
from harness.live import hear
from harness.reference.rocprofv3_csv import rows
from harness.reference.rocprofv3_results import load, spelled_out
from harness.rig import need_null_gpu
from harness.waiting import wait_until


def command(live, options, program):
    return [str(it) for it in (binary(), "run", *options.split(), "--", *live.program(program))]


def run(live, options, program, gpus=1):
    with live.started(command(live, options, program), gpus) as process:
        done = live.finish(process)
    assert done.status == 0, done.stderr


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
