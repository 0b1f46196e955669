"""Generates recordings in each format, with about so many records: launches, and ranges around
them. Each function takes a path that is not there yet, and returns what rocspan is to read.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks import big_json
from benchmarks.measure import measure
from harness import synthetic, thread_trace
from harness.command import binary
from harness.pytorch import training
from harness.samples import SAMPLES

Generator = Callable[[Path, int], Path]

PID = 70
RECORDS_IN_A_STEP = 15
JSON_BYTES_IN_A_RECORD = 530


class Launch(NamedTuple):
    id: int
    call: tuple[int, int]
    kernel: tuple[int, int]
    name: str


def launches(records: int) -> Iterator[Launch]:
    for id in range(1, records // 2):
        at = 7_000_000_000_000 + 10_000 * id + id * 7919 % 997
        yield Launch(id, (at, at + 2000 + id % 811), (at + 4000, at + 8000), f"scale_{id % 40}")


def csv(path: Path, records: int) -> Path:
    run = synthetic.Run(PID)
    for id, call, kernel, name in launches(records):
        run.call(id, *call)
        run.kernel(id, *kernel, name)
        if id % 50 == 1:
            run.range(records + id, call[0] - 1, call[0] + 497_000, f"step {id // 50}")
    return run.write(path)


def rocprofv3_json(path: Path, records: int) -> Path:
    big_json.generate(path, records * JSON_BYTES_IN_A_RECORD)
    return path


def exported(format: str) -> Generator:
    """rocspan's own export of the CSV files, as `-f` names it."""

    def generate(path: Path, records: int) -> Path:
        tables = csv(path / "tables", records)
        measure(binary(release=True), "export", tables, "-d", path / "out", "-o", "x", "-f", format)
        [file] = (path / "out").iterdir()
        return file

    return generate


def pytorch(path: Path, records: int) -> Path:
    return training(records // RECORDS_IN_A_STEP).write(path)


def roctracer(path: Path, records: int) -> Path:
    with path.open("w") as out:
        out.write(f"ROCtracer ({PID}):\n")
        for id, (start, end), (begin, over), name in launches(records):
            out.write(f"{start}:{end} {PID}:{PID} hipLaunchKernel(stream=0) kernel={name} :{id}\n")
            out.write(f"{begin}:{over} 2:0 KernelExecution:{id}:{PID}\n")
    return path


def rpd(path: Path, records: int) -> Path:
    all = [it._replace(id=it.id + 10) for it in launches(records)]
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript((SAMPLES / "rpd.sql").read_text())
        calls, kernels = [(it.id, *it.call) for it in all], [(it.id, *it.kernel) for it in all]
        ids = [(it.id,) for it in all]
        db.executemany("insert into rocpd_api values (?, 7, 7, ?, ?, 2, 1, 1)", calls)
        db.executemany("insert into rocpd_op values (?, 2, 0, ?, ?, 5, 4)", kernels)
        db.executemany("insert into rocpd_api_ops values (null, ?, ?)", [it * 2 for it in ids])
        db.executemany("insert into rocpd_kernelapi values (?, 4, 2, 1, 64, 1, 1, 0)", ids)
    return path


def rocprof_database(path: Path, records: int) -> Path:
    all = list(launches(records))
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript((SAMPLES / "rocprof.sql").read_text())
        db.executemany(
            "insert into HIP values (?, ?, 70, 70, 'hipLaunchKernel', '', ?, '', 2, 70)",
            [(*it.call, it.id + 10) for it in all],
        )
        db.executemany(
            "insert into OPS values (?, ?, 2, 0, ?, 70, 70, 1, ?, '', 8, 1)",
            [(*it.kernel, it.name, it.id + 10) for it in all],
        )
    return path


def rocprof_json(path: Path, records: int) -> Path:
    trace = json.loads((SAMPLES / "rocprof.json").read_text())
    call = next(it for it in trace["traceEvents"] if it.get("name") == "hipMemcpyAsync")
    for launch in launches(2 * records):
        times = dict(zip(("BeginNs", "EndNs"), map(str, launch.call), strict=True))
        trace["traceEvents"].append({**call, "args": {**call["args"], **times}})
    path.write_text(json.dumps(trace))
    return path


def rocprof_csv(path: Path, records: int) -> Path:
    header = (SAMPLES / "rocprof.csv").read_text().splitlines()[0]
    sizes = '2,0,3,80,81,512,64,128,0,12,4,16,64,"0x0","0x7f00",8,24.0625'
    with path.open("w") as out:
        out.write(header + "\n")
        for id, (at, _), (start, end), name in launches(2 * records):
            out.write(f'{id},"{name}",{sizes},{at},{start},{end},{end},{end - start}\n')
    return path


def thread_traces(path: Path, records: int) -> Path:
    for file in thread_trace.write(path).glob("*_wv0.json"):
        wave = json.loads(file.read_text())["wave"]
        count = records // 2
        wave["instructions"] = [[wave["begin"] + 4 * n, 1, 0, 4, 1] for n in range(count)]
        wave["end"], wave["timeline"] = wave["begin"] + 4 * count, [[2, 4 * count]]
        file.write_text(json.dumps({"wave": wave}))
    return path


def rocprofv3_pftrace(path: Path, records: int) -> Path:
    def field(number: int, value: int | str | bytes) -> bytes:
        def varint(rest: int) -> bytes:
            return bytes([rest]) if rest < 128 else bytes([rest & 127 | 128]) + varint(rest >> 7)

        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        content = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(content)) + content

    def argument(name: str, value: int) -> bytes:
        return field(4, field(10, name) + field(3, value))

    same = field(9, 1) + field(11, 1) + field(22, "hip_api") + field(23, "hipLaunchKernel")
    same += argument("tid", PID)
    with path.open("wb") as out:
        for id, (start, end), *_ in launches(2 * records):
            own = argument("begin_ns", start) + argument("end_ns", end) + argument("corr_id", id)
            out.write(field(1, field(8, start) + field(10, 2) + field(11, same + own)))
    return path
