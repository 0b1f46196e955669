"""A Perfetto file as the trace processor sees it."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from harness.stacks import without_stack_errors
from harness.trace_processor import IMPORT_ERRORS, Row, query

TRACKS = """
    select track.id, track.parent_id, track.name, thread.tid, process.upid, process.pid
    from track
    left join thread_track using (id)
    left join thread using (utid)
    left join process_track on process_track.id = track.id
    left join process_counter_track on process_counter_track.id = track.id
    left join process
        on process.upid = coalesce(thread.upid, process_track.upid, process_counter_track.upid)"""
SLICES = """
    select id, category, name, ts, dur, track_id, parent_id, arg_set_id,
        extract_arg(arg_set_id, 'debug.correlation_id') as correlation,
        extract_arg(arg_set_id, 'debug.full_name') as full_name,
        extract_arg(arg_set_id, 'debug.symbol') as symbol
    from slice order by ts, id"""
FLOWS = "select slice_out, slice_in from flow"
COUNTERS = "select track_id, ts, value from counter order by ts, id"
ARGUMENTS = """
    select arg_set_id, substr(key, 7) as key, coalesce(string_value, int_value, real_value) as value
    from args where key glob 'debug.*' and arg_set_id in (select arg_set_id from slice where {})"""

NO_WORK = ("roctx", "event_wait", "host_callback")
"""The categories in which a flow ends that is not from a launch to its work."""


@dataclass(frozen=True)
class Track:
    process: int | None
    """Tells apart processes that have the same `pid`."""
    pid: int | None
    tid: int | None
    path: tuple[str, ...]
    """The names of the tracks from the process down to this one."""

    def number(self, word: str) -> int | None:
        """1 for `GPU`, if this track is or lies under one whose name starts with `GPU 1`."""
        found = (re.match(rf"{word} (\d+)\b", name) for name in self.path)
        return next((int(match[1]) for match in found if match), None)


class Slice(NamedTuple):
    id: int
    category: str
    name: str
    start: int
    end: int
    correlation: int | None
    full_name: str
    track: Track
    arguments: dict[str, Any]
    """The trace processor writes `_` for each `.` in a name: `rocspan_source`."""
    symbol: str | None = None
    """A kernel's name as it was recorded, where that was mangled."""


@dataclass
class Timeline:
    slices: list[Slice]
    """In the order of their starts."""
    flows: list[tuple[Slice, Slice]]
    """Those from launches. One that leaves from a `rocspan` instant is listed as leaving from the
    slice around it."""
    counters: dict[Track, list[tuple[int, float]]]
    import_errors: list[Row]
    other_flows: list[tuple[Slice, Slice]] = field(default_factory=list)
    """Those that end in one of `NO_WORK`."""

    def of(self, *categories: str) -> list[Slice]:
        return [found for found in self.slices if found.category in categories]

    def facts(self, name: str) -> list[Any]:
        """The values that the `rocspan` instants give to an argument."""
        return [found.arguments[name] for found in self.of("rocspan") if name in found.arguments]


def _tracks(rows: list[Row]) -> dict[int, Track]:
    by_id = {row["id"]: row for row in rows}

    def track(row: Row) -> Track:
        line = [row]
        while line[0]["parent_id"] is not None:
            line.insert(0, by_id[line[0]["parent_id"]])
        upid, pid, tid = (
            next((above[column] for above in line if above[column] is not None), None)
            for column in ("upid", "pid", "tid")
        )
        return Track(upid, pid, tid, tuple(above["name"] for above in line if above["name"]))

    return {id: track(row) for id, row in by_id.items()}


def load(trace: Path, arguments: bool = False) -> Timeline:
    """Loads `trace` once. Only `rocspan` instants get their arguments, unless all are asked for."""
    wanted = ARGUMENTS.format("true" if arguments else "category = 'rocspan'")
    track_rows, slice_rows, flow_rows, samples, argument_rows, errors = query(
        trace, TRACKS, SLICES, FLOWS, COUNTERS, wanted, IMPORT_ERRORS
    )
    tracks = _tracks(track_rows)
    sets: dict[int, dict[str, Any]] = defaultdict(dict)
    for row in argument_rows:
        sets[row["arg_set_id"]][row["key"]] = row["value"]
    slices = {
        row["id"]: Slice(
            id=row["id"],
            category=row["category"],
            name=row["name"],
            start=row["ts"],
            end=row["ts"] + row["dur"],
            correlation=row["correlation"],
            full_name=row["full_name"] or row["name"],
            track=tracks[row["track_id"]],
            arguments=sets.get(row["arg_set_id"], {}),
            symbol=row["symbol"],
        )
        for row in slice_rows
    }
    around = {
        row["id"]: row["parent_id"]
        for row in slice_rows
        if row["category"] == "rocspan" and row["parent_id"] is not None
    }
    flows = [
        (slices[around.get(flow["slice_out"], flow["slice_out"])], slices[flow["slice_in"]])
        for flow in flow_rows
    ]
    counters: dict[Track, list[tuple[int, float]]] = defaultdict(list)
    for row in samples:
        counters[tracks[row["track_id"]]].append((row["ts"], row["value"]))
    launches = [flow for flow in flows if flow[1].category not in NO_WORK]
    others = [flow for flow in flows if flow[1].category in NO_WORK]
    errors = without_stack_errors(trace, errors)
    return Timeline(list(slices.values()), launches, dict(counters), errors, others)
