"""What the probe assumes of HIP and HSA agrees with their own headers."""

import re
from pathlib import Path

import pytest

from harness import hip_headers
from harness.places import ORACLES, ROOT
from harness.rig import ROCM

WIRE, PROBE = ROOT / "collector/wire/src", ROOT / "collector/probe/src/sources"
OWN = [Path(ROCM, "include")] if ROCM else []
HIP = [ORACLES / "debian/usr/include", ORACLES / "debian-hip7/usr/include"]
HIP += [folder for folder in OWN if (folder / "hip/hip_runtime_api.h").exists()]
HSA = [ORACLES / "rocm/include", *OWN]

# For each of the probe's files, its constants and what the headers call them.
CONSTANTS = {
    "agents": {
        "DEVICE": "HSA_AGENT_INFO_DEVICE",
        "DEVICE_GPU": "HSA_DEVICE_TYPE_GPU",
        "DRIVER_NODE_ID": "HSA_AMD_AGENT_INFO_DRIVER_NODE_ID",
        "TIMESTAMP_FREQUENCY": "HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY",
    },
    "code": {
        "EXTENSION_LOADER": "HSA_EXTENSION_AMD_LOADER",
        "TYPE_KERNEL": "HSA_SYMBOL_KIND_KERNEL",
        **{
            f"SYMBOL_{name}": f"HSA_EXECUTABLE_SYMBOL_INFO_{name}"
            for name in ("TYPE", "NAME_LENGTH", "NAME", "KERNEL_OBJECT")
        },
        **{
            f"CODE_{name}": f"HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_{name}"
            for name in ("AGENT", "LOAD_BASE", "LOAD_SIZE", "URI_LENGTH", "URI")
        },
    },
    "copies": {
        "HOST_TO_DEVICE": "hsaHostToDevice",
        "DEVICE_TO_HOST": "hsaDeviceToHost",
        "DEVICE_TO_DEVICE": "hsaDeviceToDevice",
    },
    "in_flight": {"QUIET": "HSA_AMD_SIGNAL_AMD_GPU_ONLY"},
    "memory": {
        "POINTER_UNKNOWN": "HSA_EXT_POINTER_TYPE_UNKNOWN",
        "POINTER_LOCKED": "HSA_EXT_POINTER_TYPE_LOCKED",
        "SCRATCH_ALLOCATED": "HSA_AMD_TOOL_EVENT_SCRATCH_ALLOC_END",
        "SCRATCH_EVENTS": "HSA_AMD_TOOL_EVENT_SCRATCH_ASYNC_RECLAIM_END",
    },
    "packet": {
        "TYPE_VENDOR": "HSA_PACKET_TYPE_VENDOR_SPECIFIC",
        "TYPE_INVALID": "HSA_PACKET_TYPE_INVALID",
        "TYPE_DISPATCH": "HSA_PACKET_TYPE_KERNEL_DISPATCH",
    },
    "queues": {
        "QUEUE_INFO_AGENT": "HSA_AMD_QUEUE_INFO_AGENT",
        "FEATURE_KERNEL_DISPATCH": "HSA_QUEUE_FEATURE_KERNEL_DISPATCH",
    },
}

OFFSETS = {
    "HsaApiTable": {"core_": 16, "amd_ext_": 24, "tools_": 48},
    "hsa_queue_t": {"features": 4, "base_address": 8, "doorbell_signal": 16, "size": 24, "id": 32},
    "hsa_kernel_dispatch_packet_t": {
        "workgroup_size_x": 4,
        "grid_size_x": 12,
        "private_segment_size": 24,
        "group_segment_size": 28,
        "kernel_object": 32,
        "completion_signal": 56,
    },
    "hsa_amd_pointer_info_t": {"type": 4, "agentOwner": 40},
    "hsa_amd_event_scratch_alloc_end_t": {"queue": 8, "flags": 16, "size": 32},
    "hsa_ven_amd_loader_1_01_pfn_t": {
        "hsa_ven_amd_loader_query_executable": 16,
        "hsa_ven_amd_loader_executable_iterate_loaded_code_objects": 24,
        "hsa_ven_amd_loader_loaded_code_object_get_info": 32,
    },
    "amd_signal_t": {"kind": 0, "value": 8, "start_ts": 32, "end_ts": 40},
}


def constant(file, name):
    return int(re.search(rf"const {name}: \w+ = (\w+);", file.read_text())[1], 0)


@pytest.mark.parametrize("include", HIP, ids=lambda folder: folder.parts[-3])
def test_hips_functions_and_their_arguments(include):
    release = hip_headers.measure(include)
    assert release.data_bytes == constant(WIRE / "functions.rs", "HIP_DATA_BYTES")
    assert release.args_offset == 16
    lines = [line for file in WIRE.glob("hip_*.txt") for line in file.read_text().splitlines()]
    table = {name: {it.split(":")[1] for it in rest} for name, *rest in map(str.split, lines)}
    assert len(table) == len(lines)
    assert len(release.functions) > 370
    for name, arguments in release.functions.items():
        measured = {f"{argument.kind}@{argument.offset}" for argument in arguments}
        assert table[name] <= measured, name
        if table[name]:
            assert {it for it in measured if it.startswith("text")} <= table[name], name


@pytest.mark.parametrize("include", HSA, ids=lambda folder: folder.parts[-2])
def test_hsas_tables_constants_and_structures(include):
    header = (include / "hsa/hsa_api_trace.h").read_text()
    tables = (
        re.search(rf"struct {t} {{(.*?)}};", header, re.S) for t in ("CoreApiTable", "AmdExtTable")
    )
    theirs = [name for table in tables for name in re.findall(r"(\w+)_fn;", table[1])]
    ours = [line.split()[0] for line in (WIRE / "hsa_functions.txt").read_text().splitlines()]
    assert len(theirs) > 180
    assert ours[: len(theirs)] == theirs[: len(ours)]
    if "hsa_amd_queue_get_info" not in theirs:
        pytest.skip("headers before ROCm 6.2 lack some of the constants")

    facts = [
        f"{theirs} == {constant(PROBE / f'hsa/{file}.rs', ours)}"
        for file, constants in CONSTANTS.items()
        for ours, theirs in constants.items()
    ]
    facts += [
        f"offsetof({s}, {f}) == {n}" for s, fields in OFFSETS.items() for f, n in fields.items()
    ]
    facts += ["AMD_SIGNAL_KIND_DOORBELL < 0", "HSA_API_TABLE_MAJOR_VERSION == 3"]
    facts += [f"HSA_{table}_API_TABLE_MAJOR_VERSION == 2" for table in ("CORE", "AMD_EXT")]
    lines = [
        f"#include <{name}.h>" for name in ("hsa_api_trace", "hsa_ven_amd_loader", "amd_hsa_signal")
    ]
    lines += [*(f"static_assert({fact});" for fact in facts), "int main() {}"]
    hip_headers.compile_and_run("\n".join(lines), include / "hsa", "-DAMD_INTERNAL_BUILD")
