"""A program that plays callbacks which the real rocprofiler-sdk made, as the SDK would.

    python -m harness.sdk_replay RECORDING TWIST

`nullgpu/sdk/recorder.cpp` makes the recordings. Each callback is made on a thread that stands for
its own. GPU work keeps its duration, and is moved to the present.
"""

import ctypes as c
import gzip
import json
import os
import struct
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.places import ORACLES

LIBRARY = "librocprofiler-sdk.so.1.0.0"
CODE, DISPATCH, COPY, ALLOCATION = 10, 12, 13, 16
ENTER, ENQUEUE, COMPLETE, LOAD = 1, 1, 2, 1
COUNTERS = {7: b"SQ_WAVES", 9: b"MeanOccupancyPerCU", 11: b"TCC_HIT_sum"}
NOT_AVAILABLE, EXCEEDS_LIMIT = 37, 38
NODE_ID_AT = 280

Line = dict[str, Any]
W, I = c.c_uint64, c.c_uint32  # noqa: E741


class Record(c.Structure):
    _fields_ = (("ids", W * 5), ("kind", I), ("operation", I), ("phase", I), ("payload", W))


class Counted(c.Structure):
    _fields_ = (("words", W * 21),)


class TraceData(c.Structure):
    _fields_ = (("words", W * 12),)


# Each function's parameters. A pointer is a word.
FUNCTIONS: dict[str, list[Any]] = {
    "get_status_string": [I],
    "create_context": [W],
    "start_context": [W],
    "stop_context": [W],
    "query_available_agents": [I, W, W, W],
    "configure_callback_tracing_service": [W, I, W, W, W, W],
    "query_callback_tracing_kind_operation_name": [I, I, W, W],
    "iterate_callback_tracing_kind_operation_args": [Record, W, I, W],
    "iterate_agent_supported_counters": [W, W, W],
    "query_counter_info": [W, I, W],
    "query_record_counter_id": [W, W],
    "create_counter_config": [W, W, W, W],
    "configure_callback_dispatch_counting_service": [W, W, W, W, W],
    "create_buffer": [W, W, W, I, W, W, W],
    "flush_buffer": [W],
    "query_pc_sampling_agent_configurations": [W, W, W],
    "configure_pc_sampling_service": [W, W, I, I, W, W, I],
    "configure_external_correlation_id_request_service": [W, W, W, W, W],
    "configure_dispatch_thread_trace_service": [W, W, W, W, W, W, W],
}


@dataclass
class Twist:
    """How this run differs from the recorded one."""

    version: int | None = None
    code_object: str | None = None
    """A file that stands for every code object."""
    sampled_offset: int = 0
    drops_per_kernel: int = 0
    can_sample: bool = True
    counters_per_pass: int = 2
    thread_trace: str | None = None
    """A file that stands for the data of shader engines 0 and 2."""
    trace_callback: str = "plain"
    """The shape of the callback for that: plain, flags, structure, or unknown."""
    trace_flags: int = 1
    attached: bool = False
    """The tool is attached by the SDK's own means, after it has been configured."""
    forbidden_gpus: int = 0
    """So many GPUs come first in sysfs, and the program may not use them."""


def call(function: int, *arguments: object) -> int:
    types = [type(it) if isinstance(it, c.Structure) else W for it in arguments]
    return int(c.CFUNCTYPE(W, *types)(function)(*arguments))


def store(address: int, *words: int) -> int:
    (W * len(words)).from_address(address)[:] = list(words)
    return 0


class Sdk:
    def __init__(self, head: Line, lines: list[Line], twist: Twist) -> None:
        self.head, self.twist = head, twist
        self.named = {(line["kind"], line["operation"]): line for line in lines}
        self.kept: list[object] = []
        self.contexts = 0
        self.started: set[int] = set()
        self.subscribers: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.words: dict[object, int] = defaultdict(lambda: self.keep(bytes(8)))
        self.services: dict[str, tuple[int, ...]] = {}
        self.method, self.dropped = "", 0

    def keep(self, data: bytes | bytearray) -> int:
        self.kept.append(made := c.create_string_buffer(bytes(data)))
        return c.addressof(made)

    def payload(self, line: Line) -> bytearray:
        data = bytearray.fromhex(line["payload"])
        for offset, target in line["points"]:
            struct.pack_into("Q", data, offset, self.keep(bytes.fromhex(target)))
        return data

    def service(self, name: str) -> tuple[int, ...] | None:
        """Its callbacks, if its context has been started."""
        found = self.services.get(name)
        return found[1:] if found and found[0] in self.started else None

    def play(self, line: Line) -> None:
        kind, phase, data = line["kind"], line["phase"], self.payload(line)
        if kind in (DISPATCH, COPY, ALLOCATION):
            start, end = struct.unpack_from("QQ", data, 8)
            now = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
            struct.pack_into("QQ", data, 8, now, now + end - start)
        if "memory_at" in line:
            code = Path(self.twist.code_object).read_bytes() if self.twist.code_object else b""
            struct.pack_into("QQ", data, line["memory_at"], self.keep(code), len(code))
        record = Record(kind=kind, operation=line["operation"], phase=phase)
        record.payload = self.keep(data)
        for context, callback in self.subscribers[kind]:
            if context in self.started:
                call(callback, record, self.words[context, line["begun"]], 0)
        if kind == DISPATCH and phase == ENTER:
            self.enqueued(line)
        elif kind == DISPATCH and line["operation"] == COMPLETE:
            self.completed(line, data[8:24])

    def enqueued(self, line: Line) -> None:
        agent, kernel, dispatch = line["dispatch"]
        if counting := self.service("counters"):
            counted = Counted.from_buffer_copy(bytes.fromhex(line["counted"]))
            call(counting[0], counted, self.words["counters", dispatch], self.keep(bytes(8)), 0)
        if asking := self.service("correlation"):
            call(asking[0], 0, 0, 11, ENQUEUE, 0, self.words["correlation", dispatch], 0)
        if tracing := self.service("trace"):
            word = self.words["trace", dispatch]
            # The correlation ID is two words, which travel as two arguments do.
            chosen = call(tracing[0], agent, 0, 0, 0, kernel, dispatch, 0, word) & 0xFFFF_FFFF
            store(self.words["traced", dispatch], chosen)

    def completed(self, line: Line, times: bytearray) -> None:
        agent, _, dispatch = line["dispatch"]

        def word(name: str) -> int:
            return W.from_address(self.words[name, dispatch]).value

        if (counting := self.service("counters")) and word("counters"):
            counted, at = bytearray.fromhex(line["counted"]), line["counted_times_at"]
            counted[at : at + 16] = times
            values = self.keep(bytes.fromhex(line["values"]))
            call(counting[1], Counted.from_buffer_copy(counted), values, line["value_count"], 0, 0)
        if buffer := self.service("buffer"):
            headers = [self.keep(struct.pack("IIQ", 2, 1, self.keep(struct.pack("Q", 8))))]
            for sample in line[self.method]:
                data = bytearray.fromhex(sample["payload"])
                data[sample["time_at"] : sample["time_at"] + 8] = times[:8]
                struct.pack_into("Q", data, sample["offset_at"], self.twist.sampled_offset)
                struct.pack_into("Q", data, sample["external_at"], word("correlation"))
                headers.append(self.keep(struct.pack("IIQ", 2, sample["kind"], self.keep(data))))
            self.dropped += self.twist.drops_per_kernel
            listed = self.keep(struct.pack(f"{len(headers)}Q", *headers))
            call(buffer[0], 0, 0, listed, len(headers), 0, self.dropped)
        if (tracing := self.service("trace")) and word("traced") and self.twist.thread_trace:
            raw = Path(self.twist.thread_trace).read_bytes()
            for engine in (0, 2):
                self.give_trace(
                    tracing[1], (agent, engine, self.keep(raw), len(raw)), word("trace")
                )

    def give_trace(self, callback: int, about: tuple[int, int, int, int], word: int) -> None:
        agent, engine, data, size = about
        flags = self.twist.trace_flags
        # The newest SDK has added times to the structure. Its data may begin at an offset.
        structure = TraceData((96, data - 8, size + 8, engine, 0, 8, agent, flags, 1, 2, 3, 4))
        shapes = {
            "plain": (*about, word),
            "flags": (*about, flags, word),
            "structure": (structure, word),
            "unknown": (agent, engine, 0, data, size, flags, word),
        }
        call(callback, *shapes[self.twist.trace_callback])

    # The SDK's functions. One that returns nothing has succeeded.

    def get_status_string(self, status: int) -> int:
        return self.keep(f"status {status}".encode())

    def create_context(self, out: int) -> None:
        self.contexts += 1
        store(out, self.contexts)

    def start_context(self, context: int) -> None:
        self.started.add(context)

    def stop_context(self, context: int) -> None:
        self.started.discard(context)

    def query_available_agents(self, version: int, take: int, _size: int, data: int) -> None:
        agents = [self.keep(self.payload(agent)) for agent in self.head["agents"]]
        for gpu in agents[1:]:
            I.from_address(gpu + NODE_ID_AT).value += self.twist.forbidden_gpus
        call(take, version, self.keep(struct.pack(f"{len(agents)}Q", *agents)), len(agents), data)

    def configure_callback_tracing_service(self, context: int, kind: int, *rest: int) -> None:
        self.subscribers[kind].append((context, rest[2]))

    def query_callback_tracing_kind_operation_name(self, kind: int, *rest: int) -> None:
        store(rest[1], self.keep(self.named[kind, rest[0]]["name"].encode()))

    def iterate_callback_tracing_kind_operation_args(self, record: Record, *rest: int) -> None:
        for name, offset in self.named[record.kind, record.operation]["arguments"]:
            call(rest[0], 0, 0, 0, 0x1000 + offset, 0, 0, self.keep(name.encode()), 0, 0, rest[2])

    def iterate_agent_supported_counters(self, agent: int, take: int, data: int) -> None:
        call(take, agent, self.keep(struct.pack("3Q", *COUNTERS)), len(COUNTERS), data)

    def query_counter_info(self, counter: int, _version: int, out: int) -> None:
        store(out, counter, self.keep(COUNTERS[counter]))

    def query_record_counter_id(self, instance: int, out: int) -> None:
        store(out, instance // 100)

    def create_counter_config(self, _agent: int, _list: int, count: int, out: int) -> int:
        return EXCEEDS_LIMIT if count > self.twist.counters_per_pass else store(out, 1)

    def configure_callback_dispatch_counting_service(self, context: int, *rest: int) -> None:
        self.services["counters"] = context, rest[0], rest[2]

    def create_buffer(self, context: int, *rest: int) -> None:
        self.services["buffer"] = context, rest[3]

    def flush_buffer(self, _buffer: int) -> None:
        """Samples are delivered as they are made."""

    def query_pc_sampling_agent_configurations(self, _agent: int, take: int, data: int) -> int:
        offers = self.keep(bytes.fromhex(self.head["offers"]))
        if not self.twist.can_sample:
            return NOT_AVAILABLE
        return call(take, offers, self.head["offer_count"], data) & 0xFFFF_FFFF

    def configure_pc_sampling_service(self, _context: int, _agent: int, *rest: int) -> None:
        self.method = {1: "stochastic", 2: "host_trap"}[rest[0]]

    def configure_external_correlation_id_request_service(self, context: int, *rest: int) -> None:
        self.services["correlation"] = context, rest[2]

    def configure_dispatch_thread_trace_service(self, context: int, *rest: int) -> None:
        parameters = struct.iter_unpack("I4xQ8x", c.string_at(rest[1], 24 * rest[2]))
        print(json.dumps(dict(parameters)))
        self.services["trace"] = context, rest[3], rest[4]


def install(sdk: Sdk) -> None:
    def returning_a_status(function: Callable[..., int | None]) -> Callable[..., int]:
        return lambda *arguments: function(*arguments) or 0

    library = c.CDLL(f"{os.environ['ROCM_PATH']}/lib/{LIBRARY}")
    for name, parameters in FUNCTIONS.items():
        sdk.kept.append(made := c.CFUNCTYPE(W, *parameters)(returning_a_status(getattr(sdk, name))))
        c.c_void_p.in_dll(library, f"to_{name}").value = c.cast(made, c.c_void_p).value


def read(recording: Path) -> list[Line]:
    with gzip.open(recording, "rt") as file:
        return [json.loads(line) for line in file]


def main() -> None:
    head, *lines = read(Path(sys.argv[1]))
    sdk = Sdk(head, lines, twist := Twist(**json.loads(sys.argv[2])))
    install(sdk)
    tool = c.CDLL(os.environ["ROCP_TOOL_LIBRARIES"].split(":")[-2])

    def configure(name: str) -> list[int]:
        function = c.cast(getattr(tool, name), c.c_void_p).value or 0
        result = call(function, twist.version or head["version"], 0, 0, sdk.keep(bytes(24)))
        return list((W * 4).from_address(result)) if result else []

    functions = configure("rocprofiler_configure")
    attachment = configure("rocprofiler_configure_attach") if twist.attached else []
    if functions:
        call(functions[1], 0, 0)
    if attachment:
        sdk.started -= {context for context in sdk.started if context != 1}
        assert call(attachment[1], 0, 0, 0, 0) & 0xFFFF_FFFF == 0
    # The probe asks the real HSA about the agents.
    assert c.CDLL(str(ORACLES / "rocm/lib/libhsa-runtime64.so.1")).hsa_init() == 0
    threads: dict[int, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))
    for line in lines:
        threads[line["thread"]].submit(sdk.play, line).result()
    for ending in (attachment, functions):
        if ending:
            call(ending[2], 0)


if __name__ == "__main__":
    main()
