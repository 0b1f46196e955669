"""What a recording holds, read with Python's own library alone.

The tests take their expected values from here, so it shares no code with the product's readers,
and it stays plain: it holds everything in memory and takes its input to be well formed.
"""

from collections import defaultdict
from pathlib import Path

from harness.reference import (
    json_file,
    kineto,
    rocpd,
    rocprofv3_csv,
    rocprofv3_json,
    roctracer,
    rpd,
)
from harness.reference.model import Event, Flow, Recording

__all__ = ["Event", "Flow", "Recording", "read"]


def read(*inputs: Path) -> Recording:
    """Reads files and folders. Of one run's formats the database counts, and else the JSON."""
    files = [file for path in inputs for file in sorted(path.rglob("*")) or [path]]
    runs: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for file in sorted(files, key=lambda file: (file.suffix != ".db", file.suffix == ".csv")):
        if file.suffix == ".csv":
            runs[file.parent, rocprofv3_csv.prefix(file)].append(file)
        elif file.name.endswith("_trace.txt") or file.name == "roctracer.txt":
            runs[file.parent, "roctracer"].append(file)
        elif file.name.endswith((".db", ".rpd", ".json", ".json.gz")):
            runs[file.parent, file.name.split("_results.")[0]].append(file)
    whole = Recording()
    for run in runs.values():
        for events in _read_run(run):
            whole.add_run(events)
    return whole


def _read_run(files: list[Path]) -> list[list[Event]]:
    """The records, in lists whose IDs belong together."""
    match files[0].suffix:
        case ".db":
            return [rocpd.read(files[0])]
        case ".rpd":
            return [rpd.read(files[0])]
        case ".csv":
            return [rocprofv3_csv.read(files)]
        case ".txt":
            return [roctracer.read(files)]
    data = json_file.load(files[0])
    if "traceEvents" in data:
        return kineto.read(data)
    return [list(rocprofv3_json.read(process)) for process in data.get("rocprofiler-sdk-tool", [])]
