"""Reads the CSV files of one rocprofv3 run."""

import csv
import re
from pathlib import Path

from harness.reference.model import SAMPLE, Event, category_of

Row = dict[str, str]

NAME = re.compile(
    r"(.+)_(agent_info|counter_collection|"
    r"([a-z]+_api|kernel|memory_copy|memory_allocation|scratch_memory)_trace)\.csv"
)


def prefix(file: Path) -> str:
    """What the files of one run have in common."""
    match = NAME.fullmatch(file.name)
    return match[1] if match else ""


def rows(file: Path) -> list[Row]:
    with file.open(newline="", encoding="utf-8") as text:
        return list(csv.DictReader(text))


def _number(row: Row, column: str) -> int | None:
    cell = row.get(column)
    return int(cell.removeprefix("Agent ")) if cell else None


def _event(row: Row, gpus: list[int]) -> Event | None:
    agent = None
    if "Domain" in row:
        category, name = category_of(row["Domain"]), row["Function"]
    elif "Kernel_Name" in row:
        category, name, agent = "kernel", row["Kernel_Name"], _number(row, "Agent_Id")
    elif "Direction" in row:
        category, name = "copy", row["Direction"]
        agent = _number(row, "Source_Agent_Id" if "COPY_DEVICE" in name else "Destination_Agent_Id")
    elif "Operation" in row:
        category = "scratch" if row["Kind"] == "SCRATCH_MEMORY" else "memory"
        name = row["Operation"]
    else:
        return None
    return Event(
        category,
        name,
        start=int(row["Start_Timestamp"]),
        end=int(row["End_Timestamp"]),
        correlation=_number(row, "Correlation_Id"),
        pid=_number(row, "Process_Id"),
        tid=_number(row, "Thread_Id"),
        agent=agent,
        gpu=gpus.index(agent) if agent is not None and agent in gpus else None,
        stream=_number(row, "Stream_Id"),
        queue=_number(row, "Queue_Id"),
    )


def read(files: list[Path]) -> list[Event]:
    every = [row for file in files for row in rows(file)]
    gpus = sorted(int(row["Logical_Node_Id"]) for row in every if row.get("Agent_Type") == "GPU")
    # A counter file repeats a dispatch for each counter, and the kernel file may have it as well.
    unique: dict[object, Event] = {}
    for row in sorted(every, key=lambda row: "Counter_Name" in row):
        if "Start_Timestamp" in row and (event := _event(row, gpus)):
            dispatch = row.get("Dispatch_Id")
            unique.setdefault((event.tid, dispatch) if dispatch else event, event)
    sampled = (int(row["Sample_Timestamp"]) for row in every if "Sample_Timestamp" in row)
    return [*unique.values(), *(Event(SAMPLE, "", time, time) for time in sampled)]
