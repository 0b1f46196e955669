"""Generates a rocprofv3 JSON file of any size."""

import json
from pathlib import Path

from harness.samples import SAMPLES

START = 5_000_000_000_000
COMMON = (
    '"thread_id":71,"correlation_id":{"internal":%d,"external":0,"ancestor":0},'
    '"start_timestamp":%d,"end_timestamp":%d'
)
ARGUMENTS = {
    "function_address": "0x55d0c3a41d10",
    "numBlocks": "{z=1, y=1, x=1024}",
    "dimBlocks": "{z=1, y=1, x=256}",
    "args": "0x7ffd04fafbe8",
    "sharedMemBytes": "0",
    "stream": "0x7f3bc0001230",
}


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def generate(file: Path, size: int) -> int:
    """Launches, each with its kernel, and a range around every ten. Returns how many."""
    [process] = json.loads((SAMPLES / "rocprofv3.json").read_text())["rocprofiler-sdk-tool"]
    dispatch = compact(process.pop("buffer_records")["kernel_dispatch"][0]["dispatch_info"])
    dispatch = dispatch.replace('"dispatch_id":1', '"dispatch_id":%d')
    args = compact([{"type": "Pv", "name": k, "value": v} for k, v in ARGUMENTS.items()])
    stream = '"stream_id":{"handle":1}'
    result = '"retval":{"uint64_t_retval":0}'
    call = f'{{"kind":1,"operation":0,{COMMON},"args":{args},{result},{stream}}}'
    kernel = f'{{"kind":3,"operation":2,{COMMON},"dispatch_info":{dispatch},{stream}}}'
    marker = f'{{"kind":2,"operation":1,{COMMON}}}'
    count = size // (len(call + kernel) + 75)
    ids, tens = range(1, count + 1), range(1, count + 1, 10)

    def at(id: int, offset: int) -> int:
        return START + 10_000 * id + offset + id * 7919 % 997

    process["callback_records"], process["strings"]["marker_api"] = {}, "@"
    process["buffer_records"] = dict.fromkeys(["kernel_dispatch", "hip_api", "marker_api"], "@")
    lists = [
        (compact({"key": count + id, "value": f"step {id}"}) for id in tens),
        (kernel % (id, at(id, 5000), at(id, 9000 + id % 613), id) for id in ids),
        (call % (id, at(id, 1000), at(id, 3000 + id % 811)) for id in ids),
        (marker % (count + id, at(id, 0), at(id + 9, 7000)) for id in tens),
    ]
    first, *parts = compact({"rocprofiler-sdk-tool": [process]}).split('"@"')
    with file.open("w") as out:
        out.write(first)
        for records, after in zip(lists, parts, strict=True):
            out.write("[" + next(records))
            out.writelines("," + record for record in records)
            out.write("]" + after)
    return count
