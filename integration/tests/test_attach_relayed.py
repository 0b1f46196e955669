"""`rocspan attach` on a process that `rocspan run` or an agent is tracing."""

import os
import signal

import pytest

from harness import excerpts, node
from harness.attach import Attached, Target
from harness.command import binary
from harness.live import ask, hear, tally
from harness.node import CONTAINER, as_user, find, in_node
from harness.rig import need_null_gpu, one_runtime
from harness.waiting import wait_until


def test_an_attachment_has_its_stretch_and_the_run_has_all(live):
    with live.started(live.command("scripted")) as run:
        ask(run, "push:earlier timed:3:1 wait")
        for label in (2, 3):
            with Target(live, run).attached() as attachment:
                ask(run, f"push:step timed:4:{label}:1000000 pop")
                part = attachment.detach()
            ask(run, "timed:5:9 wait")
            found = excerpts.load(part.trace)
            assert excerpts.operations_by_range(found) == {"step": 4}
            excerpts.assert_holds(found, excerpts.labelled(live.rig.device().kernels, label))
            assert not part.gaps
        ask(run, "pop")
        whole = live.finish(run)
    whole.assert_whole()
    excerpts.assert_holds(whole.timeline, live.rig.device().kernels)
    assert not list(live.folder.glob("rocspan-attach-*"))


@one_runtime
def test_it_has_only_the_tree_that_was_named_and_takes_filters(live, rocspan):
    program = live.rig.path("scripted")
    os.mkfifo(live.folder / "words")
    script = f"{program} >answers <words & echo $!; exec {program}"
    with live.started(live.command(["sh", "-c", script])) as run:
        other = int(hear(run))
        with (live.folder / "words").open("w", buffering=1) as words:
            words.write("timed:1:1 wait\n")
            wait_until("it has run", lambda: (live.folder / "answers").read_text())
            trace = live.folder / "part.pftrace"
            command = [binary(), "attach", other, "-o", trace, "--kernel-include-regex", "simple"]
            with live.started(list(map(str, command))) as started:
                attachment = Attached(live, started, trace)
                attachment.until_it_says("attached to 1 process")
                busy = rocspan("attach", str(other), "-o", "second.pftrace", check=False)
                assert busy.returncode == 1 and "another rocspan is attached" in busy.stderr
                ask(run, "simple:7:1 wait")
                words.write("simple:2:1 timed:3:1 wait\n")
                words.close()
                # It ends with its process.
                assert attachment.finish().status == 0
        assert tally(trace).of("kernel") == {"simple_kernel": 2}
        refused = rocspan("attach", str(run.pid), "--last", "1s", check=False)
        assert refused.returncode == 1 and "--last is that one's to set" in refused.stderr


@one_runtime
def test_either_rocspan_may_be_killed(live, rocspan):
    def kept():
        parts = list(live.folder.glob("rocspan-attach-*/*.pftrace"))
        done = rocspan("export", *parts, "-o", "kept.pftrace", check=False)
        return done.returncode == 0 and tally(live.folder / "kept.pftrace").of("kernel")

    with live.started(live.command("scripted")) as run:
        ask(run, "wait")
        with Target(live, run).attached() as attachment:
            ask(run, "timed:4:1 wait")
            wait_until("its folder has them", lambda: kept() == {"timed_kernel": 4})
            attachment.rocspan.kill()
        with Target(live, run).attached() as attachment:
            ask(run, "simple:2:1 wait")
            wait_until("its folder has them", lambda: len(kept() or ()) == 2)
            os.killpg(run.pid, signal.SIGKILL)
            done = attachment.finish()
    assert tally(done.trace).of("kernel") == {"simple_kernel": 2}
    assert "the trace is not whole" in done.stderr


@one_runtime
def test_it_ends_when_the_agent_does(live):
    trace = live.folder / "part.pftrace"
    with (
        node.running(live) as host,
        host.agent("--prometheus", 0) as agent,
        host.job("scripted") as job,
    ):
        ask(job, "wait")
        words = host.inside(binary(), "attach", in_node(find(job.pid, "scripted")), "-o", trace)
        with live.started(words, env={"LD_PRELOAD": ""}) as started:
            attachment = Attached(live, started, trace)
            attachment.until_it_says("attached to 1 process")
            ask(job, "timed:3:1 wait")
            assert agent.stop() == 0
            done = attachment.finish()
    assert done.status == 0 and "has stopped" in done.stderr
    assert tally(trace).of("kernel") == {"timed_kernel": 3}


@one_runtime
@pytest.mark.parametrize("place", ["host", "container"])
def test_an_alert_is_followed_by_a_timeline(live, place, rocspan):
    need_null_gpu("kernels that may hang")
    trace = live.folder / "alert.pftrace"
    with (
        node.running(live) as host,
        host.agent("-o", "node.pftrace") as agent,
        host.job("scripted", [*CONTAINER, *as_user(1001)]) as job,
    ):
        ask(job, "graph:5 wait")
        pid = in_node(find(job.pid, "scripted"))
        enter = ["nsenter", "--all", f"--target={pid}"] if place == "container" else []

        def attaching(user, *options):
            words = [*enter, *user, binary(), "attach", 1 if enter else pid, "-o", trace, *options]
            return live.started(host.inside(*words), env={"LD_PRELOAD": ""})

        user = as_user(1001) if enter else []
        with attaching(as_user(1002), "--duration", "1ms") as stranger:
            assert live.finish(stranger).status == 1 and not trace.exists()
        with attaching(user) as started:
            attachment = Attached(live, started, trace)
            attachment.until_it_says("attached to 1 process")
            ask(job, "graph:6 wait")
            os.kill(find(started.pid, binary().name), signal.SIGINT)
            assert attachment.finish().status == 0
        # Each node is timed for as long as someone is attached.
        assert tally(trace).of("kernel") == {"timed_kernel": 6}

        print("graph:7 wait push:step hang wait", file=job.stdin, flush=True)
        evidence = {"Blocked in hipDeviceSynchronize", "Pending work of hipLaunchKernel"}

        def shows_the_hang():
            with attaching(user, "--duration", "1ms") as started:
                done = live.finish(started)
            assert done.status == 0
            return all(wait in done.stderr for wait in evidence)

        wait_until("an attachment shows the hang", shows_the_hang)
        assert evidence <= set(tally(trace).of("wait"))
        assert evidence <= {it["name"] for it in rocspan.summary(rocspan.export(trace))["stuck"]}
        assert agent.said.count("following process") == 1
