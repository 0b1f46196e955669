"""Looks up the numbers in rocprofv3's JSON as its users' scripts do."""

import json
from pathlib import Path
from typing import Any


def load(file: Path) -> Any:
    """The file's one process."""
    (process,) = json.loads(file.read_text())["rocprofiler-sdk-tool"]
    return process


def spelled_out(process: Any, array: str) -> list[dict[str, Any]]:
    """The records of one array, with names and node IDs for the numbers that vary between files."""
    strings = process["strings"]
    nodes = {agent["id"]["handle"]: agent["logical_node_id"] for agent in process["agents"]}
    messages = {entry["key"]: entry["value"] for entry in strings["marker_api"]}

    def spell(key: str, value: Any) -> Any:
        if key.endswith("agent_id"):
            return nodes[value["handle"]] if value["handle"] else None
        if key == "kernel_id":
            return value, process["kernel_symbols"][value]["formatted_kernel_name"]
        if isinstance(value, dict):
            return {inner: spell(inner, item) for inner, item in value.items()}
        return value

    records = []
    for record in process["buffer_records"][array]:
        kind = strings["buffer_records"][record["kind"]]
        names = {"kind": kind["kind"], "operation": kind["operations"][record["operation"]]}
        if array == "marker_api":
            names["message"] = messages[record["correlation_id"]["internal"]]
        records.append({**spell("", record), **names})
    return sorted(records, key=lambda it: (it["start_timestamp"], it["correlation_id"]["internal"]))
