"""A trace passes `--check` only if it has all that the device ran."""

import json
import os
import random
import shutil
import signal
import time
from contextlib import suppress

import pytest

from harness import timeline
from harness.attach import WAYS, running
from harness.live import ask, hear, tally
from harness.live_kernels import assert_as_run, in_timeline
from harness.places import EXAMPLE
from harness.receiver import read_spans
from harness.rig import need_null_gpu, one_runtime
from harness.waiting import wait_until

CUT = "is cut off or still being written"
FILES = ["-d", "out", "-o", "app"]


def kernels_in(rocspan, *inputs):
    done = rocspan("summary", "--json", *inputs, check=False)
    rows = done.returncode == 0 and json.loads(done.stdout)["kernels"]
    return sum(row["calls"] for row in rows or [] if row["name"] == "timed_kernel")


def command(live, options, program):
    """Without the harness's own output."""
    rocspan, run, _, _, *rest = live.command(program, options)
    return [rocspan, run, *rest]


@one_runtime
@pytest.mark.parametrize(
    "options",
    [
        ["-o", "out/app.pftrace"],
        ["-o", "out/%pid%.pftrace"],
        [*FILES, "-f", "csv"],
        [*FILES, "-f", "json"],
        [*FILES, "-f", "rocpd"],
    ],
    ids=["one file", "a file each", "csv", "json", "rocpd"],
)
def test_rocspan_is_killed_between_two_children(live, rocspan, options):
    (live.folder / "out").mkdir()
    script = 'echo 10 | "$0"; read -r _; echo 10 | "$0"'
    program = ["sh", "-c", script, live.rig.path("on_demand")]
    with live.started(command(live, ["--flush-interval", "50ms", *options], program)) as run:
        assert hear(run) == "done"
        wait_until("the first child is written", lambda: kernels_in(rocspan, "out") == 10)
        time.sleep(0.5)
        run.kill()
        assert live.finish(run, "\n").stdout == "done\n"
    assert (CUT if "-f" not in options else "rocspan was killed") in rocspan.doubts("out")


@one_runtime
@pytest.mark.parametrize("format", ["pftrace", "csv", "json", "rocpd"])
def test_doubts_survive_every_export(live, rocspan, format):
    whole = live("launch_loop 100").trace
    cut = live.folder / "cut.pftrace"
    cut.write_bytes(whole.read_bytes()[:-1])
    whole.rename(live.folder / "whole.pftrace")
    lossy = live("hsa_unusual counting").trace
    for name, doubt in [("whole.pftrace", None), (cut.name, CUT), (lossy.name, "one signal")]:
        rocspan("export", name, "-d", f"{name}.1", "-f", format)
        rocspan("export", f"{name}.1", "-d", f"{name}.2", "-f", format)
        for trace in (name, f"{name}.1", f"{name}.2"):
            found = rocspan.doubts(trace)
            assert doubt in found if doubt else not found, trace
    rocspan("export", cut, "-o", "cut.otlp.jsonl")
    spans = read_spans(live.folder / "cut.otlp.jsonl")
    assert any(CUT in span.attributes.get("rocspan.missing", "") for span in spans)


@one_runtime
def test_each_piece_of_a_rotated_trace_is_needed(live, rocspan, tmp_path):
    rocspan("export", live("launch_loop 1000").trace, "--rotate", "10kB", "-o", "part.pftrace")
    pieces = sorted(tmp_path.glob("part*"))
    assert len(pieces) >= 3 and not rocspan.doubts(*pieces)
    for missing in pieces:
        others = [piece for piece in pieces if piece != missing]
        assert "a piece of the rotated trace is missing" in rocspan.doubts(*others)


def test_a_rank_whose_file_is_empty_is_not_overlooked(rocspan, tmp_path):
    rocspan.export(EXAMPLE, name="rank0.pftrace")
    assert not rocspan.doubts(".")
    (tmp_path / "rank1.pftrace").touch()
    assert f"rank1.pftrace {CUT}" in rocspan.doubts(".")


def test_a_cut_off_file_has_the_records_of_its_whole_chunks(rocspan, tmp_path):
    """The recording never describes the agent that has the memory, so its track is named last."""
    header = "Kind,Operation,Agent_Id,Allocation_Size,Address,Correlation_Id,"
    header += "Start_Timestamp,End_Timestamp"
    rows = [
        f"MEMORY_ALLOCATION,MEMORY_ALLOCATION_ALLOCATE,Agent 7,64,{n * 64:#x},{n},{n}00,{n}09"
        for n in range(1, 30_000)
    ]
    table = tmp_path / "1_memory_allocation_trace.csv"
    table.write_text("\n".join([header, *rows, ""]))
    trace = rocspan.export(table)
    assert {it.track.path[-2] for it in timeline.load(trace).of("memory")} == {"Other agent 7"}
    trace.write_bytes(trace.read_bytes()[: trace.stat().st_size // 2])
    found = timeline.load(trace)
    assert len(found.of("memory")) > 5000
    assert {it.track.pid for it in found.of("memory")} == {1}


@one_runtime
@pytest.mark.slow
def test_streams_keep_their_numbers_while_rocspan_is_stopped(live):
    with live.started(live.command("scripted")) as run:
        ask(run, "wait")
        run.send_signal(signal.SIGSTOP)
        ask(run, "streams:1500")
        run.send_signal(signal.SIGCONT)
        done = live.finish(run)
    assert [it.track.number("Stream") for it in done.timeline.of("kernel")] == list(range(1, 1501))
    done.assert_whole()


@pytest.mark.parametrize("way", WAYS)
def test_an_attachment_that_ends_inside_a_graph_has_all_of_it(live, rocspan, way):
    """The graph is longer than a queue, so its launch waits for its kernels."""
    need_null_gpu("a device log")
    with running(live, way, "scripted") as program:
        ask(program.process, "timed:1:1 wait")
        with program.attached() as attachment:
            print("graph:20000:1:50000", file=program.process.stdin, flush=True)
            wait_until("the graph runs", lambda: live.rig.log.stat().st_size > 10_000)
            done = attachment.detach()
    assert (tally(done.trace).flows == 20_000) != bool(rocspan.doubts(done.trace))


@pytest.mark.parametrize("way", WAYS)
def test_a_short_attachment_has_the_kernels_that_hips_own_thread_submits(live, way):
    with running(live, way, "on_demand", env={"AMD_DIRECT_DISPATCH": "0"}) as program:
        ask(program.process, 1)
        with program.attached() as attachment:
            ask(program.process, 20)
            done = attachment.detach()
    assert len(done.named("timed_kernel", "kernel")) == 20


@one_runtime
def test_a_child_that_outlives_the_command_is_a_doubt(live, rocspan):
    script = (
        '(echo 1; exec sleep 1000) 2>&- | "$0" 2>&- >said & until [ -s said ]; do sleep 0.1; done'
    )
    done = live(["sh", "-c", f"exec >&-; {script}", live.rig.path("on_demand")])
    assert "was still running" in rocspan.doubts(done.trace)


def kill_something(live, chance, options):
    """Runs two workers one after the other, and kills one of them, rocspan or all at some time."""
    work = "push:step timed:200:1:20000 wait pop timed:50:1:200000 sleep:5\n" * 20 + "wait\n"
    (live.folder / "work").write_text(work)
    script = 'for _ in 1 2; do "$0" <work >/dev/null & echo $!; wait; done'
    words = command(live, options, ["sh", "-c", script, live.rig.path("scripted")])
    with live.started(words) as run:
        worker = int(hear(run))
        victim = chance.choice([run.pid, -run.pid, worker, None])
        if chance.random() < 0.5:
            second = int(hear(run))
            victim = second if victim == worker else victim
        time.sleep(chance.uniform(0, 0.6))
        with suppress(ProcessLookupError):
            if victim and os.getpgid(abs(victim)) == run.pid:
                os.kill(victim, signal.SIGKILL)
        live.finish(run)


@one_runtime
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("ROCSPAN_TEST_SEEDS", "12"))))
def test_whenever_a_kernel_of_the_devices_log_is_absent_the_check_fails(live, rocspan, seed):
    need_null_gpu("a device log")
    chance, out = random.Random(seed), live.folder / "out"
    out.mkdir()
    options = [
        ["-o", "out/app.pftrace"],
        ["-o", "out/app.pftrace", "--rotate", "40kB"],
        ["-o", "out/%pid%.pftrace"],
        [*FILES, "-f", chance.choice(["csv", "json"])],
    ][seed % 4]
    kill_something(live, chance, ["--flush-interval", "20ms", *options])
    ran = len(live.rig.device().kernels) if live.rig.log.exists() else 0

    def judge(folder):
        assert rocspan.doubts(folder) or kernels_in(rocspan, folder) == ran

    judge(out)
    for attempt in range(0 if "-f" in options else 5):
        harmed = shutil.copytree(out, live.folder / f"harmed{attempt}")
        if not (files := sorted(harmed.iterdir())):
            break
        file = chance.choice(files)
        if "--rotate" in options and chance.random() < 0.5:
            file.unlink()
        else:
            size = file.stat().st_size
            os.truncate(
                file, chance.choice([chance.randint(0, size), max(0, size - chance.randint(1, 60))])
            )
        judge(harmed)
        format = chance.choice(["pftrace", "csv", "json"])
        if (
            rocspan(
                "export", harmed, "-d", f"{harmed}.export", "-f", format, check=False
            ).returncode
            == 0
        ):
            judge(f"{harmed}.export")


@one_runtime
def test_a_run_that_nothing_disturbs_passes(live, rocspan):
    done = live("streams", "--rotate", "1MB")
    assert not rocspan.doubts(done.trace)
    assert_as_run(in_timeline(done.timeline), live.rig.device().kernels)
