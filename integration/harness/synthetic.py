"""Writes small recordings in rocprofv3's CSV format."""

import csv
import random
from collections import defaultdict
from pathlib import Path

Row = dict[str, str | int]

DOMAINS = {
    "hip": "HIP_RUNTIME_API_EXT",
    "hsa": "HSA_CORE_API",
    "marker": "MARKER_CORE_RANGE_API",
    "rccl": "RCCL_API",
}


def _agent(gpu: int) -> str:
    """Agent 0 is the CPU."""
    return f"Agent {gpu + 1}"


class Run:
    """One process on a host with two GPUs. A thread ID of `None` is the main thread."""

    def __init__(self, pid: int = 100) -> None:
        self.pid = pid
        self.tables: dict[str, list[Row]] = defaultdict(list)
        for node, kind in enumerate(["CPU", "GPU", "GPU"]):
            ids: Row = {"Node_Id": node, "Logical_Node_Id": node, "Agent_Type": kind}
            name = "gfx942" if kind == "GPU" else "AMD EPYC"
            names: Row = {"Name": name, "Vendor_Name": "AMD", "Product_Name": f"Test {kind}"}
            self.tables["agent_info"].append({**ids, **names, "Model_Name": name})

    def _add(self, table: str, start: int, end: int, **cells: str | int) -> None:
        row = {**cells, "Start_Timestamp": start, "End_Timestamp": end}
        self.tables[f"{table}_trace"].append(row)

    def call(
        self,
        id: int,
        start: int,
        end: int,
        name: str = "hipLaunchKernel",
        tid: int | None = None,
        api: str = "hip",
    ) -> None:
        self._add(
            f"{api}_api",
            start,
            end,
            Domain=DOMAINS[api],
            Function=name,
            Process_Id=self.pid,
            Thread_Id=tid or self.pid,
            Correlation_Id=id,
        )

    def range(self, id: int, start: int, end: int, name: str, tid: int | None = None) -> None:
        self.call(id, start, end, name, tid, api="marker")

    def kernel(
        self,
        id: int,
        start: int,
        end: int,
        name: str = "scale",
        tid: int | None = None,
        gpu: int = 0,
        stream: int = 1,
    ) -> None:
        self._add(
            "kernel",
            start,
            end,
            Kind="KERNEL_DISPATCH",
            Agent_Id=_agent(gpu),
            Queue_Id=1,
            Stream_Id=stream,
            Thread_Id=tid or self.pid,
            Dispatch_Id=len(self.tables["kernel_trace"]) + 1,
            Kernel_Id=1,
            Kernel_Name=name,
            Correlation_Id=id,
            LDS_Block_Size=0,
            Scratch_Size=0,
            VGPR_Count=4,
            Accum_VGPR_Count=0,
            SGPR_Count=16,
            Workgroup_Size_X=64,
            Workgroup_Size_Y=2,
            Workgroup_Size_Z=1,
            Grid_Size_X=1024,
            Grid_Size_Y=8,
            Grid_Size_Z=3,
        )

    def copy(self, id: int, start: int, end: int, gpu: int = 0, stream: int = 1) -> None:
        self._add(
            "memory_copy",
            start,
            end,
            Kind="MEMORY_COPY",
            Direction="MEMORY_COPY_HOST_TO_DEVICE",
            Stream_Id=stream,
            Source_Agent_Id="Agent 0",
            Destination_Agent_Id=_agent(gpu),
            Correlation_Id=id,
        )

    def allocation(
        self, id: int, start: int, end: int, address: int, size: int, gpu: int = 0
    ) -> None:
        """A size of 0 frees the address, and then the file names no agent."""
        self._add(
            "memory_allocation",
            start,
            end,
            Kind="MEMORY_ALLOCATION",
            Operation="MEMORY_ALLOCATION_ALLOCATE" if size else "MEMORY_ALLOCATION_FREE",
            Agent_Id=_agent(gpu) if size else "",
            Allocation_Size=size,
            Address=f"{address:#018x}",
            Correlation_Id=id,
        )

    def scratch(self, start: int, end: int, queue: int, size: int, gpu: int = 0) -> None:
        """A size of 0 frees the queue's scratch memory."""
        self._add(
            "scratch_memory",
            start,
            end,
            Kind="SCRATCH_MEMORY",
            Operation="SCRATCH_MEMORY_ALLOC" if size else "SCRATCH_MEMORY_FREE",
            Agent_Id=_agent(gpu),
            Queue_Id=queue,
            Thread_Id=self.pid,
            Alloc_Flags=0,
            Allocation_Size=size,
        )

    def sample(self, dispatch: int, time: int, instruction: str, stall: str | None = None) -> None:
        """A stochastic sample. With no reason to stall, the wave issued its instruction."""
        prefix = "ROCPROFILER_PC_SAMPLING_INSTRUCTION"
        row: Row = {
            "Sample_Timestamp": time,
            "Exec_Mask": 2**64 - 1,
            "Dispatch_Id": dispatch,
            "Instruction": instruction,
            "Instruction_Comment": f"kernel.hip:{len(instruction)}",
            "Correlation_Id": dispatch,
            "Wave_Issued_Instruction": int(stall is None),
            "Instruction_Type": f"{prefix}_TYPE_VALU",
            "Stall_Reason": f"{prefix}_NOT_ISSUED_REASON_{stall or 'NONE'}",
            "Wave_Count": 4,
        }
        self.tables["pc_sampling_stochastic"].append(row)

    def counter(self, dispatch: int, name: str, value: int, timed: bool = True) -> None:
        """A hardware counter of a kernel that was added before."""
        kernel = self.tables["kernel_trace"][dispatch - 1]
        kept = ("_Id", "_Name", "_Count", *(["_Timestamp"] if timed else []))
        row = {column: cell for column, cell in kernel.items() if column.endswith(kept)}
        row |= {"Process_Id": self.pid, "Grid_Size": 1024 * 8 * 3, "Workgroup_Size": 128}
        self.tables["counter_collection"].append(
            {**row, "Counter_Name": name, "Counter_Value": value}
        )

    def write(self, folder: Path, shuffle: random.Random | None = None) -> Path:
        """Writes the files, as `PID_kernel_trace.csv` and so on, and returns `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        for table, rows in self.tables.items():
            with (folder / f"{self.pid}_{table}.csv").open(
                "w", newline="", encoding="utf-8"
            ) as file:
                writer = csv.DictWriter(
                    file, list(rows[0]), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
                )
                writer.writeheader()
                writer.writerows(shuffle.sample(rows, len(rows)) if shuffle else rows)
        return folder
