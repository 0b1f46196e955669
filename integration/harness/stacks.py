"""Programs that launch from known stacks, and a file's stacks as its own bytes have them."""

import json
import signal
import struct
import subprocess
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from harness.compiler import compiled
from harness.places import ORACLES, ROOT, installed
from harness.rig import ROCM, RUNTIMES, Rig
from harness.waiting import wait_until

SOURCES = ROOT / "integration" / "stacks"
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
MAX_FRAMES = 256
CUT = "(outer frames left out)"

# The runtime that any interpreter can load, since it needs no C library of its own.
RUNTIME = RUNTIMES[0]
loadable_runtime = pytest.mark.parametrize("rig", [RUNTIME], indirect=True)


def cpython(version: str) -> Path:
    """The interpreter, which has its library linked in."""
    return installed(f"cpython-{version}/bin/python")


def launcher_env(rig: Rig) -> dict[str, str]:
    """What `integration/stacks/launcher.py` needs."""
    return {
        "HIP_LIBRARY": str(Path(ROCM or ORACLES / "rocm", "lib/libamdhip64.so")),
        "CODE_OBJECT": str(min(rig.path("").glob("*.hsaco"))),
        "PYTHONPATH": str(SOURCES),
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def build_helper(folder: Path) -> None:
    """The library with which some of `situations.py` launches from C."""
    source = (SOURCES / "helper.c").read_text()
    compiled(folder / "libhelper.so", source, "-shared", "-fPIC", "-pthread")


def line_with(file: Path, text: str) -> int:
    [number] = [n for n, line in enumerate(file.read_text().splitlines(), 1) if text in line]
    return number


@contextmanager
def stopped(process: "subprocess.Popen[str]") -> Iterator[None]:
    """Holds rocspan still, while its program goes on."""
    process.send_signal(signal.SIGSTOP)
    stat = Path(f"/proc/{process.pid}/stat")
    wait_until("rocspan stands still", lambda: ") T " in stat.read_text())
    yield
    process.send_signal(signal.SIGCONT)


class Frame(NamedTuple):
    function: str
    file: str | None = None
    line: int | None = None
    binary: str | None = None
    offset: int | None = None


Stack = list[Frame]


def seen_by_python(stdout: str) -> dict[int, Stack]:
    """The stacks that `launcher.py` has printed, by the width of their kernels' grids."""
    rows = [json.loads(line) for line in stdout.splitlines()]
    return {number: [Frame(*frame) for frame in frames] for number, frames in rows}


@dataclass(frozen=True)
class Operation:
    """A kernel or copy. Its stack has the outermost frame first."""

    category: str
    name: str
    grid_x: int | None
    stack: Stack
    weight: float | None


def _message(data: bytes) -> defaultdict[int, list[Any]]:
    """A protobuf message's values by their fields' numbers."""
    fields: defaultdict[int, list[Any]] = defaultdict(list)
    at = 0

    def varint() -> int:
        nonlocal at
        value = shift = 0
        while data[at] >= 128:
            value, at, shift = value | (data[at] & 127) << shift, at + 1, shift + 7
        at += 1
        return value | data[at - 1] << shift

    while at < len(data):
        number, wire = divmod(varint(), 8)
        size = varint() if wire == 2 else {0: 0, 1: 8, 5: 4}[wire]
        fields[number].append(data[at : at + size] if wire else varint())
        at += size
    return fields


def _packets(data: bytes) -> Iterator[defaultdict[int, list[Any]]]:
    for packet in map(_message, _message(data)[1]):
        yield from _packets(zlib.decompress(packet[50][0])) if packet[50] else [packet]


class _Interned:
    """The tables of one sequence. All numbers are those of Perfetto's own messages."""

    def __init__(self) -> None:
        self.tables: defaultdict[int, dict[int, Any]] = defaultdict(dict)

    def learn(self, data: bytes) -> None:
        for table, entries in _message(data).items():
            self.tables[table].update((it[1][0], it) for it in map(_message, entries))

    def text(self, table: int, ids: list[int]) -> str:
        return "".join(self.tables[table][iid][2][0].decode() for iid in ids)

    def frame(self, iid: int) -> Frame:
        it = self.tables[6][iid]
        binary = self.text(17, self.tables[19][it[3][0]][7]) if it[3] else None
        line, offset = (next(iter(it[number]), None) for number in (6, 4))
        return Frame(self.text(5, it[2]), self.text(18, it[5]) or None, line, binary, offset)


def operations(trace: Path) -> list[Operation]:
    """A file's kernels and copies, as launched. It needs no trace processor that knows stacks."""
    found = []
    sequences: defaultdict[int, _Interned] = defaultdict(_Interned)
    for packet in _packets(trace.read_bytes()):
        known = sequences[sum(packet[10])]
        for data in packet[12]:
            known.learn(data)
        for event in map(_message, packet[11]):
            if (category := known.text(1, event[3])) in ("kernel", "copy"):
                numbers = {known.text(3, it[1]): sum(it[4]) for it in map(_message, event[4])}
                stack = [known.frame(it) for iid in event[56] for it in known.tables[7][iid][2]]
                weight = struct.unpack("<d", event[57][0])[0] if event[57] else None
                name = known.text(2, event[10])
                operation = Operation(category, name, numbers.get("grid_x"), stack, weight)
                found.append((numbers.get("correlation_id", 0), operation))
    return [operation for _, operation in sorted(found, key=lambda it: it[0])]


def without_stack_errors(trace: Path, errors: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Perfetto before v58 counts each weight as an error, and before v53 each stack too."""
    name = "unknown_extension_fields"
    if not any(error["name"] == name for error in errors):
        return errors
    found = operations(trace)
    weights = sum(it.weight is not None for it in found)
    expected = (weights, weights + sum(bool(it.stack) for it in found))
    return [it for it in errors if it["name"] != name or it["value"] not in expected]


def recorded(*traces: Path) -> dict[int, Stack]:
    """The stacks of the kernels of `launcher.py`, by the width of their grids."""
    found: dict[int, Stack] = {}
    for kernel in (it for trace in traces for it in operations(trace) if it.name == "timed_kernel"):
        assert found.setdefault(kernel.grid_x or 0, kernel.stack) == kernel.stack
    return found
