"""What a recording holds, read with Python's `csv` and `sqlite3` alone.

The tests take their expected values from here, so it shares no code with the product's readers,
and it stays plain: it holds everything in memory and takes its input to be well formed.
"""

from collections import defaultdict
from pathlib import Path

from harness.reference import rocpd, rocprofv3_csv
from harness.reference.model import Arrow, Event, Recording

__all__ = ["Arrow", "Event", "Recording", "read"]


def read(*inputs: Path) -> Recording:
    """Reads files and folders. Where one run is there in both formats, the database counts."""
    files = [file for path in inputs for file in sorted(path.rglob("*")) or [path]]
    runs: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for file in files:
        if file.suffix == ".db":
            runs[file.parent, file.name.removesuffix("_results.db")].insert(0, file)
        elif file.suffix == ".csv":
            runs[file.parent, rocprofv3_csv.prefix(file)].append(file)
    whole = Recording()
    for run in runs.values():
        whole.add_run(rocpd.read(run[0]) if run[0].suffix == ".db" else rocprofv3_csv.read(run))
    return whole
