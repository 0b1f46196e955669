"""A node of a fleet: an agent and its jobs, in namespaces of their own.

An agent follows every dormant probe that it can see, so it must not see those of other tests.
"""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from harness import metrics
from harness.command import TIMEOUT_S, binary
from harness.live import Live, Words
from harness.waiting import wait_until

# Within the node, whose /srv is empty and its own.
PROBE_DIR = "/srv/rocspan"
PROBE = f"{PROBE_DIR}/librocspan.so"

# The namespaces of a container. Its first process is the command.
CONTAINER = ["unshare", "--ipc", "--pid", "--mount", "--net", "--uts", "--fork", "--mount-proc"]

_logs = count(1)


def as_user(user: int) -> list[str]:
    """Runs a command as a user who may still open the tests' files, but nobody's shared memory."""
    rights = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *rights]


def children(pid: int) -> list[int]:
    with suppress(FileNotFoundError, ProcessLookupError):
        return [int(it) for it in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def is_there(pid: int, name: str) -> bool:
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/comm").read_text().strip() == name[:15]
    return False


def find(root: int, name: str) -> int:
    """The ID here of the descendant with this name, once it has started."""
    found: list[int] = []

    def search() -> list[int]:
        pids = children(root)
        for pid in pids:
            pids += children(pid)
        found[:] = [pid for pid in pids if is_there(pid, name)]
        return found

    wait_until(f"{name} has started", search)
    return found[0]


def in_node(pid: int) -> int:
    """The ID that a process has in its node, given the one that it has here."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("NSpid:")[1].split()[1])


@dataclass(frozen=True)
class Agent:
    """A `rocspan agent` that is running."""

    starter: "subprocess.Popen[str]"
    pid: int
    log: Path

    @property
    def said(self) -> str:
        return self.log.read_text()

    def until_it_says(self, words: str, times: int = 1) -> None:
        def has_said() -> bool:
            has_ended = self.starter.poll() is not None
            assert not has_ended or self.said.count(words) >= times, self.said
            return self.said.count(words) >= times

        wait_until(f"the agent says {words!r} {times} times", has_said)

    @property
    def url(self) -> str:
        """Of its metrics."""
        return self.said.split("serving metrics at ")[1].split()[0]

    def totals(self, name: str, *by: str) -> dict[tuple[str, ...], float]:
        """One metric's sums by these labels, as they are now."""
        sums: dict[tuple[str, ...], float] = {}
        for labels, value in metrics.samples(metrics.get(self.url), name):
            key = tuple(labels.get(label, "") for label in by)
            sums[key] = sums.get(key, 0) + value
        return sums

    def stop(self, by: signal.Signals = signal.SIGTERM) -> int:
        os.kill(self.pid, by)
        return self.starter.wait(TIMEOUT_S)


@dataclass(frozen=True)
class Node:
    live: Live
    init: int

    def inside(self, *words: object) -> list[str]:
        """The command line that runs these words in the node."""
        enter = ["nsenter", f"--target={self.init}", "--pid", "--ipc", "--mount"]
        return [str(word) for word in [*enter, f"--wdns={self.live.folder}", *words]]

    def run(self, *words: object) -> subprocess.CompletedProcess[str]:
        with self.live.started(self.inside(*words), env={"LD_PRELOAD": ""}) as process:
            done = self.live.finish(process)
        return subprocess.CompletedProcess(process.args, done.status, done.stdout, done.stderr)

    def finish(self, job: "subprocess.Popen[str]") -> None:
        """Waits for a job, which must end well and print nothing more than it would untraced."""
        done = self.live.finish(job)
        # Debian's HSA 7 says this of the test programs, with or without a tracer.
        said = [line for line in done.stderr.splitlines() if "Resource leak detected" not in line]
        assert (done.status, done.stdout, said) == (0, "", []), done

    @contextmanager
    def agent(
        self,
        *options: object,
        env: Mapping[str, str] | None = None,
        under: Words = (),
        has_free_port: bool = True,
    ) -> Iterator[Agent]:
        """Starts an agent, and waits until it is ready."""
        log = self.live.folder / f"agent{next(_logs)}.log"
        log.touch()
        # The default port is for one agent of a machine.
        options += () if "--prometheus" in options or not has_free_port else ("--prometheus", 0)
        command = [*under, binary(self.live.release), "agent", "--probe-dir", PROBE_DIR, *options]
        words = self.inside("sh", "-c", 'exec "$@" 2>"$0"', log, *command)
        with self.live.started(words, env={"LD_PRELOAD": "", **(env or {})}) as starter:
            wait_until("the agent has started", lambda: children(starter.pid) or log.read_text())
            pids = children(starter.pid)
            assert pids, log.read_text()
            agent = Agent(starter, pids[0], log)
            agent.until_it_says("ready for programs")
            yield agent

    @contextmanager
    def job(
        self,
        program: str | Words,
        under: Words = (),
        env: Mapping[str, str] | None = None,
        gpus: int = 1,
        probe: str = PROBE,
    ) -> Iterator["subprocess.Popen[str]"]:
        """Starts a program with the dormant probe, under commands such as `CONTAINER`."""
        words = self.live.program(program) if isinstance(program, str) else program
        preload = f"LD_PRELOAD={self.live.rig.env().get('LD_PRELOAD', '')}:{probe}"
        command = self.inside(*under, "env", preload, *words)
        with self.live.started(command, gpus, {"LD_PRELOAD": "", **(env or {})}) as process:
            yield process


@contextmanager
def running(live: Live) -> Iterator[Node]:
    """Nothing that is started in the node outlives it. Its network is this machine's."""
    unshare = ["unshare", "--pid", "--ipc", "--mount", "--fork", "--mount-proc", "--kill-child"]
    if os.geteuid() != 0 or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("a node needs root, and the right to make namespaces with unshare")
    script = "mount -t tmpfs -o mode=755 node /srv && exec sleep infinity"
    with live.started([*unshare, "sh", "-c", script], env={"LD_PRELOAD": ""}) as starter:
        yield Node(live, find(starter.pid, "sleep"))
