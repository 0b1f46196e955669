"""Small inputs of each format, and what a trace shows apart from where it came from."""

import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

from harness import timeline
from harness.places import ROOT
from harness.timeline import Slice

SAMPLES = ROOT / "integration" / "samples"


def sample(name: str, folder: Path, then: str = "") -> Path:
    """A copy in `folder`. A script of SQL gives its database, which `then` changes."""
    folder.mkdir(exist_ok=True)
    if not name.endswith(".sql"):
        return Path(shutil.copy(SAMPLES / name, folder))
    with closing(sqlite3.connect(database := folder / "sample.rpd")) as db:
        db.executescript((SAMPLES / name).read_text() + then)
    return database


def picture(trace: Path, *categories: str, arguments: bool = True) -> Counter[object]:
    """Slices, flows and counters, each with its place. By default, those of every category but
    the overview's stretches, which a live run cuts wherever it flushes."""
    found = timeline.load(trace, arguments)
    assert not found.import_errors

    def drawn(item: Slice) -> object:
        place = item.track.pid, item.track.tid, item.track.path
        details = sorted(item.arguments.items())
        return item.category, item.name, item.start, item.end, item.correlation, place, *details

    # The instant that a flow may start from stands for its call.
    fine = [item for item in found.slices if item.category != "gpu_activity"]
    slices = found.of(*categories) if categories else fine
    slices = [item for item in slices if (item.category, item.name) != ("rocspan", "Launch")]
    flows = ((drawn(call), drawn(work)) for call, work in found.flows)
    counters = ((track.path, *values) for track, values in found.counters.items())
    return Counter([*map(drawn, slices), *flows, *counters])
