"""Starts programs, and attaches to them."""

import itertools
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.command import binary
from harness.live import Live, Traced, Words, hear
from harness.waiting import wait_until

# How a program is started: under `rocspan run --dormant`, or with no preparation.
WAYS = ["dormant", "ptrace"]
RING_BYTES = 32 << 20


class Footprint(NamedTuple):
    threads: int
    descriptors: int
    mappings: int
    segments: int
    """Of shared memory: the mailbox, and the table of each session in which a thread has a ring."""
    rings: int
    address_space_kb: int
    resident_kb: int


def mapped_bytes(addresses: str) -> int:
    start, end = (int(address, 16) for address in addresses.split("-"))
    return end - start


@dataclass
class Attached:
    """A `rocspan attach` that is running."""

    live: Live
    rocspan: "subprocess.Popen[str]"
    trace: Path
    said: list[str] = field(default_factory=list)

    def until_it_says(self, words: str) -> None:
        while not any(words in line for line in self.said):
            self.said.append(hear(self.rocspan, self.rocspan.stderr))
            assert "error" not in self.said[-1], self.said

    def finish(self) -> Traced:
        done = self.live.finish(self.rocspan)
        return Traced(done.status, done.stdout, "\n".join([*self.said, done.stderr]), self.trace)

    def detach(self) -> Traced:
        self.rocspan.send_signal(signal.SIGINT)
        done = self.finish()
        assert done.status == 0, done.stderr
        return done


@dataclass
class Target:
    """A program that a test has started."""

    live: Live
    process: "subprocess.Popen[str]"
    numbers: Iterator[int] = field(default_factory=itertools.count)

    @property
    def proc(self) -> Path:
        return Path(f"/proc/{self.process.pid}")

    @contextmanager
    def attaching(self, *options: object, under: Words = ()) -> Iterator[Attached]:
        """Starts `rocspan attach`, with a new Perfetto file unless the options name an output."""
        trace = self.live.folder / f"attachment{next(self.numbers)}.pftrace"
        output = [] if "-o" in options else ["-o", trace]
        words = [*under, binary(self.live.release), "attach", self.process.pid, *output, *options]
        with self.live.started([str(word) for word in words], env={"LD_PRELOAD": ""}) as rocspan:
            yield Attached(self.live, rocspan, trace)

    @contextmanager
    def attached(self, *options: object) -> Iterator[Attached]:
        """The same, once it is recording."""
        with self.attaching(*options) as attachment:
            attachment.until_it_says("attached to")
            yield attachment

    def attach(self, *options: object, under: Words = (), status: int | None = 0) -> Traced:
        """Runs `rocspan attach` to its end, which must be with `status` unless that is `None`."""
        with self.attaching(*options, under=under) as attachment:
            done = attachment.finish()
        assert status in (None, done.status), f"status {done.status}:\n{done.stderr}"
        return done

    def is_asleep(self) -> bool:
        """Whether the probe is back to its one thread, and that waits with no time-out.

        In a program without the threads of HSA it keeps one, to see whether it is the last thread.
        """
        try:
            ours = [t for t in self.proc.glob("task/*") if (t / "comm").read_text() == "rocspan\n"]
            calls = [(thread / "syscall").read_text().split() for thread in ours]
        except (FileNotFoundError, ProcessLookupError):
            return False
        if [call[:1] + call[2:4] for call in calls] != [["202", "0x0", "0x0"]]:
            return False
        return calls[0][4] == "0x0" or len(os.listdir(self.proc / "task")) == 2

    def footprint(self) -> Footprint:
        wait_until("the probe is asleep", self.is_asleep)
        status = dict(
            line.split(":", 1) for line in (self.proc / "status").read_text().splitlines()
        )
        threads, size, resident = (
            int(status[k].split()[0]) for k in ("Threads", "VmSize", "VmRSS")
        )
        maps = (self.proc / "maps").read_text().splitlines()
        shared = [line.split() for line in maps if "/SYSV" in line]
        tables = [words for words in shared if mapped_bytes(words[0]) != RING_BYTES]
        segments, rings = len({words[4] for words in tables}), len(shared) - len(tables)
        descriptors = len(os.listdir(self.proc / "fd"))
        return Footprint(threads, descriptors, len(maps), segments, rings, size, resident)


@contextmanager
def running(
    live: Live, way: str, program: str | Words, env: Mapping[str, str] | None = None
) -> Iterator[Target]:
    words = live.program(program) if isinstance(program, str) else program
    before = [binary(live.release), "run", "--dormant", "--"] if way == "dormant" else []
    with live.started([str(word) for word in [*before, *words]], env=env) as process:
        yield Target(live, process)


@contextmanager
def serving(live: Live, way: str, pause_ms: int = 100) -> Iterator[Target]:
    """`server`, once all its threads are at work."""
    with running(live, way, f"server 3600 {pause_ms}") as target:
        assert hear(target.process) == "serving"
        yield target
        assert target.process.poll() is None, live.finish(target.process)
