"""Runs programs under `rocspan run`."""

import functools
import os
import select
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from harness import timeline
from harness.command import TIMEOUT_S, binary, environment
from harness.rig import Rig
from harness.timeline import Slice, Timeline
from harness.trace_processor import IMPORT_ERRORS, query

SOURCE = os.environ.get("ROCSPAN_TEST_SOURCE")

Words = Sequence[object]


@dataclass(frozen=True)
class Tally:
    """What a trace holds and says it has lost. Much quicker to get than a `Timeline`."""

    slices: dict[tuple[str, str], int]
    """By category and name."""
    flows: int
    lost: int

    def of(self, category: str) -> dict[str, int]:
        return {name: count for (kind, name), count in self.slices.items() if kind == category}


def tally(trace: Path) -> Tally:
    slices, [flows], [lost], errors = query(
        trace,
        "select category, name, count(*) as n from slice group by 1, 2",
        "select count(*) as n from flow",
        """select coalesce(sum(extract_arg(arg_set_id, 'debug.records_lost')), 0) as n
        from slice where category = 'rocspan'""",
        IMPORT_ERRORS,
    )
    assert not errors
    return Tally({(r["category"], r["name"]): r["n"] for r in slices}, flows["n"], lost["n"])


@dataclass(frozen=True)
class Traced:
    """A finished run."""

    status: int
    stdout: str
    stderr: str
    trace: Path

    @functools.cached_property
    def timeline(self) -> Timeline:
        found = timeline.load(self.trace, arguments=True)
        assert not found.import_errors
        return found

    def named(self, name: str, category: str) -> list[Slice]:
        return [found for found in self.timeline.of(category) if found.name == name]

    def total(self, count: str) -> int:
        """One of the trace's own counts, over all its processes."""
        return int(sum(self.timeline.facts(count)))

    @property
    def gaps(self) -> list[str]:
        """Why the trace says that records are missing, where it has no count of them."""
        return [it.arguments["cause"] for it in self.named("Missing records", "rocspan")]

    def assert_whole(self) -> None:
        """The trace's own account agrees with what it holds, and nothing is lost or missing."""
        assert self.total("records_in") == self.total("records_out") > 0
        assert self.total("kernels") == len(self.timeline.of("kernel"))
        assert self.total("copies") == len(self.timeline.of("copy"))
        assert self.total("markers") == len(self.timeline.of("roctx"))
        for count in ("records_lost", "unreported", "evicted", "damaged"):
            assert self.total(count) == 0, count
        assert not self.gaps


@dataclass(frozen=True)
class Live:
    """`rocspan run` on one runtime, in one folder."""

    rig: Rig
    folder: Path
    release: bool = False
    source: str | None = SOURCE
    rocspan: Path | None = None
    """Another build than this checkout's."""

    def of(self, source: str | None) -> "Live":
        """The same with this `--source`, whichever the other tests are set to use."""
        return replace(self, source=source)

    @property
    def trace(self) -> Path:
        return self.folder / "out.pftrace"

    def program(self, line: str) -> list[object]:
        """The command for a test program with its arguments, such as `graph 5`."""
        name, *args = line.split()
        return [self.rig.path(name), *args]

    def command(self, program: str | Words, options: Words = ()) -> list[str]:
        """The whole command line. A `program` that is one string is a test program."""
        words = self.program(program) if isinstance(program, str) else program
        source = ["--source", self.source] if self.source else []
        output = [] if "-d" in options and "-o" in options else ["-o", self.trace]
        rocspan = self.rocspan or binary(self.release)
        run = [rocspan, "run", *output, *source, *options, "--", *words]
        return [str(word) for word in run]

    @contextmanager
    def started(
        self, command: Sequence[str], gpus: int = 1, env: Mapping[str, str] | None = None
    ) -> Iterator["subprocess.Popen[str]"]:
        """Starts a command in a process group of its own, of which nothing outlives the block."""
        with subprocess.Popen(
            command,
            cwd=self.folder,
            env=environment(self.rig.env(gpus, env)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            umask=0,
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def finish(self, process: "subprocess.Popen[str]", stdin: str = "") -> Traced:
        stdout, stderr = process.communicate(stdin, timeout=TIMEOUT_S)
        return Traced(process.returncode, stdout, stderr, self.trace)

    def untraced(
        self, program: str | Words, env: Mapping[str, str] | None = None, stdin: str = ""
    ) -> Traced:
        """Runs a program by itself, and keeps it out of the device's log."""
        words = self.program(program) if isinstance(program, str) else program
        with self.started(list(map(str, words)), env={**(env or {}), "NULLGPU_LOG": ""}) as process:
            return self.finish(process, stdin)

    def alike(
        self, program: str | Words, *options: object, env: Mapping[str, str] | None = None
    ) -> Traced:
        """Runs a program untraced and traced. It must end well, and print the same both times."""
        alone, traced = self.untraced(program, env), self(program, *options, env=env)
        own = [line for line in traced.stderr.splitlines() if not line.startswith("rocspan: ")]
        assert alone.status == 0, alone.stderr
        assert (traced.stdout, own) == (alone.stdout, alone.stderr.splitlines())
        return traced

    def __call__(
        self,
        program: str | Words,
        *options: object,
        gpus: int = 1,
        env: Mapping[str, str] | None = None,
        status: int | None = 0,
        stdin: str = "",
    ) -> Traced:
        """Runs to the end, which must be with `status` unless that is `None`."""
        with self.started(self.command(program, options), gpus, env) as process:
            done = self.finish(process, stdin)
        assert status in (None, done.status), f"status {done.status}:\n{done.stderr}"
        return done


def hear(process: "subprocess.Popen[str]", stream: IO[str] | None = None) -> str:
    """The next line that a started command prints. `finish` gets the rest."""
    stream = stream or process.stdout
    assert stream is not None
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([stream], [], [], TIMEOUT_S)[0], "the program is silent"
        byte = os.read(stream.fileno(), 1)
        assert byte, "the program has ended"
        line += byte
    return line.decode().strip()


def ask(process: "subprocess.Popen[str]", line: object) -> str:
    """Gives a started command a line of input, and returns its answer."""
    print(line, file=process.stdin, flush=True)
    return hear(process)
