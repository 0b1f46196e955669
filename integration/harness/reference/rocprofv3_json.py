"""Reads one process of rocprofv3's JSON."""

from collections.abc import Iterator
from typing import Any

from harness.reference.model import RANGE, SAMPLE, Event, category_of

GPU = 2


def read(process: dict[str, Any]) -> Iterator[Event]:
    strings = process["strings"]
    messages = {entry["key"]: entry["value"] for entry in strings["marker_api"]}
    renamed = {entry["key"]: entry["value"] for entry in strings["correlation_id"]["external"]}
    kernels = {row["kernel_id"]: row["formatted_kernel_name"] for row in process["kernel_symbols"]}
    gpus = [agent["id"] for agent in process["agents"] if agent["type"] == GPU]
    for table, records in process["buffer_records"].items():
        for record in records:
            if table.startswith("pc_sample"):
                yield Event(SAMPLE, "", *[record["record"]["timestamp"]] * 2)
                continue
            kind = strings["buffer_records"][record["kind"]]
            ids = record["correlation_id"]
            event = Event(
                category_of(kind["kind"]),
                kind["operations"][record["operation"]],
                record["start_timestamp"],
                record["end_timestamp"],
                ids["internal"],
                process["metadata"]["pid"],
                record["thread_id"],
            )
            if table == "kernel_dispatch":
                info = record["dispatch_info"]
                yield event._replace(
                    name=renamed.get(ids["external"]) or kernels[info["kernel_id"]],
                    gpu=gpus.index(info["agent_id"]),
                    stream=record["stream_id"]["handle"],
                )
            elif table == "memory_copy":
                gpu = next(end for end in ("src", "dst") if record[f"{end}_agent_id"] in gpus)
                yield event._replace(
                    category="copy",
                    gpu=gpus.index(record[f"{gpu}_agent_id"]),
                    stream=record["stream_id"]["handle"],
                )
            elif event.category == RANGE:
                yield event._replace(name=messages[ids["internal"]])
            else:
                yield event
