"""One agent follows the jobs of a node, whoever runs them and wherever."""

import os
import signal
import sys
from collections import Counter

import pytest

from harness import excerpts, node, timeline
from harness.command import binary
from harness.compiler import compiled
from harness.live import ask
from harness.node import CONTAINER, PROBE_DIR, as_user, find, in_node
from harness.rig import need_null_gpu, one_runtime
from harness.waiting import wait_until

KERNELS = "rocm_kernel_duration_seconds_count"
POD_UID = "2c48913c-b29f-11e7-9350-020968147796"


@pytest.fixture
def host(live):
    with node.running(live) as started:
        yield started


def test_jobs_in_containers_are_traced_from_their_first_kernel_to_their_last(live, host):
    with host.agent("--prometheus", 0, "-o", "node.pftrace") as agent:
        first = host.job("training 3", [*CONTAINER, *as_user(1001)], {"JOB_NAME": "a", "RANK": "0"})
        # It claims to be the first one.
        second = host.job(
            "training 5", [*CONTAINER, *as_user(1002)], {"JOB_NAME": "a", "RANK": "0"}
        )
        with first as one, second as other, host.job("training 1") as third:
            for process in (one, other, third):
                host.finish(process)
        agent.until_it_says("left process", 3)
        expected = {("1001", "a", "0"): 27, ("1002", "a", "0"): 45, ("0", "", ""): 9}
        wait_until(
            "all are counted", lambda: agent.totals(KERNELS, "uid", "job_id", "rank") == expected
        )
        assert agent.stop() == 0
    assert agent.said.count("; lost 0") == 4
    found = excerpts.load(live.folder / "node.pftrace")
    ran = live.rig.device().kernels
    assert {kernel.pid for kernel in ran} > {1}
    shown = sorted(found.of("kernel"), key=lambda it: it.start)
    for kernel, dispatch in zip(shown, sorted(ran, key=lambda it: it.start), strict=True):
        assert abs(kernel.start - dispatch.start) <= 100 and abs(kernel.end - dispatch.end) <= 100
    assert len(found.flows) == len(shown) + len(found.of("copy"))
    assert len(found.of("step")) == 3 + 5 + 1


@one_runtime
def test_each_of_a_row_of_containers_is_followed(host):
    """Each may get the numbers of the namespace and of the mailbox that the last one had."""
    with host.agent("--prometheus", 0) as agent:
        for jobs in range(1, 6):
            with host.job("training 1", CONTAINER) as job:
                host.finish(job)
            agent.until_it_says("left process", jobs)


@one_runtime
def test_a_job_is_labelled_by_its_control_group_and_not_by_its_word(live, host):
    groups = live.folder / "cgroup"
    groups.write_text(f"0::/kubepods/burstable/pod{POD_UID}/1f\n")
    logs = f"mount -t tmpfs logs /var/log && mkdir -p /var/log/pods/team_train-0_{POD_UID}"
    assert host.run("sh", "-c", logs).returncode == 0
    in_pod = ["sh", "-c", f'mount --bind {groups} /proc/$$/cgroup && exec "$@"', "-"]
    claims = {"POD_NAME": "other", "POD_NAMESPACE": "theirs", "NODE_NAME": "far", "RANK": "3"}
    with (
        host.agent("--prometheus", 0, env={"NODE_NAME": "n1"}) as agent,
        host.job("on_demand", in_pod, claims) as job,
    ):
        assert ask(job, 2) == "done"
        labels, expected = ("hostname", "namespace", "pod", "rank"), ("n1", "team", "train-0", "3")
        wait_until("it is counted", lambda: agent.totals(KERNELS, *labels) == {expected: 2})
        with host.job("training 1", env=claims) as outside:
            host.finish(outside)
        both = {expected: 2, ("n1", "", "", "3"): 9}
        wait_until("it is counted", lambda: agent.totals(KERNELS, *labels) == both)


@one_runtime
@pytest.mark.parametrize("by", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_the_agent_is_restarted_under_a_running_job(live, host, by):
    with (
        host.agent("--prometheus", 0) as first,
        host.job("on_demand", [*CONTAINER, *as_user(1001)]) as job,
    ):
        assert ask(job, 3) == "done"
        wait_until("they are counted", lambda: first.totals(KERNELS) == {(): 3})
        first.stop(by)
        assert ask(job, 5) == "done"
        with host.job("training 1") as alone:
            assert live.finish(alone).status == 0
        with host.agent("--prometheus", 0) as second:
            second.until_it_says("was running already")
            assert ask(job, 7) == "done"
            wait_until("they are counted", lambda: second.totals(KERNELS) == {(): 7})
            host.finish(job)


@one_runtime
def test_by_default_graphs_are_timed_whole_and_only_steps_are_spans(live, host, receiver):
    with host.agent("--otlp", receiver.http, "-o", "node.pftrace") as agent:
        with host.job("scripted") as job:
            ask(job, "graph:6 wait")
            ask(job, " ".join(["push:step timed:2:1:20000000 wait pop"] * 3))
            live.finish(job)
        agent.until_it_says("left process")
        assert agent.stop() == 0
    found = timeline.load(live.folder / "node.pftrace")
    assert excerpts.names(found, "kernel")["timed_kernel"] == 6
    assert len(found.of("kernel")) == 7
    names = Counter(span.name for span in receiver.spans())
    assert names["step"] == 3 and not names["hipMalloc"]
    assert {span.resource["process.user.id"] for span in receiver.spans()} == {0}


@one_runtime
def test_ptrace_is_used_only_when_asked_for(live, host):
    # Its /var/tmp leads to a folder that it cannot see, and /tmp may hold no code.
    decoy = "mount -t tmpfs var /var && ln -s /srv /var/tmp && mount -t tmpfs srv /srv"
    decoy += ' && mount --bind /tmp /tmp && mount -o remount,bind,noexec /tmp && exec "$@"'
    container = [*CONTAINER, "sh", "-c", decoy, "-", *as_user(1001)]
    with host.job("on_demand", container, probe="") as job:
        assert ask(job, 1) == "done"
        maps = f"/proc/{find(job.pid, 'on_demand')}/maps"
        with host.agent("--prometheus", 0) as agent, host.job("training 1") as other:
            live.finish(other)
            agent.until_it_says("left process")
            with open(maps) as lines:
                assert "librocspan" not in lines.read()
            agent.stop()
        with host.agent("--prometheus", 0, "--ptrace") as agent:
            agent.until_it_says("through ptrace")
            agent.until_it_says("following process")
            assert ask(job, 4) == "done"
            wait_until("they are counted", lambda: agent.totals(KERNELS, "uid") == {("1001",): 4})


@one_runtime
def test_a_container_gets_the_probe_from_one_mounted_file(live, host):
    """As the admission policy in examples/kubernetes has it. `rocspan run` still works in there."""
    etc = "mkdir -p /srv/$$/a /srv/$$/b && mount -t overlay etc /etc"
    etc += " -o lowerdir=/etc,upperdir=/srv/$$/a,workdir=/srv/$$/b"
    script = f'{etc} && cp {PROBE_DIR}/ld.so.preload /etc && exec "$@"'
    preloading = ["unshare", "--mount", "--ipc", "sh", "-c", script, "-"]
    with host.agent("--prometheus", 0) as agent:
        with host.job(live.command("training 2"), preloading, probe="") as job:
            done = live.finish(job)
        done.assert_whole()
        assert len(done.timeline.of("kernel")) == 18
        with host.job("training 1", preloading, probe="") as job:
            host.finish(job)
        wait_until("it is counted", lambda: agent.totals(KERNELS) == {(): 9})
        assert agent.said.count("following process") == 1


SCRIBBLE = """
import random, sys
for line in sys.stdin:
    maps = [it.split() for it in open(f"/proc/{sys.argv[1]}/maps") if "SYSV" in it]
    spans = sorted(([int(it, 16) for it in row[0].split("-")] for row in maps))
    dice = random.Random(line)
    with open(f"/proc/{sys.argv[1]}/mem", "r+b", buffering=0) as memory:
        for start, end in spans:
            for _ in range(400 if end - start > 4096 else 0):
                memory.seek(start + dice.randrange(min(end - start, 16384) - 8))
                memory.write(dice.randbytes(8))
    print("done", flush=True)
"""


@one_runtime
def test_a_job_that_overwrites_its_session_harms_no_other(live, host):
    with (
        host.agent("--prometheus", 0, "-o", "node.pftrace") as agent,
        host.job("on_demand", as_user(1001)) as sound,
    ):
        for round in range(1, 4):
            with host.job("on_demand", as_user(1002)) as faulty:
                assert ask(faulty, 50) == "done"
                pid = find(faulty.pid, "on_demand")
                os.kill(pid, signal.SIGSTOP)
                scribble = [sys.executable, "-c", SCRIBBLE, str(pid)]
                with live.started(scribble, env={"LD_PRELOAD": ""}) as scribbler:
                    assert ask(scribbler, round) == "done"
                assert ask(sound, 10) == "done"
                wait_until(
                    "the other job is counted",
                    lambda n=10 * round: agent.totals(KERNELS, "uid").get(("1001",)) == n,
                )
            agent.until_it_says("left process", round)
        assert agent.stop() == 0
    assert "panicked" not in agent.said


@one_runtime
def test_it_serves_metrics_on_loopback_whatever_else_it_writes(host):
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    with host.agent("-o", "node.pftrace", under=alone, has_free_port=False) as agent:
        assert agent.url == "http://127.0.0.1:9464/metrics"


@one_runtime
def test_a_hang_still_shows_after_a_restart(host):
    need_null_gpu("kernels that may hang")
    with host.agent() as first, host.job("scripted", env={"JOB_NAME": "a", "RANK": "3"}) as job:
        ask(job, "timed:2:1 wait hang")
        pending = "rocm_gpu_pending_operations", "rank"
        wait_until("it shows", lambda: first.totals(*pending) == {("3",): 1})
        pid = in_node(find(job.pid, "scripted"))
        first.until_it_says(f"process {pid} is scripted, rank 3, job_id a")
        first.stop(signal.SIGKILL)
        with host.agent() as second:
            oldest = "rocm_gpu_oldest_pending_seconds", "rank", "operation"
            wait_until("it is stuck", lambda: ("3", "unknown kernel") in second.totals(*oldest))
            assert second.totals(*pending) == {("3",): 1}


@one_runtime
def test_a_second_agent_and_native_stacks_are_refused(host):
    with host.agent("--prometheus", 0):
        second = host.run(binary(), "agent", "--probe-dir", PROBE_DIR, "--prometheus", 0)
        assert second.returncode == 1 and "another agent is using it" in second.stderr
    native = host.run(binary(), "agent", "--probe-dir", PROBE_DIR, "--stacks", "native")
    assert native.returncode == 1 and "which the agent never does" in native.stderr


@one_runtime
def test_a_program_whose_main_thread_ends_first_still_ends(live, host):
    source = "void *work() { usleep(9000); } main() { long t; roctxMarkA(0);"
    source += " pthread_create(&t, 0, work, 0); pthread_exit(0); }"
    roctx = compiled(live.folder / "libroctx64.so", "void roctxMarkA() {}", "-shared", "-fPIC")
    program = compiled(live.folder / "early", source, "-std=gnu99", "-pthread", roctx)
    with host.agent("--prometheus", 0) as agent, host.job([program]) as job:
        assert live.finish(job).status == 0
        agent.until_it_says("left process")
